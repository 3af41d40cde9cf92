from poolkeeper.engine.planner import Planner
from poolkeeper.engine.queues import JobFilter
from poolkeeper.engine.workflow import workflow
from poolkeeper.errors import Refused
from poolkeeper.pool.selection import words
from poolkeeper.steps.queues import JobsRemoved
from poolkeeper.workflows.queue_work import access_points, select_jobs


@workflow("none")
def remove_jobs(plan: Planner, jobs: list[str] = [], *, only: JobFilter = JobFilter()) -> None:  # noqa: B006
    """Remove jobs from their queues, for good.

    jobs: Job ids, such as 12.0 or ap#12; hosts, for the jobs that run there; access points; or all.
    """
    if not any(words(jobs)) and only == JobFilter():
        raise Refused("No jobs are given. Name some, or give --owner, --state or --where.")
    found = select_jobs(plan, jobs, only)
    removed = JobsRemoved({queue.schedd.name: queue.ids for queue in found}, only)
    plan.add("Remove the jobs", access_points(found), [removed])
