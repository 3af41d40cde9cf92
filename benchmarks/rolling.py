"""What a rolling reboot and an outage cost under a real workload, by poolkeeper's own scheduling functions.

The clock is simulated, and the jobs come from a trace in the Standard Workload Format.
Run it as: python -m benchmarks.rolling TRACE
"""

import argparse
import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from random import Random
from statistics import mean
from typing import NamedTuple

from benchmarks import swf
from benchmarks.replay import CLOSED, HOUR, OPEN, Gate, Replay, Shape
from benchmarks.swf import TracedJob
from poolkeeper.engine.model.lane import Lane
from poolkeeper.engine.model.outage import Outage, usual_margin
from poolkeeper.engine.model.plan import Limit, Plan, Rolling, Stage
from poolkeeper.engine.model.progress import Progress
from poolkeeper.engine.model.run import Request, Run
from poolkeeper.engine.schedule.host_table import HostTable
from poolkeeper.engine.schedule.limits import moved_gate, outlooks
from poolkeeper.engine.schedule.moves import Situation, next_moves
from poolkeeper.engine.schedule.timing import Permit

REBOOT, DEADLINE, LEAD = HOUR / 4, 96 * HOUR, 24 * HOUR
DECLARED_BY = {"all": 1.0, "half": 0.5, "none": 0.0}

type Policy = Callable[[Replay], None]


class Cost(NamedTuple):
    idle_hours: float  # For each core.
    hours: float
    running: float  # Jobs, at the end.


def in_turn(pool: Replay, together: bool) -> None:
    """With no backfill, in the order of their names: in fixed batches, or else through a sliding window."""
    waiting, draining, back_at = list(pool.hosts), list[str](), dict[str, float]()
    while waiting or draining or back_at:
        if not (together and (draining or back_at)):
            while waiting and len(draining) + len(back_at) < pool.shape.max_out:
                draining.append(waiting.pop(0))
                pool.hosts[draining[-1]].gate = CLOSED
        empty = [name for name in draining if not pool.hosts[name].running]
        if empty == draining or not together:
            back_at |= dict.fromkeys(empty, pool.now + REBOOT)
            draining = [name for name in draining if name not in empty]
        pool.run_cycle()
        for name in [name for name, moment in back_at.items() if moment <= pool.now]:
            pool.hosts[name].gate = OPEN
            del back_at[name]


class RollingReboot:
    """Asks the scheduler what the loop asks it, and what the step `Empty` asks about a draining host."""

    def __init__(self, pool: Replay, by: float | None) -> None:
        self.pool, names = pool, list(pool.hosts)
        self.rolling = Rolling([Limit("the pool", pool.shape.max_out)], drained_at=1, by=by, downtime=REBOOT)
        stage = Stage(
            "Drain, then reboot", names, [{}, {}], reserves_from=1, acts_from=1, rolling=self.rolling
        )
        run = Run(1, "main", Request("reboot", {}, "root"), "", "rolling", "running", 0)
        self.progress = Progress(run, Plan(0, [stage]), {name: Lane(name) for name in names})
        self.closed_at: dict[str, float] = {}
        self.confirming: set[str] = set()  # They may have taken jobs while they waited for their turn.
        self.back_at: dict[str, float] = {}

    def run(self) -> None:
        while self.progress.open_lanes:
            self.dispatch()
            while not self.finish_steps():
                self.pool.run_cycle()

    def dispatch(self) -> None:
        now, progress = self.pool.now, self.progress
        situation = Situation(now, HostTable([progress]), (), lambda: outlooks(self.pool.jobs, now))
        moves = next_moves(progress, situation, Permit())
        for name in moves.go:
            lane, host = progress.lanes[name], self.pool.hosts[name]
            lane.close()
            lane.activate(disrupts=name not in moves.close)
            if closing := moves.close.get(name):
                lane.due_by, host.gate = closing.due, Gate(closing.fits_until)
                self.closed_at[name] = max(now, closing.due)
            else:
                host.gate = CLOSED
                self.confirming.add(name)

    def finish_steps(self) -> bool:
        """Returns whether there is news for the loop."""
        now, finished = self.pool.now, False
        for name, closed in list(self.closed_at.items()):
            lane, host = self.progress.lanes[name], self.pool.hosts[name]
            if jobs := host.running.values():
                host.gate = Gate(
                    moved_gate(now, host.gate.fits_until, closed, jobs, lane, self.rolling, True)
                )
            else:
                lane.move(0, 1, now)
                del self.closed_at[name]
                finished = True
        for name in [name for name in self.confirming if not self.pool.hosts[name].running]:
            self.confirming.remove(name)
            self.back_at[name] = now + REBOOT
        for name in [name for name, moment in self.back_at.items() if moment <= now]:
            self.progress.lanes[name].move(None, 0, now)
            self.pool.hosts[name].gate = OPEN
            del self.back_at[name]
            finished = True
        return finished


def reboot(pool: Replay, by: float | None = None) -> None:
    RollingReboot(pool, by).run()


def close_ahead(pool: Replay, outage: Outage, longest: float) -> None:
    run_until(pool, outage.start - longest, OPEN)
    run_until(pool, outage.start, CLOSED)


def announce(pool: Replay, outage: Outage) -> None:
    run_until(pool, outage.start, Gate(outage.close_at, outage.unlimited_until))


def run_until(pool: Replay, moment: float, gate: Gate) -> None:
    for host in pool.hosts.values():
        host.gate = gate
    while pool.now < moment:
        pool.run_cycle()


