"""Current and coming work, in words for the people who submit jobs."""

import time
from collections.abc import Callable, Iterator

from msgspec import Struct

from poolkeeper.engine.model.outage import Outage
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import Refused
from poolkeeper.pool.selection import folded
from poolkeeper.requests import maintenance
from poolkeeper.requests.maintenance import Evicts, Maintenance
from poolkeeper.sections import Config
from poolkeeper.values import Time, clock, counted, printable
lazy from poolkeeper.requests.handler import RequestHandler
lazy from poolkeeper.requests.owners import effects_on_owner

MOST_SHOWN = 5
LONGEST_HOST_LIST = 40
LONGEST_OWNER = 256
RUNNING_JOBS: dict[Evicts, str] = {
    "none": "Running jobs are left to finish.",
    "checkpointing": "Jobs that save checkpoints may be stopped, and go on later. Others are left to finish.",
    "all": "Running jobs may be stopped, and then run again by themselves.",
}


class Announcement(Struct):
    """`start` is null for a run that is under way. `your_jobs` is filled in for an owner."""

    kind: str
    run: int | None
    start: str | None
    end: str | None
    headline: str
    meaning: list[str]
    your_jobs: list[str]


class Notice(Struct):
    work: list[Announcement]

    def lines(self) -> Iterator[str]:
        for each in self.work[:MOST_SHOWN]:
            yield each.headline
            yield from (f"  {line}" for line in [*each.meaning, *each.your_jobs])
        if more := len(self.work[MOST_SHOWN:]):
            yield f"And {counted(more, 'more piece')} of maintenance."


def notice(
    config: Config, ledger: Ledger, owner: str | None, handler: Callable[[], RequestHandler]
) -> Notice:
    """The pool is asked only for an owner's jobs, and only if there is something to tell."""
    if owner is not None and not (0 < len(owner) <= LONGEST_OWNER and owner.isprintable()):
        raise Refused("--owner takes a user's name.")
    works = [*maintenance.of_runs(config, ledger), *maintenance.of_windows(config, ledger)]
    works += maintenance.of_shutdown(ledger)
    works.sort(key=lambda work: (not work.outage, not work.stops_pool, work.start or 0))
    effects: list[list[str]] = [[] for _ in works]
    if owner and works and not ledger.shutdown():
        effects = handler().ask(effects_on_owner, owner, works)
    return Notice([announce(work, yours) for work, yours in zip(works, effects, strict=True)])


def announce(work: Maintenance, your_jobs: list[str]) -> Announcement:
    start, end = (str(Time(moment)) if moment else None for moment in (work.start, work.end))
    return Announcement(work.kind, work.run, start, end, headline(work), list(meaning(work)), your_jobs)


def headline(work: Maintenance) -> str:
    if work.kind == "shutdown":
        return "The pool is shut down for maintenance."
    where, reason = place(work), f": {printable(work.reason)}" if work.reason else "."
    if work.start is None:
        return f"Maintenance of {where} is under way{reason}"
    if work.outage and time.time() > work.outage.end:
        return f"The outage of {where} is ending{reason}"
    until = f" to {clock(work.end)}" if work.end else ""
    return f"{'Outage' if work.outage else 'Maintenance'} of {where} from {clock(work.start)}{until}{reason}"


def place(work: Maintenance) -> str:
    if work.stops_pool:
        return "the whole pool"
    names = folded(sorted(work.hosts)) or "some hosts"
    return names if len(names) <= LONGEST_HOST_LIST else counted(len(work.hosts), "host")


def meaning(work: Maintenance) -> Iterator[str]:
    if work.outage:
        yield from outage_meaning(work.outage, "" if work.stops_pool else " there")
    elif work.kind == "shutdown":
        yield "Your jobs stay in the queue, and start when it is back."
    else:
        waits = "No job starts meanwhile." if work.stops_pool else "Jobs may wait longer to start."
        yield f"{waits} {RUNNING_JOBS[work.evicts]}"


def outage_meaning(outage: Outage, there: str) -> Iterator[str]:
    now = time.time()
    if now >= outage.close_at:
        yield f"Jobs stay in the queue, and start{there} once the hosts are back."
        return
    yield f"A job starts{there} only if its time limit lets it end by {clock(outage.close_at)}."
    since = f" from {clock(outage.unlimited_until)}" if now < outage.unlimited_until else ""
    yield f"Jobs with no time limit wait{since} until the outage is over."
    yield f"Jobs still running{there} when it begins are stopped, and run again later."
