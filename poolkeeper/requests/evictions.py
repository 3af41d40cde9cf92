"""The jobs that a run took off their hosts, and what they lost, from its lanes' notes."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from poolkeeper.engine.model.lane import Lane
from poolkeeper.pool.condor.job import Job
from poolkeeper.steps.emptying import CHECKPOINT_MISSING


class StoppedJob(NamedTuple):
    """It was vacated if it `resumes` from a checkpoint, and otherwise evicted."""

    job: Job
    time: float
    resumes: bool

    @property
    def core_seconds_lost(self) -> float:
        job = self.job
        if not self.resumes:
            seconds = job.age(self.time) if job.started else 0
        else:
            seconds = 0 if job.sends_files_on_evict else job.at_stake(self.time)
        return seconds * job.cpus * len(job.machines)


def stopped_jobs(lanes: Iterable[Lane]) -> list[StoppedJob]:
    """A parallel job is listed once."""
    return list({each.job.start: each for lane in lanes for each in stopped_on(lane)}.values())


def stopped_on(lane: Lane) -> Iterator[StoppedJob]:
    known = lane.notes.checkpoints | lane.notes.vacated
    for start, sent in lane.notes.vacate_sent.items():
        # Of a job that flocked in, nothing else was noted.
        name, _, started = start.rpartition(" ")
        job = known.get(start) or Job(name, "", float(started), lane.host)
        is_missing = CHECKPOINT_MISSING.format(job.label) in lane.remarks
        yield StoppedJob(job, sent, job.checkpoints and not is_missing)