def arrivals(trace: list[TracedJob], declaring: float, seed: int) -> Iterator[TracedJob]:
    """The seed picks where in the trace to begin, and which jobs keep their limits."""
    random = Random(seed)
    first = random.randrange(len(trace))
    for job in cycle(trace[first:] + trace[:first]):
        yield job if random.random() < declaring else job._replace(limit=None)


def measure(trace: list[TracedJob], shape: Shape, seeds: int, policy: Policy, declaring: float) -> list[Cost]:
    costs = []
    for seed in range(seeds):
        pool = Replay(arrivals(trace, declaring, seed), shape)
        policy(pool)
        costs.append(Cost(pool.idle / (shape.hosts * shape.cores * HOUR), pool.now / HOUR, len(pool.jobs)))
    return costs


def average(costs: list[Cost]) -> Cost:
    return Cost(*map(mean, zip(*costs, strict=True)))


def meets(target: str, costs: list[Cost], baseline: list[Cost], test: Callable[[Cost, Cost], bool]) -> bool:
    """The means decide."""
    met, seeds = test(average(costs), average(baseline)), sum(map(test, costs, baseline, strict=True))
    print(f"{target}: {'met' if met else 'MISSED'}. It holds on {seeds} of {len(costs)} seeds.")
    return met


def compare(trace: list[TracedJob], shape: Shape, seeds: int) -> bool:
    """Prints the figures. Returns whether they meet the targets."""

    def row(
        title: str,
        policy: Policy,
        declaring: float = 1,
        is_outage: bool = False,
        jobs: list[TracedJob] = trace,
    ) -> list[Cost]:
        costs = measure(jobs, shape, seeds, policy, declaring)
        cost = average(costs)
        print(
            f"{title:40}{cost.idle_hours:12.2f}{cost.running if is_outage else cost.hours:14.0f}", flush=True
        )
        return costs

    print(f"{'Rolling reboot':40}{'idle h/core':>12}{'h in all':>14}")
    batches = row("fixed batches", partial(in_turn, together=True))
    window = row("sliding window", partial(in_turn, together=False))
    rolled = {who: row(f"poolkeeper, limits by {who}", reboot, share) for who, share in DECLARED_BY.items()}
    for who, share in DECLARED_BY.items():
        row(f"with --by 96h, limits by {who}", partial(reboot, by=DEADLINE), share)

    print(f"\n{'Outage':40}{'idle h/core':>12}{'jobs overrun':>14}")
    longest = math.ceil(max(job.seconds for job in trace) / HOUR) * HOUR
    start = longest + LEAD
    outage = Outage(start, start + HOUR, LEAD, usual_margin(start))
    closed = row(
        "closing one longest job ahead", partial(close_ahead, outage=outage, longest=longest), 1, True
    )
    announced = {
        who: row(f"poolkeeper, limits by {who}", partial(announce, outage=outage), share, True)
        for who, share in DECLARED_BY.items()
    }
    # A gate goes by what jobs declare, so this shows how much of the idle time is due to loose limits.
    tight = [job._replace(limit=math.ceil(job.seconds / HOUR) * HOUR) for job in trace]
    tightly = row("poolkeeper, limits to the next hour", partial(announce, outage=outage), 1, True, tight)

    print()
    return all(
        [
            meets(
                "With limits, 1/20 of the idle time of batches", rolled["all"], batches, idles_at_most(1 / 20)
            ),
            meets("With limits, at most 5% longer than batches", rolled["all"], batches, is_about_as_fast),
            meets("With none, less idle and faster than a window", rolled["none"], window, wins_on_both),
            meets(
                "An outage, 1/10 of the idle time of closing", announced["all"], closed, idles_at_most(1 / 10)
            ),
            meets("The same, with limits to the next hour", tightly, closed, idles_at_most(1 / 10)),
        ]
    )


def idles_at_most(share: float) -> Callable[[Cost, Cost], bool]:
    return lambda cost, baseline: cost.idle_hours <= share * baseline.idle_hours


def is_about_as_fast(cost: Cost, baseline: Cost) -> bool:
    return cost.hours <= 1.05 * baseline.hours


def wins_on_both(cost: Cost, baseline: Cost) -> bool:
    return cost.idle_hours < baseline.idle_hours and cost.hours < baseline.hours


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def main(arguments: list[str] | None = None) -> None:
    usual, parser = Shape(), argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path, help="a file in the Standard Workload Format, gzipped or not")
    parser.add_argument("--hosts", type=positive, default=usual.hosts)
    parser.add_argument("--cores", type=positive, default=usual.cores, help="of each host")
    parser.add_argument("--max-out", type=positive, default=usual.max_out)
    parser.add_argument("--queued", type=positive, default=usual.queued, help="waiting jobs for each core")
    parser.add_argument("--seeds", type=positive, default=10)
    options = parser.parse_args(arguments)
    shape = Shape(options.hosts, options.cores, options.max_out, options.queued)
    try:
        jobs = swf.read(options.trace)
    except swf.BadTrace as error:
        sys.exit(str(error))
    if not (trace := [job for job in jobs if job.cpus <= shape.cores]):
        sys.exit(f"No job of {options.trace} fits a host of {shape.cores} cores. Give more with --cores.")
    declaring = sum(job.limit is not None for job in trace)
    print(
        f"{len(trace)} of the trace's {len(jobs)} jobs fit a host, and {declaring} of those have a limit.\n"
    )
    if not compare(trace, shape, options.seeds):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
