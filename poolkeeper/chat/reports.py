"""Chat commands that tell what is coming, and what has been."""

import click

from poolkeeper.chat.messages import Message, table
from poolkeeper.chat.requesting import Visit
from poolkeeper.requests import notice as notices
from poolkeeper.requests import report as reports

group = click.Group()


@group.command()
@click.option("--owner", metavar="NAME", help="Also say what it means for this user's jobs.")
@click.pass_obj
def notice(visit: Visit, owner: str | None) -> Message:
    """Tell of current and coming maintenance."""
    found = notices.notice(visit.handlers.config, visit.handler.ledger, owner, lambda: visit.handler)
    return Message(list(found.lines()) or ["No maintenance is under way or planned."])


@group.command()
@click.option("--from", "start", metavar="TIME", help="A time, or how long ago.")
@click.option("--to", "end", metavar="TIME", help="A time, or how long ago.")
@click.pass_obj
def report(visit: Visit, start: str | None, end: str | None) -> Message:
    """Say what ran, what it cost, what is held, and what needs a person."""
    found = visit.handler.ask(reports.report, *reports.span_of(start, end))
    return Message([*found.lines(), *(line for rows in found.tables() for line in ["", *table(rows)])])
