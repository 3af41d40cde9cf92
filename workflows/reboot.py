from poolkeeper.engine.planner import Planner
from poolkeeper.engine.workflow import Hosts, workflow
from poolkeeper.errors import Refused
from poolkeeper.hosts.machine import Machine
from poolkeeper.steps.checks import LeftOut
from poolkeeper.steps.collector import Advertised, Registered, Rejoined
from poolkeeper.steps.commands import Rebooted
from poolkeeper.steps.daemons import On
from poolkeeper.steps.eviction import WAIT, Eviction
from poolkeeper.steps.gate import Gated
from poolkeeper.workflows.pace import Pace
from poolkeeper.workflows.rolling import roll

NO_WAY_BACK = (
    "it runs poolkeeper's worker, and nothing would start that again. Run the worker as a service, "
    "with redis_url and worker_starts_at_boot = true in the config"
)


@workflow("rolling")
def reboot(plan: Planner, hosts: Hosts, *, pace: Pace = Pace(), eviction: Eviction = WAIT) -> None:
    """Reboot hosts a few at a time, without disturbing a running job."""
    refused = [host for host in hosts if would_strand_the_run(plan, host)]
    if refused == hosts:
        raise Refused(f"{hosts[0].name} cannot be rebooted: {NO_WAY_BACK}.")
    plan.each("Leave out the worker's own host", refused, LeftOut(NO_WAY_BACK))
    hosts = [host for host in hosts if host not in refused]
    reopen = Rejoined(), Registered(), Advertised()
    roll(plan, hosts, pace, eviction, "reboot", [Rebooted(), On(), Gated()], reopen=reopen)


def would_strand_the_run(plan: Planner, host: Machine) -> bool:
    workers = plan.workers
    return bool(workers) and all(
        host.may_be(worker.machine) and not worker.starts_at_boot for worker in workers
    )
