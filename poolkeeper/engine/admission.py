"""Which hosts of a rolling run go next, and until when each takes jobs. Pure functions."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from poolkeeper.condor.job import Job
from poolkeeper.engine.plan import Limit, Rolling


class Outlook(NamedTuple):
    """When a host would be empty if it were closed now. Sorts soonest first."""

    unlimited_jobs: int = 0
    last_limit: float = 0


def outlooks(jobs: Iterable[Job]) -> dict[str, Outlook]:
    found: dict[str, Outlook] = {}
    for job in jobs:
        for machine in () if job.preemptable else job.machines:
            unlimited, last = found.get(machine, Outlook())
            found[machine] = Outlook(unlimited + (job.ends is None), max(last, job.ends or 0))
    return found


def within_limits(candidates: Iterable[str], out: set[str], limits: list[Limit]) -> list[str]:
    """As many as fit, in order. A host that is out already takes no further place."""
    free = [limit.size - len(out if limit.hosts is None else out & limit.hosts) for limit in limits]
    full, chosen = [limit for limit, left in zip(limits, free, strict=True) if left <= 0], []
    for host in candidates:
        if host in out:
            chosen.append(host)
        elif not any(limit.binds(host) for limit in full):
            chosen.append(host)
            free = [left - limit.binds(host) for limit, left in zip(limits, free, strict=True)]
            full = [limit for limit, left in zip(limits, free, strict=True) if left <= 0]
    return chosen


class Closing(NamedTuple):
    """A job must end by `fits_until` to be let on, and none is evicted before `due`."""

    fits_until: float
    due: float = 0


def to_close(
    now: float, waiting: list[str], outlook: Mapping[str, Outlook], out: set[str], rolling: Rolling
) -> dict[str, Closing]:
    """The hosts to close now. Under a deadline that is all of them, each with a time of its own."""
    order = sorted(waiting, key=lambda host: outlook.get(host, Outlook()))
    if rolling.by is None:
        due = dict.fromkeys(within_limits(order, out, rolling.limits), 0.0)
    else:
        due = due_times(now, order, rolling.by, rolling)
    wait = math.inf if rolling.longest_wait is None else rolling.longest_wait

    def empty_anyway(host: str) -> float:
        return min(outlook.get(host, Outlook()).last_limit, max(now, due[host]) + wait)

    return {host: Closing(max(due[host], empty_anyway(host)), due[host]) for host in due}


def due_times(now: float, order: list[str], by: float, rolling: Rolling) -> dict[str, float]:
    """Spread evenly up to `by`, and no later than leaves room for the hosts after each under the limits."""
    due, later = {}, [0] * len(rolling.limits)
    for position, host in reversed(list(enumerate(order, 1))):
        rounds = 1
        for i, limit in enumerate(rolling.limits):
            if limit.binds(host):
                later[i] += 1
                rounds = max(rounds, math.ceil(later[i] / limit.size))
        even = now + (by - rolling.downtime - now) * position / len(order)
        due[host] = max(now, min(even, by - rounds * rolling.downtime))
    return dict(reversed(due.items()))
