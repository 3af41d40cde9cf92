"""How the cores of a run's hosts were used while it ran, from the meter's readings."""

from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.requests.metering import last_reading, periods_between

MOST_POINTS = 200


class CoreSpan(NamedTuple):
    """Some cores, from `start` to `end`."""

    start: float
    end: float
    cores: float
    may_run_jobs: bool = False


class CoreUse(Struct):
    """Averages from each of `times` to the next. `busy` and `idle` are of the hosts that are out."""

    times: list[float] = []
    in_service: list[float] = []
    busy: list[float] = []
    idle: list[float] = []


def core_use(ledger: Ledger, run: int, start: float, end: float, cores: int, out: list[CoreSpan]) -> CoreUse:
    reading = last_reading(ledger)
    if not (reading and out and cores):
        return CoreUse()
    start, end = max(start, reading.began), min(end, reading.time)
    if end <= start:
        return CoreUse()
    periods = idle_periods(ledger, f"run {run}", start, end)
    # The meter knows only averages over its own periods, so the points are at their edges.
    edges = sorted({edge for each in periods for edge in (each.start, each.end) if start < edge < end})
    times = [start, *edges[:: len(edges) // MOST_POINTS + 1], end]
    use, draining = CoreUse(times), [each for each in out if each.may_run_jobs]
    for closed, usable, idle in zip(
        *(averages(each, times) for each in (out, draining, periods)), strict=True
    ):
        busy = max(0, min(closed - idle, usable))
        use.in_service.append(round(cores - closed, 1))
        use.busy.append(round(busy, 1))
        use.idle.append(round(closed - busy, 1))
    return use


def idle_periods(ledger: Ledger, holder: str, start: float, end: float) -> list[CoreSpan]:
    periods = periods_between(ledger, start, end)
    return [CoreSpan(each.start, each.end, each.cores[holder]) for each in periods if holder in each.cores]


def averages(spans: list[CoreSpan], times: list[float]) -> list[float]:
    """How many cores the spans have between them, from each time to the next."""
    changes = [(each.start, each.cores) for each in spans] + [(each.end, -each.cores) for each in spans]
    changes.sort(reverse=True)
    found, level = [], 0.0
    for since, until in pairwise(times):
        average = level
        while changes and changes[-1][0] < until:
            moment, cores = changes.pop()
            average += cores * (until - max(moment, since)) / (until - since)
            level += cores
        found.append(average)
    return found
