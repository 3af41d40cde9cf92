from poolkeeper.engine.planner import Planner
from poolkeeper.engine.workflow import workflow
from poolkeeper.pool.machine import HostsByRole
from poolkeeper.steps.checks import Fit
from poolkeeper.steps.emptying import Empty
from poolkeeper.steps.eviction import Eviction
from poolkeeper.steps.gate import Reopened
from poolkeeper.values import Count, Share
from poolkeeper.workflows import whole_pool


@workflow("pool", changes_hosts=False)
def shutdown(
    plan: Planner,
    *,
    eviction: Eviction = Eviction(),
    vacate_at_once: Count = 1,
    by_access_point: bool = False,
    max_failed: Share = Share("10%"),
) -> None:
    """Empty the whole pool, and turn off everything but the masters.

    vacate_at_once: How many hosts may send checkpoints at the same time.
    by_access_point: Vacate one access point's jobs at a time, on all hosts together.
    max_failed: How many execute hosts may fail before the run stops.
    """
    hosts = plan.all_hosts
    tiers = HostsByRole.of(hosts)
    plan.written.turns_pool, plan.written.urgent = "off", True
    plan.check(hosts, Fit())
    plan.tolerate(max_failed, among=tiers.execute)
    whole_pool.close(plan, hosts)
    if by_access_point:
        for schedd in sorted({job.access_point for job in plan.jobs_on(hosts)}):
            its_jobs = Empty(eviction, only_from=schedd, leaves=True)
            plan.each(f"Vacate the jobs of {schedd}", whole_pool.with_role(hosts, "STARTD"), its_jobs)
    whole_pool.empty(plan, hosts, eviction, vacate_at_once)
    whole_pool.turn_off(plan, tiers)
    whole_pool.turn_on_if_cancelled(plan, tiers)
    # With nothing left on the hosts, `start` needs no ssh.
    plan.each("Remove the gates", hosts, Reopened())
