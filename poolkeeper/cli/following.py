"""Following a run to its end, and reporting on it."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

lazy from redis import RedisError
lazy from rich.console import Console
lazy from rich.live import Live
lazy from rich.text import Text

from poolkeeper.cli.output import print_json, print_table, say, table_lines
from poolkeeper.cli.session import Session
from poolkeeper.engine.model.records import Event
from poolkeeper.engine.model.run import Run
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import Refused
from poolkeeper.pool.selection import folded
from poolkeeper.requests import views
from poolkeeper.values import printable

INTERRUPTED = 130
REDRAW = 0.5
QUIET_KINDS = {"confirmed", "succeeded", "failed", "cancelled", "queued", "running"}


def state_of(run: Run) -> str:
    return "being cancelled" if run.cancelled_by and run.state == "running" else run.state.replace("-", " ")


def acknowledge(run: Run, as_json: bool) -> None:
    """For a command that returns at once."""
    if as_json:
        print_json(views.run_summary(run))
        return
    state = "being updated" if run.state == "failed" and run.orders else state_of(run)
    say(f"Run {run.id} is {state}." + ("" if run.settled else f" To follow it: poolkeeper watch {run.id}"))


def report(ledger: Ledger, run: Run, as_json: bool, *details: str) -> None:
    view = views.run_detail(ledger, run)
    if as_json:
        print_json(view)
        return
    say(f"Run {run.id}, {run.title}: {state_of(run)}", *details)
    print_table(views.lane_lines(view.hosts))
    say(*views.remark_lines(view.hosts))
    if run.status:
        say(run.status if run.settled else f"Now: {run.status}")


def follow(session: Session, ledger: Ledger, number: int, position: str, as_json: bool) -> None:
    """Exits as the run does. `position` is where in the events to start."""
    try:
        with progress_display(ledger) as show:
            run = follow_events(session, ledger, number, position, show)
    except KeyboardInterrupt:
        say(f"Run {number} goes on. To follow it: poolkeeper watch {number}", err=True)
        sys.exit(INTERRUPTED)
    report(ledger, run, as_json)
    sys.exit(0 if run.state == "succeeded" else 1)


def follow_events(
    session: Session,
    ledger: Ledger,
    number: int,
    position: str,
    show: Callable[[Run, list[Event], str], None],
) -> Run:
    run, wait = ledger.run(number), 0.0
    while True:
        events = []
        try:
            if news := ledger.events_after(position, wait):
                position, events = news[-1][0], [event for _, event in news if event.run == number]
            run = ledger.run(number)
            show(run, events, obstacle(ledger) or run.status)
            if run.settled:
                return run
        except RedisError:
            with suppress(RedisError):
                show(run, [], "waiting for Redis to answer")
            time.sleep(REDRAW)
        if not events:
            with suppress(Refused):
                session.ensure_service()
        wait = REDRAW


def obstacle(ledger: Ledger) -> str:
    problems = [worker.problem for worker in ledger.workers()]
    return (
        "" if "" in problems else " ".join([f"waiting for a worker for pool {ledger.pool}.", *problems[:1]])
    )


def event_line(event: Event) -> str:
    hosts = f"{folded(event.hosts)}: " if event.hosts else ""
    failed = "FAILED: " if event.kind == "host-failed" else ""
    return f"{time.strftime('%H:%M:%S', time.localtime(event.time))} {hosts}{failed}{event.text}"


@contextmanager
def progress_display(ledger: Ledger) -> Iterator[Callable[[Run, list[Event], str], None]]:
    """At a terminal, a table of what each host is doing. Anywhere else, a line for each event."""
    last_status, drawn = "", 0.0

    def print_lines(run: Run, events: list[Event], status: str) -> None:
        nonlocal last_status
        for event in events:
            if event.kind not in QUIET_KINDS:
                say(event_line(event), err=True)
        if status != last_status and status and not run.settled:
            say(f"Run {run.id}: {status}", err=True)
        last_status = status

    if not sys.stderr.isatty():
        yield print_lines
        return

    def redraw(run: Run, events: list[Event], status: str) -> None:
        nonlocal last_status, drawn
        if status != last_status and status and not run.settled:
            live.console.print(Text(printable(event_line(Event("status", status, run.pool)))))
        last_status = status
        if time.monotonic() - drawn > REDRAW:
            lines = table_lines(views.lane_lines(views.run_detail(ledger, run).hosts), live.console.width)
            live.update(
                Text.from_ansi("\n".join(["", *lines, f"Run {run.id}. Ctrl-C detaches."])), refresh=True
            )
            drawn = time.monotonic()

    with Live(console=Console(stderr=True), transient=True, auto_refresh=False) as live:
        yield redraw
