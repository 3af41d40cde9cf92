from poolkeeper.engine.planner import Planner
from poolkeeper.engine.workflow import Hosts, workflow
from poolkeeper.steps.commands import Rebooted
from poolkeeper.steps.eviction import WAIT, Eviction
from poolkeeper.workflows.pace import Pace
from poolkeeper.workflows.rolling import roll


@workflow("rolling")
def reboot(plan: Planner, hosts: Hosts, *, pace: Pace = Pace(), eviction: Eviction = WAIT) -> None:
    """Reboot hosts a few at a time, without disturbing a running job."""
    roll(plan, hosts, pace, eviction, "reboot", [Rebooted()])
