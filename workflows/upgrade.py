from poolkeeper.engine.planner import Planner
from poolkeeper.engine.workflow import workflow
from poolkeeper.errors import Refused
from poolkeeper.pool.machine import HostsByRole
from poolkeeper.steps.collector import AddressesFiled, Advertised, Registered
from poolkeeper.steps.daemons import HeldOff, On, Refreshed, Restarted
from poolkeeper.steps.eviction import Eviction
from poolkeeper.steps.gate import Closed, HoldsInForce, Reopened
from poolkeeper.steps.matching import Matching
from poolkeeper.steps.vacating import VacatedJobsChecked
from poolkeeper.values import Count, Share
from poolkeeper.workflows import installing, whole_pool
from poolkeeper.workflows.installing import Target


@workflow("pool")
def upgrade(
    plan: Planner,
    *,
    target: Target = Target(),
    eviction: Eviction = Eviction(),
    vacate_at_once: Count = 1,
    max_failed: Share = Share("10%"),
    stay_off: bool = False,
    self_restart: bool = False,
) -> None:
    """Upgrade HTCondor on the whole pool at once.

    vacate_at_once: How many hosts may send checkpoints at the same time.
    max_failed: How many execute hosts may fail, and be left off, before the run stops.
    stay_off: Stop before the last turn-on, with only the masters and the collector running.
    self_restart: Leave the daemons on while installing, and let the masters restart them all.
    """
    if stay_off and self_restart:
        raise Refused("--self-restart turns everything on again, so it cannot go with --stay-off.")
    hosts, tiers = plan.all_hosts, HostsByRole.of(plan.all_hosts)
    held_off, only = [] if self_restart else [HeldOff()], ["COLLECTOR"] if stay_off else None

    installing.check(plan, target, max_failed)
    whole_pool.close(plan, hosts)
    whole_pool.empty(plan, hosts, eviction, vacate_at_once)
    if self_restart:
        plan.on_cancel("Restart the masters that have a new binary", hosts, Refreshed())
    else:
        whole_pool.turn_off(plan, tiers)
    whole_pool.turn_on_if_cancelled(plan, tiers)
    installing.install(plan, target, first=held_off)

    others = tiers.access_points + tiers.execute
    plan.each("Restart the central manager", tiers.central, *held_off, Restarted(), On(only), Registered())
    plan.each("Restart the other masters", others, *held_off, Restarted(), Registered())
    plan.once("Write the addresses file again", AddressesFiled())
    if stay_off:
        plan.written.turns_pool = "off"
        plan.each("Remove the settings", hosts, Reopened(), On(only), HoldsInForce())
    else:
        # A startd does not answer while it starts, so it is asked about its gate only once it is listed.
        turned_on = On(brief=True), Advertised(), HoldsInForce()
        if plan.prove == "none":
            plan.each("Turn on what was on before", hosts, Reopened(), *turned_on)
        else:
            # Queues start jobs again, and hosts stay closed until each has run a test job.
            plan.each("Turn on what was on before", hosts, Closed(), *turned_on)
            plan.each("Prove each host, and reopen it", hosts, Reopened(), on_failure="go on")
        plan.once("Wait for the pool to match jobs", Matching())
        plan.each(
            "Look again for the jobs that were vacated",
            whole_pool.with_role(hosts, "STARTD"),
            VacatedJobsChecked(),
        )
