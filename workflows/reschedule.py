from poolkeeper.engine.planner import Planner
from poolkeeper.engine.queues import JobFilter
from poolkeeper.engine.workflow import workflow
from poolkeeper.steps.queues import Rescheduled
from poolkeeper.workflows.queue_work import access_points, select_jobs


@workflow("none", asks_first=False)
def reschedule(plan: Planner, jobs: list[str] = [], *, only: JobFilter = JobFilter()) -> None:  # noqa: B006
    """Ask access points to find hosts for their idle jobs now. No running job is disturbed.

    jobs: Job ids, such as 12.0 or ap#12, or access points. By default, every job.
    """
    plan.add("Prompt the schedds", access_points(select_jobs(plan, jobs, only)), [Rescheduled()])
