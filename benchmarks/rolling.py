"""Idle capacity in a rolling reboot: poolkeeper's own scheduler on a simulated clock, beside batches.

200 hosts of 32 cores, at most 20 out, and 15 minutes for a reboot. The queue never runs dry. A job runs for
20% to 100% of a limit between 1 and 72 hours. Run it as: python -m benchmarks.rolling
"""

import heapq
import math
import sys
from collections.abc import Callable
from functools import partial
from random import Random
from statistics import mean
from typing import NamedTuple

from poolkeeper.engine.model.lane import Lane
from poolkeeper.engine.model.plan import Limit, Plan, Rolling, Stage
from poolkeeper.engine.model.progress import Progress
from poolkeeper.engine.model.run import Request, Run
from poolkeeper.engine.schedule.host_table import HostTable
from poolkeeper.engine.schedule.limits import DrainEstimate, outlooks
from poolkeeper.engine.schedule.moves import Situation, next_moves
from poolkeeper.engine.schedule.timing import Permit
from poolkeeper.pool.condor.job import Job

HOUR = 3600
HOSTS, CORES, MAX_OUT, REBOOT, DEADLINE = 200, 32, 20, HOUR / 4, 96 * HOUR
LIMITS = [hours * HOUR for hours in (1, 4, 12, 24, 48, 72)]
WARM_UP, SEEDS = 500 * HOUR, range(3)


class Workload(NamedTuple):
    sizes: tuple[int, ...] = (1,)
    declares_limits: bool = True


class Cost(NamedTuple):
    idle_hours: float  # For each core.
    hours: float


class Host:
    def __init__(self, name: str, workload: Workload, random: Random) -> None:
        self.name, self.workload, self.random = name, workload, random
        self.running: list[tuple[float, Job]] = []
        self.free, self.now, self.idle = CORES, -WARM_UP, 0.0
        self.fits_until = math.inf
        self.run_until(0)

    def fill(self) -> None:
        is_open = self.fits_until == math.inf
        declared = self.workload.declares_limits
        limits = [limit for limit in LIMITS if is_open or (declared and self.now + limit <= self.fits_until)]
        while limits and (sizes := [size for size in self.workload.sizes if size <= self.free]):
            limit, cpus = self.random.choice(limits), self.random.choice(sizes)
            job = Job("", "", self.now, self.name, cpus=cpus, limit=limit if declared else None)
            heapq.heappush(self.running, (self.now + limit * self.random.uniform(0.2, 1), job))
            self.free -= cpus

    def run_until(self, moment: float) -> None:
        self.fill()
        while self.running and self.running[0][0] <= moment:
            end, job = heapq.heappop(self.running)
            self.idle += self.free * (end - self.now)
            self.now, self.free = end, self.free + job.cpus
            self.fill()

    def drain(self, now: float, fits_until: float = 0) -> float:
        """Close it now. Returns when it is empty."""
        self.run_until(now)
        self.fits_until = fits_until
        self.run_until(math.inf)
        return self.now

    def idle_until(self, back: float) -> float:
        return self.idle + CORES * (back - self.now)


def batches(hosts: list[Host]) -> dict[Host, float]:
    """Each policy returns when each host is back."""
    now, back = 0.0, {}
    for first in range(0, len(hosts), MAX_OUT):
        batch = hosts[first : first + MAX_OUT]
        now = max(host.drain(now) for host in batch) + REBOOT
        back |= dict.fromkeys(batch, now)
    return back


def poolkeeper(hosts: list[Host], by: float | None = None) -> dict[Host, float]:
    """Asks the scheduler what the loop asks it, whenever a host empties or comes back."""
    named = {host.name: host for host in hosts}
    rolling = Rolling([Limit("the pool", MAX_OUT)], drained_at=1, by=by, downtime=REBOOT)
    stage = Stage("Drain, then reboot", list(named), [{}, {}], reserves_from=1, acts_from=1, rolling=rolling)
    run = Run(1, "main", Request("reboot", {}, "root"), "", "rolling", "running", 0)
    progress = Progress(run, Plan(0, [stage]), {name: Lane(name) for name in named})
    now, step_ends, back = 0.0, dict[str, float](), {}

    def outlook() -> dict[str, DrainEstimate]:
        untouched = [named[lane.host] for lane in progress.open_lanes if not lane.is_out]
        for host in untouched:
            host.run_until(now)
        return outlooks(job for host in untouched for _, job in host.running)

    while progress.open_lanes:
        moves = next_moves(progress, Situation(now, HostTable([progress]), (), outlook), Permit())
        for name in moves.go:
            lane = progress.lanes[name]
            lane.close()
            lane.activate(disrupts=name not in moves.close)
            if closing := moves.close.get(name):
                lane.due_by, step_ends[name] = (
                    closing.due,
                    max(now, named[name].drain(now, closing.fits_until)),
                )
            else:
                step_ends[name] = back[named[name]] = now + REBOOT
        now = min(step_ends.values())
        for name in [name for name, moment in step_ends.items() if moment <= now]:
            lane = progress.lanes[name]
            lane.move(None if lane.must_finish else 0, 1, now)
            del step_ends[name]
    return back


def measure(policy: Callable[[list[Host]], dict[Host, float]], workload: Workload) -> Cost:
    costs = []
    for seed in SEEDS:
        random = Random(seed)
        back = policy([Host(f"wn{number}", workload, random) for number in range(HOSTS)])
        idle = sum(host.idle_until(moment) for host, moment in back.items())
        costs.append(Cost(idle / (HOSTS * CORES * HOUR), max(back.values()) / HOUR))
    return Cost(*map(mean, zip(*costs, strict=True)))


def main() -> None:
    workloads = {
        "one core a job": (Workload(), 0.1),
        "1, 4 or 8 cores a job": (Workload(sizes=(1, 4, 8)), 1),
        "no declared limits": (Workload(declares_limits=False), 1),
    }
    missed = []
    print(f"{'':24}{'':16}{'idle h/core':>12}{'of batches':>12}{'h in all':>10}")
    for title, (workload, share) in workloads.items():
        baseline = measure(batches, workload)
        policies = {
            "fixed batches": (baseline, math.inf),
            "poolkeeper": (measure(poolkeeper, workload), baseline.hours),
            "with --by 96h": (measure(partial(poolkeeper, by=DEADLINE), workload), DEADLINE / HOUR),
        }
        for name, (cost, most_hours) in policies.items():
            ratio = cost.idle_hours / baseline.idle_hours
            print(f"{title:24}{name:16}{cost.idle_hours:12.1f}{ratio:12.2f}{cost.hours:10.1f}")
            if cost is not baseline and (ratio > share or cost.hours > most_hours):
                missed.append(f"{name}, {title}")
    sys.exit(f"Missed the target: {'; '.join(missed)}." if missed else 0)


if __name__ == "__main__":
    main()
