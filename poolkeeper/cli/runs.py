"""Commands that list, follow and steer runs."""

from itertools import islice

import click

from poolkeeper.cli.following import acknowledge, follow, report
from poolkeeper.cli.output import print_json, print_table, short_time
from poolkeeper.cli.session import Session, json_option, pass_session
from poolkeeper.engine.model.run import Run
from poolkeeper.requests import catalogue, views
from poolkeeper.requests.rights import Caller
from poolkeeper.values import clock

run_argument = click.argument("number", metavar="RUN", type=int)


def run_to_describe(session: Session, number: int) -> Run:
    catalogue.load_workflows(session.config.current())  # Its steps are shown by their docstrings.
    return session.any_ledger.run(number)


@click.command()
@click.option("--limit", default=50, show_default=True, type=click.IntRange(1), help="How many to list.")
@json_option
@pass_session
def runs(session: Session, limit: int, as_json: bool) -> None:
    """List runs, newest first."""
    chosen = session.chosen_pool and session.pool
    found = (run for run in session.any_ledger.runs() if chosen in (None, run.pool))
    listed = [views.run_summary(run) for run in islice(found, limit)]
    if as_json:
        print_json({"runs": listed})
    else:
        rows = [(run.id, run.state, short_time(run.created), run.by, run.title) for run in listed]
        print_table([("RUN", "STATE", "REQUESTED", "BY", "WHAT"), *rows])


@click.command()
@run_argument
@json_option
@pass_session
def show(session: Session, number: int, as_json: bool) -> None:
    """Show where each host of a run stands."""
    run = run_to_describe(session, number)
    origin = f"Requested by {run.request.by} at {clock(run.created)}"
    report(session.any_ledger, run, as_json, ": ".join(filter(None, [origin, run.request.reason])))


@click.command()
@run_argument
@json_option
@pass_session
def watch(session: Session, number: int, as_json: bool) -> None:
    """Follow a run to its end, and exit as it does."""
    ledger = session.ledger_of(run_to_describe(session, number).pool)
    follow(session, ledger, number, ledger.end_of("events"), as_json)


def steering(verb: str, summary: str) -> click.Command:
    @click.command(verb, help=summary)
    @run_argument
    @json_option
    @pass_session
    def steer(session: Session, number: int, as_json: bool, host: str | None = None) -> None:
        handler = session.handler_of(session.any_ledger.run(number).pool)
        acknowledge(handler.command(verb, number, Caller.at_terminal(), host), as_json)

    return steer


pause = steering("pause", "Start nothing more in a run. Hosts in mid-change finish.")
resume = steering("resume", "Let a paused run go on.")
cancel = steering("cancel", "End a run, and put back what it has changed.")
retry = click.argument("host", required=False)(
    steering("retry", "Try a run's failed hosts again, or one host.")
)
skip = click.argument("host")(steering("skip", "Let a run go on without a host."))
approve = steering("approve", "Approve someone else's request.")
deny = steering("deny", "Turn down a request.")
