"""Which jobs a request may evict, and what that would cost."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from poolkeeper.engine.model.plan import JobInTheWay
from poolkeeper.engine.planner import Planner
from poolkeeper.pool.condor.job import Job
from poolkeeper.steps.vacating import beyond_reach
from poolkeeper.values import Duration, clock, counted, some


class Eviction(Struct, frozen=True):
    """What happens to running jobs.

    jobs: wait evicts nothing; checkpoint vacates the jobs that would lose less than --max-loss, and waits
        for the rest; evict evicts them all.
    evict_after: Evict whatever still runs this long after its host closed, or after its due time under --by.
    max_loss: The most work that a vacated job may lose under --jobs checkpoint.
    """

    jobs: Literal["wait", "checkpoint", "evict"] = "checkpoint"
    evict_after: Duration | None = None
    max_loss: Duration = Duration(600)

    def allows(self, job: Job, now: float) -> bool:
        cheap = job.survives_vacate and job.at_stake(now) < self.max_loss
        return self.jobs == "evict" or (self.jobs == "checkpoint" and cheap)

    def deadline(self, closed: float) -> float | None:
        return None if self.evict_after is None else closed + self.evict_after

    def forecast(
        self, plan: Planner, jobs: list[Job], otherwise: str = "Waits for", elsewhere: Sequence[Job] = ()
    ) -> None:
        """Tell the plan what this would cost, and how long its hosts may take to empty.

        `elsewhere` are jobs that the run would cost though their hosts are not in it, so it vacates none.
        """
        now, jobs = time.time(), [job for job in jobs if not job.dagman]
        elsewhere = [job for job in elsewhere if not job.dagman]
        allowed = [job for job in jobs if self.allows(job, now)]
        denied = beyond_reach(plan.pool, [job for job in allowed if not job.local])
        vacated = {job.id: job for job in [*allowed, *(elsewhere if self.jobs == "evict" else ())]}
        for job in denied:
            del vacated[job.id]
        spared = list({job.id: job for job in [*jobs, *elsewhere] if job.id not in vacated}.values())
        plan.note(*self.costs(list(vacated.values()), spared, now, otherwise), *self.reasons(spared, denied))
        plan.jobs_in_the_way += (
            JobInTheWay(job.short_id, job.owner, job.machine, job.id in vacated)
            for job in [*vacated.values(), *spared]
        )
        waits = (job.limit or job.age(now) for job in spared if not job.preemptable)
        patience = math.inf if self.evict_after is None else float(self.evict_after)
        plan.written.lead = min(max(waits, default=0.0), patience)

    def reasons(self, spared: list[Job], denied: list[Job]) -> Iterator[str]:
        """Why jobs that one would expect to be vacated are not."""
        if denied:
            yield (
                f"Cannot vacate {listing(denied)}: only the schedd can cut retirement time short. "
                "Give poolkeeper a condor@ identity, or ssh to the access point."
            )
        if self.jobs == "checkpoint":
            for risk in sorted({job.vacate_risk for job in spared} - {""}):
                at_risk = [job for job in spared if job.vacate_risk == risk]
                yield f"Does not vacate {listing(at_risk)}: {risk}."

    def costs(self, vacated: list[Job], spared: list[Job], now: float, otherwise: str) -> Iterator[str]:
        if vacated:
            yield f"Vacates {listing(vacated)}. Work that could be lost: {work_at_stake(vacated, now)}."
        if spared:
            at_stake = work_at_stake(spared, now)
            yield f"{otherwise} {listing(spared)}{ending(spared)}. Work at stake: {at_stake}."
            if self.evict_after is not None:
                yield f"Whatever still runs after {self.evict_after} is evicted."
        if not (vacated or spared):
            yield "No job runs on these hosts, as far as the access points know."


WAIT = Eviction(jobs="wait")


def listing(jobs: list[Job]) -> str:
    labels = (job.label for job in sorted(jobs, key=lambda job: (job.started, job.id)))
    owners = sorted({job.owner for job in jobs})
    return f"{counted(len(jobs), 'job')}{f' of {some(owners)}' * (len(jobs) > 3)}: {some(labels, 3)}"


def last_end(jobs: list[Job]) -> float | None:
    ends = [job.ends for job in jobs if job.ends is not None]
    return max(ends) if jobs and len(ends) == len(jobs) else None


def ending(jobs: list[Job]) -> str:
    if end := last_end(jobs):
        return f", due to end by {clock(end)}"
    return ", not all with a declared end" if any(job.ends for job in jobs) else ", with no declared end"


def work_at_stake(jobs: list[Job], now: float) -> str:
    minutes = math.ceil(sum(job.cpus * job.at_stake(now) for job in jobs) / 60)
    return counted(minutes, "core-minute") if minutes < 120 else counted(math.ceil(minutes / 60), "core-hour")
