"""Backing up the ledger, and restoring it."""

from pathlib import Path

import click

from poolkeeper.cli.output import say
from poolkeeper.cli.session import Session, pass_session
from poolkeeper.engine.store import backup as backup_file
from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import Refused
from poolkeeper.service import redis_url
from poolkeeper.values import counted
lazy from poolkeeper.requests.restore import Restore
lazy from poolkeeper.requests.rights import Caller


@click.command()
@click.argument("file", type=Path)
@pass_session
def backup(session: Session, file: Path) -> None:
    """Write the whole ledger to a file. Runs go on meanwhile."""
    if session.service:
        session.service.ensure_redis()
    ledger = Ledger(redis_url(session.config.current()), session.config.current().pool_names[0])
    site, runs = ledger.stored_site(), ledger.redis.hlen(key("runs"))
    # After a loss of Redis's data, a nightly backup must not replace the last good one.
    if backup_file.site_of(file) not in (None, site):
        raise Refused(
            f"{file} is a backup of another ledger. If this one was lost, restore that file. "
            "Otherwise move it away, or name a new file."
        )
    backup_file.write(ledger.redis, file)
    say(f"Wrote the ledger, with {counted(runs, 'run')}, to {file}.", err=True)


@click.command()
@click.argument("file", type=Path)
@click.option("--replace", is_flag=True, help="Give up the present ledger's finished runs and tokens.")
@pass_session
def restore(session: Session, file: Path, replace: bool) -> None:
    """Put a backup in place of the ledger. Its unfinished runs come back paused."""
    saved = backup_file.read(file)
    if session.service:
        session.service.ensure_redis()
    restoring = Restore(session.config, saved, replace)
    restoring.check()
    if session.service:
        session.service.stop(but="redis")
    say(*restoring.carry_out(Caller.at_terminal().name))
    session.ensure_service()
