"""The command that amends a run. It is kept apart, since its options are slow to import."""

import click

from poolkeeper.cli.following import acknowledge
from poolkeeper.cli.runs import run_argument, run_to_describe
from poolkeeper.cli.session import Session, json_option, pass_session
from poolkeeper.requests import grammar
from poolkeeper.requests.rights import Caller


@click.command(params=grammar.amendments())
@run_argument
@json_option
@pass_session
def amend(session: Session, /, number: int, as_json: bool, **values: str | None) -> None:
    """Change an open run's terms. Hosts that drain stay closed."""
    handler = session.handler_of(run_to_describe(session, number).pool)
    arguments = grammar.given(click.get_current_context(), values)
    acknowledge(handler.amend(number, arguments, Caller.at_terminal()), as_json)
