"""Vacating a job at its schedd, which alone can cut its retirement time short, and what comes of it."""

import shlex
from contextlib import suppress

from poolkeeper.engine.host import Host
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.step import Done, Step, Verdict
from poolkeeper.errors import Fault, Trouble
from poolkeeper.pool.condor.job import EVICTED, Job

HAS_RETIREMENT_TIME = 'MyType == "Machine" && MaxJobRetirementTime =!= 0'


def vacate_at_schedd(host: Host, job: Job, insist: bool) -> bool:
    """With `insist`, a denial is followed by a try as root on the access point."""
    if host.condor.vacate_job(job):
        return True
    command = shlex.join(["condor_vacate_job", "-addr", job.schedd, "-constraint", job.this_start])
    return insist and succeeds_on_access_point(host.pool, job.schedd, command)


def beyond_reach(pool: Pool, jobs: list[Job]) -> list[Job]:
    """The jobs that have retirement time, and no way known to be vacated in spite of it."""
    with suppress(Trouble):
        retiring = pool.condor.matching(HAS_RETIREMENT_TIME) if jobs else set()
        jobs = [job for job in jobs if retiring.intersection(job.machines)]
    denying = {schedd for schedd in {job.schedd for job in jobs} if not takes_vacates(pool, schedd)}
    return [job for job in jobs if job.schedd in denying]


def takes_vacates(pool: Pool, schedd: str) -> bool:
    with suppress(Trouble):
        if pool.condor.is_superuser(schedd):
            return True
    return succeeds_on_access_point(pool, schedd, "command -v condor_vacate_job")


def succeeds_on_access_point(pool: Pool, schedd: str, command: str) -> bool:
    """Only a host of this pool is logged in to, and only if the config has ssh for it."""
    with suppress(Trouble):
        names = {ad.machine for ad in pool.condor.ads("SCHEDD") if ad.address == schedd}
        for machine in pool.ledger.machines(names).values():
            if pool.config.access(machine.groups).gate == "ssh":
                return pool.shell.attempt(machine, command).status == 0
    return False


class VacatedJobsChecked(Step, frozen=True):
    """Any job that was held or removed after its vacate is reported."""

    def check(self, host: Host) -> Verdict:
        report_lost_jobs(host)
        return Done()


def report_lost_jobs(host: Host) -> None:
    """A schedd applies its policy only now and then, so one look is not enough."""
    jobs = host.notes.vacated.values()
    for name in sorted({job.access_point for job in jobs}):
        its_jobs = [job for job in jobs if job.access_point == name]
        try:
            fates = host.condor.fates(address_of(host, its_jobs[0]), its_jobs)
        except Fault:
            host.remark(f"{name} could not be asked what became of its jobs that were vacated.")
            continue
        for job in its_jobs:
            if (fate := fates.get(job.id, EVICTED)) != EVICTED:
                host.remark(f"After its vacate, job {job.label} {fate.rstrip('.')}.")


def address_of(host: Host, job: Job) -> str:
    """Its schedd's, which a restart may have changed."""
    with suppress(Fault):
        for ad in host.batch.shared("all schedds", lambda: host.condor.ads("SCHEDD")):
            if ad.name == job.access_point:
                return ad.address
    return job.schedd
