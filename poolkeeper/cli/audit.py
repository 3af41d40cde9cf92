"""The audit trail, for export."""

import click

from poolkeeper.cli.output import print_json
from poolkeeper.cli.session import Session, pass_session
from poolkeeper.engine.store.ledger import mention
from poolkeeper.requests.views import event_view
from poolkeeper.values import Time


@click.command()
@click.option(
    "--from",
    "start",
    type=Time.looking_back,
    metavar="TIME",
    help="Only events from this time on, or how long ago.",
)
@click.option(
    "--to",
    "end",
    type=Time.looking_back,
    metavar="TIME",
    help="Only events before this time, or how long ago.",
)
@click.option("--run", type=int, metavar="RUN", help="Only this run's events.")
@pass_session
def audit(session: Session, start: Time | None, end: Time | None, run: int | None) -> None:
    """Print every event as JSON Lines, oldest first."""
    pool = session.chosen_pool and session.pool
    for event in session.any_ledger.events_in_order("" if run is None else mention("run", run)):
        in_span = (start is None or start <= event.time) and (end is None or event.time < end)
        if in_span and pool in (None, event.pool) and run in (None, event.run):
            print_json(event_view(event))
