"""Which jobs a request may evict, and what that would cost."""

import math
import time
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from poolkeeper.condor.job import Job
from poolkeeper.engine.planner import Planner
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
        cheap = job.checkpoints and not job.local and job.at_stake(now) < self.max_loss
        return self.jobs == "evict" or (self.jobs == "checkpoint" and cheap)

    def deadline(self, closed: float) -> float | None:
        return None if self.evict_after is None else closed + self.evict_after

    def forecast(self, plan: Planner, jobs: list[Job], otherwise: str = "Waits for") -> None:
        """Tell the plan what this would cost, and how long its hosts may take to empty."""
        now, jobs = time.time(), [job for job in jobs if not job.dagman]
        plan.note(*self.costs(jobs, now, otherwise))
        waits = (
            job.limit or now - job.started for job in jobs if not (job.preemptable or self.allows(job, now))
        )
        plan.written.lead = min(max(waits, default=0.0), float(self.evict_after or math.inf))

    def costs(self, jobs: list[Job], now: float, otherwise: str) -> Iterator[str]:
        vacated = [job for job in jobs if self.allows(job, now)]
        spared = [job for job in jobs if not self.allows(job, now)]
        if vacated:
            yield f"Vacates {listing(vacated)}. Work that could be lost: {work_at_stake(vacated, now)}."
        if spared:
            at_stake = work_at_stake(spared, now)
            yield f"{otherwise} {listing(spared)}{ending(spared)}. Work at stake: {at_stake}."
            if self.evict_after is not None:
                yield f"Whatever still runs after {self.evict_after} is evicted."
        if not jobs:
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
