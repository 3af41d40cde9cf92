"""The command that lists maintenance windows."""

import click

from poolkeeper.cli.output import print_json, print_table, say
from poolkeeper.cli.session import Session, json_option, pass_session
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
    if as_json:
        print_json({"windows": listed})
    elif config.windows:
        print_table(agenda.rows(listed))
    else:
        say("The config has no [windows].")
