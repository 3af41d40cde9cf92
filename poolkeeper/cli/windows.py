"""The command that lists maintenance windows."""

import click
lazy from redis import RedisError

from poolkeeper.cli.output import print_json, print_table, say
from poolkeeper.cli.session import Session, json_option, pass_session
from poolkeeper.engine.model.records import Freeze
from poolkeeper.errors import Trouble
from poolkeeper.requests import agenda


@click.command()
@click.option("--from", "start", metavar="TIME", help="Where the span starts. [default: now]")
@click.option("--to", "end", metavar="TIME", help="Where it ends. [default: after each window's next ten]")
@json_option
@pass_session
def windows(session: Session, start: str | None, end: str | None, as_json: bool) -> None:
    """List the openings of maintenance windows and freezes."""
    config = session.config.current()
    listed = agenda.listing(config, start, end, session.chosen_pool and session.pool)
    say(*agenda.problems(config), err=True)
    freezes = declared_freezes(session)
    if as_json:
        only = next(iter(freezes.values())) if len(freezes) == 1 else None
        print_json({"windows": listed, "freeze": agenda.freeze_view(only)})
        return
    say(*agenda.freeze_lines(freezes))
    if config.windows:
        print_table(agenda.rows(listed))
    else:
        say("The config has no [windows].")


def declared_freezes(session: Session) -> dict[str, Freeze | None]:
    """The rest of the list needs only the config, so it is given even if the ledger cannot be read."""
    pools = [session.pool] if session.chosen_pool else session.config.current().pool_names
    try:
        return {pool: session.ledger_without_workers(pool).freeze() for pool in pools}
    except (RedisError, Trouble) as error:
        say(f"There is no telling whether `poolkeeper freeze` is in force: {error}", err=True)
        return {}
