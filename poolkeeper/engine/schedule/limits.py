"""Which hosts of a rolling run go next, and until when each takes jobs. Pure functions."""

import math
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from typing import NamedTuple

from poolkeeper.engine.model.lane import Lane
from poolkeeper.engine.model.plan import Limit, Rolling
from poolkeeper.pool.condor.job import Job

STRAGGLING = 4  # A drain lasts as long as its last job, so long waits count by this power.
LONGEST_BET = 4 * 3600  # How much longer a job with no limit is ever assumed to keep a draining host.
SMALLEST_ADVANCE, SMALLEST_DELAY = 3, 300


class DrainEstimate(NamedTuple):
    """How a host would drain if it were closed now. Sorts best first.

    The waits only order hosts: they grow with how long its jobs may go on. Jobs with no limit come first,
    since the cores beside them are the hardest to fill.
    """

    has_unlimited: bool = False
    unlimited_wait: float = 0
    limited_wait: float = 0
    last_limit: float = 0


def outlooks(jobs: Iterable[Job], now: float) -> dict[str, DrainEstimate]:
    found: dict[str, DrainEstimate] = {}
    for job, left in times_left([job for job in jobs if not job.preemptable], now):
        for machine in job.machines:
            has_unlimited, unlimited, limited, last = found.get(machine, DrainEstimate())
            if job.ends is None:
                has_unlimited, unlimited = True, unlimited + left**STRAGGLING
            else:
                limited, last = limited + left**STRAGGLING, max(last, job.ends)
            found[machine] = DrainEstimate(has_unlimited, unlimited, limited, last)
    return found


def times_left(jobs: list[Job], now: float) -> Iterator[tuple[Job, float]]:
    """How long each job may go on: up to its limit, or else as its owner's other running jobs suggest.

    A running job is on average halfway through. So one with no limit is given twice the mean age of its
    owner's jobs that are at least as old, but no more than the age of the pool's oldest.
    """
    oldest_first = sorted(jobs, key=lambda job: job.age(now), reverse=True)
    total, count = defaultdict[str, float](float), defaultdict[str, int](int)
    for job in oldest_first:
        total[job.owner] += job.age(now)
        count[job.owner] += 1
        guess = min(2 * total[job.owner] / count[job.owner], oldest_first[0].age(now))
        yield job, max(0, (guess if job.limit is None else job.limit) - job.age(now))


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


def moved_gate(
    now: float,
    fits_until: float,
    closed: float,
    jobs: Iterable[Job],
    lane: Lane,
    rolling: Rolling,
    bets: bool,
) -> float:
    """A draining host's new `fits_until`, now that it runs these jobs.

    It comes forward when jobs end before their limits. With `bets`, it also stays ahead of the clock while
    a job with no limit keeps the host. Only the jobs from before it `closed` can put it off, so a drain ends.
    """
    ends = [now]
    for job in (job for job in jobs if not job.preemptable):
        is_from_before = job.age(now) >= now - closed
        if job.ends is not None:
            ends.append(job.ends if is_from_before else min(job.ends, fits_until))
        elif is_from_before and bets and rolling.by is None:
            ends.append(now + min(job.age(now), LONGEST_BET))
    evicts_at = math.inf if rolling.longest_wait is None else closed + rolling.longest_wait
    old, new = max(now, fits_until), max(now, lane.due_by, lane.window_opens, min(max(ends), evicts_at))
    # Each move costs a visit to the host.
    smallest = max(SMALLEST_ADVANCE if new < old else SMALLEST_DELAY, (old - now) / 10)
    return new if abs(new - old) > smallest else fits_until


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
