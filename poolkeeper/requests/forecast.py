"""When a run may end, and the jobs that it waits for."""

import math
import time
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct

from poolkeeper.engine.model.lane import POOL, Lane
from poolkeeper.engine.model.plan import Plan
from poolkeeper.engine.pool import Pool
from poolkeeper.requests.course import Turn, turns_of
from poolkeeper.requests.jobs import RunningJob, running_view
from poolkeeper.requests.questions import question
from poolkeeper.steps.eviction import Eviction
from poolkeeper.values import convert, counted, iso, span

MOST_JOBS = 500


class Forecast(Struct):
    """`basis` says how `ends` was worked out, or why it cannot be. `jobs` has those that end last first."""

    ends: str | None
    basis: str
    jobs: list[RunningJob] = []
    jobs_left_out: int = 0


class Pace(NamedTuple):
    """How many seconds a host takes to drain, and then to come back."""

    drain: float
    work: float
    basis: str


@question
def forecast(pool: Pool, number: int) -> Forecast:
    run = pool.ledger.run(number)
    if run.state != "running":
        return Forecast(None, "It is not running.")
    plan, now = pool.ledger.plan(number), time.time()
    every = pool.ledger.lanes_without_notes(number, run.phase).values()
    lanes = [lane for lane in every if lane.open and lane.host != POOL]
    eviction = eviction_of(plan)
    found = pool.jobs([lane.host for lane in lanes]) if lanes and eviction else []
    jobs = [job for job in found if not job.dagman]
    downtime, turns = pool.config.rolling.downtime, turns_of(pool.ledger, run)
    # A host has its place under the limits before it is closed, as while the site holds the run back.
    out = [lane for lane in lanes if lane.is_out and lane.host in turns]
    draining = {lane.host for lane in out if lane.wait}
    awaited = [job for job in jobs if draining.intersection(job.machines)]
    awaited.sort(key=lambda job: (-(job.ends or math.inf), job.started))
    shown = list(map(running_view, awaited[:MOST_JOBS]))

    def answer(ends: float | None, basis: str) -> Forecast:
        return Forecast(iso(ends), basis, shown, len(awaited) - len(shown))

    closed = [turns[lane.host][0].time for lane in out]
    if run.cancelled_by:
        return answer(None, "It is being cancelled.")
    if plan.outage:
        return answer(
            max(now, plan.outage.end) + downtime, f"It allows {span(downtime)} once the power is back."
        )
    if not (closed and eviction):
        return answer(None, "It has no host draining or down, so there is no pace to go by.")

    deadline = max((stage.rolling.by or 0 for stage in plan.stages if stage.rolling), default=0)
    evicts_at = eviction.deadline(max(*closed, run.evict_after_set, deadline)) or math.inf
    ends = {job.id: min(job.ends or math.inf, evicts_at) for job in jobs if not eviction.allows(job, now)}
    if unlimited := sum(ends.get(job.id) == math.inf for job in awaited):
        return answer(None, f"It waits for {counted(unlimited, 'job')} with no declared end.")
    pace = pace_of(plan, turns, downtime)
    empty = max([now, *(ends.get(job.id, now) for job in awaited)])
    by_pace = empty + time_for_the_rest(plan, lanes, pace)
    # A long job on a host whose turn has not come may outlast all the others.
    if (last := max((end for end in ends.values() if end < math.inf), default=0)) > by_pace:
        return answer(last + pace.work, "It goes by the job that is due to end last on its hosts.")
    return answer(by_pace + pace.work, pace.basis)


def eviction_of(plan: Plan) -> Eviction | None:
    """As amended. A plan that empties no host has none."""
    steps = (step for stage in plan.stages for step in stage.steps if "eviction" in step)
    return next((convert(step["eviction"], Eviction) for step in steps), None)


def pace_of(plan: Plan, turns: dict[str, list[Turn]], downtime: float) -> Pace:
    back = [each for each in turns.values() if each[-1].phase == "back" and each[1].phase == "down"]
    if not back:
        basis = f"No host is done yet, so it goes by the jobs, and allows each host {span(downtime)} down."
        return Pace(plan.lead, downtime, basis)
    drain = fmean(each[1].time - each[0].time for each in back)
    work = fmean(each[-1].time - each[1].time for each in back)
    return Pace(
        drain, work, f"It goes by the {counted(len(back), 'host')} done so far, at {span(drain + work)} each."
    )


def time_for_the_rest(plan: Plan, lanes: list[Lane], pace: Pace) -> float:
    """The hosts that are still in service follow, as many at a time as are out now."""
    out = sum(lane.is_out for lane in lanes)
    stages = plan.stages[min(lane.stage for lane in lanes) :]
    soaks = sum(stage.rolling.soak for stage in stages if stage.rolling)
    return math.ceil((len(lanes) - out) / out) * (pace.drain + pace.work) + soaks
