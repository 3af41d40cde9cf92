"""Commands that list, follow and steer runs."""

from itertools import islice

import click

from poolkeeper.cli.following import follow, report
from poolkeeper.cli.output import print_json, print_table, say, short_time
from poolkeeper.cli.session import Session, json_option, pass_session
from poolkeeper.desk import views
from poolkeeper.desk.rights import Caller

run_argument = click.argument("number", metavar="RUN", type=int)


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
    report(session.any_ledger, session.any_ledger.run(number), as_json)


@click.command()
@run_argument
@json_option
@pass_session
def watch(session: Session, number: int, as_json: bool) -> None:
    """Follow a run to its end, and exit as it does."""
    ledger = session.ledger_of(session.any_ledger.run(number).pool)
    follow(session, ledger, number, ledger.end_of("events"), as_json)


def steering(verb: str, summary: str) -> click.Command:
    @click.command(verb, help=summary)
    @run_argument
    @json_option
    @pass_session
    def steer(session: Session, number: int, as_json: bool, host: str | None = None) -> None:
        desk = session.desk_of(session.any_ledger.run(number).pool)
        run = desk.command(verb, number, Caller.at_terminal(), host)
        if as_json:
            print_json(views.run_summary(run))
        else:
            state = "being cancelled" if run.cancelled_by and not run.ended else run.state
            say(f"Run {number} is {state}." + f" To follow it: poolkeeper watch {number}" * (not run.settled))

    return steer


pause = steering("pause", "Start nothing more in a run. Hosts in mid-change finish.")
resume = steering("resume", "Let a paused run go on.")
cancel = steering("cancel", "End a run, and put back what it has changed.")
retry = steering("retry", "Try a run's failed hosts again.")
skip = click.argument("host")(steering("skip", "Let a run go on without a host."))
approve = steering("approve", "Approve someone else's request.")
deny = steering("deny", "Turn down a request.")
