from poolkeeper.engine.planner import Planner
from poolkeeper.engine.queues import JOB_ID, JobFilter
from poolkeeper.engine.workflow import workflow
from poolkeeper.pool.selection import words
from poolkeeper.steps.queues import Rescheduled
from poolkeeper.workflows.queue_work import access_points, select_jobs


@workflow("none", asks_first=False)
def reschedule(plan: Planner, jobs: list[str] = [], *, only: JobFilter = JobFilter()) -> None:  # noqa: B006
    """Ask access points to find hosts for their idle jobs now. No running job is disturbed.

    jobs: Job ids, such as 12.0 or ap#12, or access points. By default, every job.
    """
    # Whole queues need not be read, however long they are.
    whole = only == JobFilter() and not any(map(JOB_ID.fullmatch, words(jobs)))
    if whole and (named := [host for host in plan.select(jobs or ["all"]) if host.access_point]):
        plan.each("Prompt the schedds", named, Rescheduled())
        return
    plan.add("Prompt the schedds", access_points(select_jobs(plan, jobs, only)), [Rescheduled()])
