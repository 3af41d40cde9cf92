"""Commands that read about jobs."""

import sys
from typing import Any, get_args

import click

from poolkeeper.cli.output import print_json, print_table, say
from poolkeeper.cli.session import Session, json_option, pass_session
from poolkeeper.engine.queues import JobFilter
from poolkeeper.pool.condor.queued import JobState
from poolkeeper.requests import jobs as reads


@click.command()
@click.argument("named", metavar="[JOBS|HOSTS]...", nargs=-1)
@click.option("--host", "hosts", multiple=True, hidden=True)  # Another way to give HOSTS.
@click.option("--owner", metavar="USER", help="Only this user's jobs.")
@click.option("--state", type=click.Choice(get_args(JobState)), help="Only the jobs in this state.")
@click.option("--where", "--constraint", metavar="EXPR", help="Only those that meet this ClassAd expression.")
@json_option
@pass_session
def jobs(
    session: Session, /, named: tuple[str, ...], hosts: tuple[str, ...], as_json: bool, **only: Any
) -> None:
    """List the jobs of all access points, or those of some hosts."""
    found = session.handler.ask(reads.jobs, [*named, *hosts], JobFilter(**only))
    print_json(found) if as_json else print_table(found.rows())
    say(*found.warnings, err=True)
    sys.exit(bool(found.warnings))


@click.command()
@click.argument("job")
@json_option
@pass_session
def why(session: Session, job: str, as_json: bool) -> None:
    """Say why a job is not running."""
    found = session.handler.ask(reads.why, job)
    print_json(found) if as_json else say(*found.lines())
