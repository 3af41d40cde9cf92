from poolkeeper.engine.planner import Planner
from poolkeeper.engine.pool import Inventory
from poolkeeper.engine.workflow import workflow
from poolkeeper.errors import Refused
from poolkeeper.pool.machine import Machine, in_domains
from poolkeeper.pool.selection import named
from poolkeeper.steps.checks import Healthy
from poolkeeper.steps.collector import Advertised, Registered
from poolkeeper.steps.commands import Ran
from poolkeeper.steps.daemons import Saved
from poolkeeper.steps.gate import HoldsInForce, Reopened
from poolkeeper.steps.membership import SERVICE_STARTED, ClosedInAdvance, MasterUp, Unused
from poolkeeper.values import printable


@workflow()
def add_host(plan: Planner, hosts: list[str], *, execute_only: bool = False) -> None:
    """Provision new hosts, start HTCondor on them, and open each once it is registered and healthy.

    hosts: The new hosts' names, or ranges. A short name is taken to be in the pool's domain.
    execute_only: Run only a startd there, and no schedd.
    """
    new = [newcomer(plan, name) for name in named(hosts)]
    if not new:
        raise Refused("add-host needs the names of the hosts.")
    plan.pool.assign_groups(Inventory({host.name: host for host in new}), {})
    plan.require_command("provision", new)

    closed = ClosedInAdvance({host.name: host.groups for host in new}, execute_only)
    started = Ran("provision", when_empty=False), closed, SERVICE_STARTED, MasterUp()
    proved = Saved(), HoldsInForce(), Registered(), Advertised(), Healthy()
    plan.each("Add", new, Unused(), closed, *started, *proved, Reopened())


def newcomer(plan: Planner, name: str) -> Machine:
    domain, *others = dict.fromkeys(plan.pool.domains)
    if "." not in name and domain not in ("", "*") and not others:
        name = f"{name}.{domain}"
    if not in_domains(name, plan.pool.domains):
        raise Refused(
            f"{printable(name)} is not a full name in the pool's domains: {', '.join(plan.pool.domains)}."
        )
    if name in plan.inventory.machines and name not in plan.inventory.missing:
        raise Refused(f"{name} is in the pool already.")
    return Machine(name)
