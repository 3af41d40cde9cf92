from poolkeeper.engine.planner import Planner
from poolkeeper.engine.workflow import Hosts, workflow
from poolkeeper.steps.collector import Advertised, Registered
from poolkeeper.steps.daemons import HeldOffAhead, OffAhead, On, Restarted
from poolkeeper.steps.eviction import WAIT, Eviction
from poolkeeper.workflows.pace import Pace
from poolkeeper.workflows.rolling import roll


@workflow("rolling")
def restart(plan: Planner, hosts: Hosts, *, pace: Pace = Pace(), eviction: Eviction = WAIT) -> None:
    """Restart HTCondor on hosts a few at a time, without losing a job."""
    act = HeldOffAhead(), OffAhead(), Restarted(), On(), Registered(), Advertised()
    roll(plan, hosts, pace, eviction, None, act)
    plan.on_cancel("Turn the daemons on again", hosts, On())
