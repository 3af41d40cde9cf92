"""Which hosts of a rolling run go next, and until when each takes jobs. Pure functions."""

import math
from collections.abc import Collection, Container, Iterable, Mapping
from typing import NamedTuple

from poolkeeper.engine.model.plan import Limit, Rolling
from poolkeeper.pool.condor.job import Job


class DrainEstimate(NamedTuple):
    """When a host would be empty if it were closed now. Sorts soonest first."""

    unlimited_jobs: int = 0
    last_limit: float = 0


def outlooks(jobs: Iterable[Job]) -> dict[str, DrainEstimate]:
    found: dict[str, DrainEstimate] = {}
    for job in jobs:
        for machine in () if job.preemptable else job.machines:
            unlimited, last = found.get(machine, DrainEstimate())
            found[machine] = DrainEstimate(unlimited + (job.ends is None), max(last, job.ends or 0))
    return found


def within_limits(
    candidates: Iterable[str], out: Collection[str], rolling: Rolling, own: Container[str] = ()
) -> list[str]:
    """As many as fit, in order. `own` are those that this run has out already.

    A host that another run has out takes no further place. It is not taken while a limit is exceeded, though,
    or a run would reboot all at once the hosts that a wider one has closed.
    """
    limits, racks = rolling.limits, rolling.racks
    free = [limit.size - sum(map(limit.cost, out)) for limit in limits]
    is_full = any(left <= 0 for limit, left in zip(limits, free, strict=True) if binds_every_host(limit))
    racks_out, chosen = {racks[host] for host in out if host in racks}, []
    for host in candidates:
        if host in own:
            chosen.append(host)
        elif (host in out or not is_full) and (host not in racks or racks_out <= {racks[host]}):
            costs = [limit.cost(host) for limit in limits]
            after = free if host in out else [left - cost for left, cost in zip(free, costs, strict=True)]
            if all(left >= 0 for left, cost in zip(after, costs, strict=True) if cost):
                chosen.append(host)
                free = after
                if host in racks:
                    racks_out.add(racks[host])
    return chosen


def binds_every_host(limit: Limit) -> bool:
    return limit.hosts is None and limit.cores is None


class DrainDeadlines(NamedTuple):
    """A job must end by `fits_until` to be let on, and none is evicted before `due`."""

    fits_until: float
    due: float = 0


def to_close(
    now: float,
    waiting: list[str],
    outlook: Mapping[str, DrainEstimate],
    out: Collection[str],
    rolling: Rolling,
    own: Container[str] = (),
) -> dict[str, DrainDeadlines]:
    """The hosts to close now. Under a deadline that is all of them, each with a time of its own."""
    # Hosts that are draining anyway go first, so that all the work on a host shares one time out.
    order = sorted(waiting, key=lambda host: (host not in out, outlook.get(host, DrainEstimate())))
    if rolling.by is None:
        due = dict.fromkeys(within_limits(order, out, rolling, own), 0.0)
    else:
        due = due_times(now, sorted(order, key=lambda host: rolling.racks.get(host, "")), rolling.by, rolling)
    wait = math.inf if rolling.longest_wait is None else rolling.longest_wait

    def empty_anyway(host: str) -> float:
        return min(outlook.get(host, DrainEstimate()).last_limit, max(now, due[host]) + wait)

    return {host: DrainDeadlines(max(due[host], empty_anyway(host)), due[host]) for host in due}


def due_times(now: float, order: list[str], by: float, rolling: Rolling) -> dict[str, float]:
    """Spread evenly up to `by`, and no later than leaves room for the hosts after each under the limits."""
    due, later = {}, [0] * len(rolling.limits)
    for position, host in reversed(list(enumerate(order, 1))):
        rounds = 1
        for i, limit in enumerate(rolling.limits):
            if cost := limit.cost(host):
                later[i] += cost
                rounds = max(rounds, math.ceil(later[i] / limit.size))
        even = now + (by - rolling.downtime - now) * position / len(order)
        due[host] = max(now, min(even, by - rounds * rolling.downtime))
    return dict(reversed(due.items()))
