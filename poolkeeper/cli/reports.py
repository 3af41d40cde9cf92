"""Commands that tell users what is coming, and administrators what has been."""

import click

from poolkeeper.cli.output import print_json, print_table, say
from poolkeeper.cli.session import Session, json_option, pass_session
lazy from poolkeeper.requests.notice import notice as make_notice
lazy from poolkeeper.requests.report import report as make_report
lazy from poolkeeper.requests.report import span_of


@click.command()
@click.option("--owner", metavar="NAME", help="Also say what it means for this user's jobs.")
@json_option
@pass_session
def notice(session: Session, owner: str | None, as_json: bool) -> None:
    """Tell users of current and coming maintenance."""
    found = make_notice(
        session.config.current(), session.ledger_of(session.pool), owner, lambda: session.handler
    )
    print_json(found) if as_json else say(*found.lines())


@click.command()
@click.option("--from", "start", metavar="TIME", help="A time, or how long ago. [default: a day before --to]")
@click.option("--to", "end", metavar="TIME", help="A time, or how long ago. [default: now]")
@json_option
@pass_session
def report(session: Session, start: str | None, end: str | None, as_json: bool) -> None:
    """Say what ran, what it cost, what is held, and what needs a person."""
    span = span_of(start, end)
    found = session.handler.ask(make_report, *span)
    if as_json:
        print_json(found)
        return
    say(*found.lines())
    for rows in found.tables():
        say("")
        print_table(rows)
