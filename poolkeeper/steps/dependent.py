"""Jobs that may not end until others have run, and so would wait for ever in a closed pool.

Those are a DAG's service nodes, and local jobs that submit jobs. A run waits for them before it closes
anything. If it finds one only afterwards, it gives back what it closed, and goes back to that wait.
"""

import time

from msgspec.structs import replace

from poolkeeper.engine.host import Host
from poolkeeper.engine.planner import Planner
from poolkeeper.engine.step import Done, Step, Verdict, Waiting
from poolkeeper.pool.condor.job import Job
from poolkeeper.steps.collector import advertise
from poolkeeper.steps.eviction import Eviction, listing
from poolkeeper.steps.waits import age

ONLY_DEPENDENT = "only dependent jobs"


class NoDependentJobs(Step, frozen=True):
    """No job that the run would wait for is itself waiting for other jobs.

    With `for_long`, the run waits for all of the access point's jobs, and not only for those that its
    restart would cost.
    """

    eviction: Eviction
    for_long: bool = False

    def patience(self, host: Host) -> None:
        return None

    def check(self, host: Host) -> Verdict:
        if self.eviction.evict_after is not None:  # The run has been amended.
            return Done()
        now, schedds = time.time(), host.running("SCHEDD").values()
        known = {start for lane in host.peers().values() for start in lane.notes.dependent_jobs or ()}
        # A newcomer counts only once it has lasted, or a stream of short ones would never let the run go on.
        least_age = host.config.timeouts.unreachable if host.notes.dependent_jobs is not None else 0
        jobs = [
            job
            for schedd in schedds
            for job in host.condor.jobs(schedd.address)
            if job.start in known
            or (job.dependent and job.age(now) >= least_age and self.waits_for(job, now))
        ]
        host.notes.dependent_jobs = [job.start for job in jobs]
        if not jobs:
            return Done()
        if (waited_for := listing(jobs)) not in host.lane.why:
            # Unprompted, the jobs that they wait for can sit Idle for minutes in a pool that has reopened.
            advertise(host, host.running("SCHEDD"))
        return Waiting(f"{waited_for}, which may be waiting for other jobs, so nothing is closed yet")

    def waits_for(self, job: Job, now: float) -> bool:
        return not (self.eviction.allows(job, now) if self.for_long else job.survives_restart)


def dependent_jobs_first(plan: Planner, jobs: list[Job], eviction: Eviction, for_long: bool) -> list[Step]:
    """The step, unless the request's own terms end the wait. The preview names the dependent `jobs`."""
    if eviction.jobs == "evict" or eviction.evict_after is not None:
        return []
    step, now = NoDependentJobs(eviction, for_long), time.time()
    if found := [job for job in jobs if job.dependent and step.waits_for(job, now)]:
        plan.note(
            f"First waits, with nothing closed, for {listing(found)}, which may be waiting for other jobs."
        )
    return [step]


def noting_deadlock(host: Host, jobs: list[Job], waiting: Waiting, eviction: Eviction) -> Waiting:
    """The same wait for `jobs`, marked as deadlocked once it has long been for dependent jobs alone."""
    known = host.notes.dependent_jobs or []
    # The jobs that gave it away may leave the queue, while it has more to submit.
    found = [job.start for job in jobs if job.dependent or job.start in known]
    host.notes.dependent_jobs = found
    if len(found) < len(jobs) or eviction.evict_after is not None:
        host.notes.first_seen.pop(ONLY_DEPENDENT, None)
        return waiting
    left = host.config.timeouts.unreachable - age(host, ONLY_DEPENDENT)
    return replace(waiting, deadlocked=True) if left <= 0 else replace(waiting, until=time.time() + left)
