from poolkeeper.engine.planner import Planner
from poolkeeper.engine.workflow import workflow
from poolkeeper.errors import Refused
from poolkeeper.hosts.machine import Machine, Tiers
from poolkeeper.steps.checks import Fit
from poolkeeper.steps.collector import AddressesFiled, Advertised, Prompted, Registered
from poolkeeper.steps.commands import Ran
from poolkeeper.steps.daemons import HeldOff, On, Refreshed, Restarted
from poolkeeper.steps.eviction import Eviction
from poolkeeper.steps.gate import Reopened
from poolkeeper.values import Count, Share
from poolkeeper.workflows import whole_pool
from poolkeeper.workflows.installing import Target, age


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
    hosts = plan.all_hosts
    tiers = Tiers.of(hosts)
    others = tiers.access_points + tiers.execute
    shared = plan.pool.settings.install_once_on
    installers = plan.select([shared]) if shared else hosts

    if stay_off and self_restart:
        raise Refused("--self-restart turns everything on again, so it cannot go with --stay-off.")

    plan.require_command("install", installers)
    plan.check(hosts, Fit(["install"], on=shared and installers[0].name), *target.checks(hosts))
    # Shared binaries change under every host, so none may be left running.
    plan.tolerate(Share("0") if shared else max_failed, among=tiers.execute)
    whole_pool.close(plan, hosts)
    whole_pool.empty(plan, hosts, eviction, vacate_at_once)
    if not self_restart:
        whole_pool.turn_off(plan, tiers)
    else:
        plan.on_cancel("Restart the masters that have a new binary", hosts, Refreshed())
    whole_pool.turn_on_if_cancelled(plan, tiers)

    held_off = [] if self_restart else [HeldOff()]
    if shared:
        plan.each("Hold the daemons off", hosts, *held_off)
        plan.each("Install on the shared file system", installers, Ran("install"), vital=True)
        plan.each("Check the new build", hosts, target.reached(hosts))
    else:
        plan.each(
            "Install",
            in_trial_order(tiers),
            *held_off,
            Ran("install"),
            target.reached(hosts),
            first_alone=True,
        )

    only = ["COLLECTOR"] if stay_off else None
    plan.each("Restart the central manager", tiers.central, *held_off, Restarted(), On(only), Registered())
    plan.each("Restart the other masters", others, *held_off, Restarted(), Registered())
    plan.once("Write the addresses file again", AddressesFiled())
    if stay_off:
        plan.each("Remove the settings", hosts, Reopened(), On(only))
    else:
        plan.each("Turn on what was on before", hosts, Reopened(), On(brief=True), Advertised())
        plan.once("Prompt the schedds", Prompted())


def in_trial_order(tiers: Tiers) -> list[Machine]:
    """The install is tried on an execute host that has the most to gain."""
    return sorted(tiers.execute, key=age) + tiers.access_points + tiers.central
