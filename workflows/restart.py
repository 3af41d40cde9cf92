from poolkeeper.engine.planner import Planner
from poolkeeper.engine.workflow import Hosts, workflow
from poolkeeper.steps.daemons import HeldOffUnlessSchedd, OffUnlessSchedd, Restarted
from poolkeeper.steps.eviction import WAIT, Eviction
from poolkeeper.workflows.pace import Pace
from poolkeeper.workflows.rolling import roll


@workflow("rolling")
def restart(plan: Planner, hosts: Hosts, *, pace: Pace = Pace(), eviction: Eviction = WAIT) -> None:
    """Restart HTCondor on hosts a few at a time, without losing a job."""
    roll(plan, hosts, pace, eviction, None, [HeldOffUnlessSchedd(), OffUnlessSchedd(), Restarted()])
