"""Routes that a worker answers by looking at the pool."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from poolkeeper.engine.queues import JobFilter
from poolkeeper.pool.condor.queued import JobState
from poolkeeper.requests import doctor, inspection, jobs, rights, status
from poolkeeper.web.answers import answer
from poolkeeper.web.openapi import documented
from poolkeeper.web.site import TheCaller, TheHandler, TheSite, signed_in

Words = Annotated[list[str], Query(default_factory=list)]
MaxAge = Annotated[int, Query(ge=0, le=3600, description="An answer this many seconds old will do.")]

router = APIRouter(dependencies=[Depends(signed_in)])


@router.get("/hosts", **documented(status.Status))
def list_hosts(
    site: TheSite, handler: TheHandler, hosts: Words, constraint: str | None = None, max_age: MaxAge = 0
) -> Response:
    """Show each host's state, jobs and holds."""
    if hosts or constraint:
        return answer(handler.ask(status.status, hosts, constraint))
    return answer(site.whole_status(handler, max_age))


@router.get("/collectors", **documented(status.Collectors))
def check_collectors(site: TheSite, handler: TheHandler, max_age: MaxAge = 0) -> Response:
    """Say which of the pool's collectors do not answer."""
    return answer(site.collectors[handler.ledger.pool].get(lambda: handler.ask(status.collectors), max_age))


@router.get("/hosts/{host}/jobs", **documented(jobs.RunningJobs))
def list_running_jobs(handler: TheHandler, host: str) -> Response:
    """List the jobs that run on a host."""
    return answer(handler.ask(jobs.jobs_on_host, host))


@router.get("/hosts/{host}", **documented(inspection.Inspection))
def inspect(caller: TheCaller, handler: TheHandler, host: str, settings: Words) -> Response:
    """Show a host's version, folders, daemons and slots. Admins may name settings too."""
    if settings:
        rights.check_admin(caller, "read a host's settings")
    return answer(handler.ask(inspection.inspect, host, settings))


@router.get("/doctor", **documented(doctor.Diagnosis))
def diagnose(caller: TheCaller, handler: TheHandler, hosts: Words) -> Response:
    """Say whether the pool can be maintained safely. For admins, since it logs in to each host."""
    rights.check_admin(caller, "run doctor")
    return answer(handler.ask(doctor.doctor, hosts))


@router.get("/jobs", **documented(jobs.JobList))
def list_jobs(
    handler: TheHandler,
    hosts: Words,
    owner: str | None = None,
    state: JobState | None = None,
    where: str | None = None,
) -> Response:
    """List the jobs of all access points, or those of some hosts."""
    return answer(handler.ask(jobs.jobs, hosts, JobFilter(owner=owner, state=state, where=where)))


@router.get("/jobs/{job}/why", **documented(jobs.Explanation))
def why(handler: TheHandler, job: str) -> Response:
    """Say why a job is not running."""
    return answer(handler.ask(jobs.why, job))
