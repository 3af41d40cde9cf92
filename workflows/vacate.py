from poolkeeper.engine.planner import Planner
from poolkeeper.engine.workflow import Hosts, workflow
from poolkeeper.steps.checks import Fit
from poolkeeper.steps.emptying import Empty
from poolkeeper.steps.eviction import Eviction
from poolkeeper.steps.gate import Closed, Reopened
from poolkeeper.steps.vacating import VacatedJobsChecked
from poolkeeper.values import Count


@workflow(changes_hosts=False)
def vacate(
    plan: Planner, hosts: Hosts, *, eviction: Eviction = Eviction(), vacate_at_once: Count = 1
) -> None:
    """Evict the jobs that --jobs allows, one host at a time, name the rest, and reopen.

    vacate_at_once: How many hosts may send checkpoints at the same time.
    """
    jobs = [job for job in plan.jobs_on(hosts) if not job.local]
    eviction.forecast(plan, jobs, otherwise="Leaves")
    plan.check(hosts, Fit())
    # All close first, so that no job moves to a host whose turn is still to come.
    plan.each("Stop new jobs from starting", hosts, Closed())
    plan.each("Checkpoint and vacate", hosts, Empty(eviction, leaves=True), turns=vacate_at_once)
    plan.each("Reopen", hosts, Reopened(), VacatedJobsChecked())
