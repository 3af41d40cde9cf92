from poolkeeper.engine.planner import Planner
from poolkeeper.engine.workflow import Hosts, workflow
from poolkeeper.steps.commands import Ran
from poolkeeper.steps.daemons import HeldOffUnlessSchedd, OffUnlessSchedd, Restarted
from poolkeeper.steps.eviction import WAIT, Eviction
from poolkeeper.workflows.installing import Target
from poolkeeper.workflows.pace import Pace
from poolkeeper.workflows.rolling import roll


@workflow("rolling")
def rolling_upgrade(
    plan: Planner, hosts: Hosts, *, target: Target = Target(), pace: Pace = Pace(), eviction: Eviction = WAIT
) -> None:
    """Upgrade HTCondor a few hosts at a time, while the pool goes on working."""
    # Daemons stay on until the install has worked, since jobs outlive their schedd only for their lease.
    install = Ran("install"), target.reached(hosts)
    restart = HeldOffUnlessSchedd(), OffUnlessSchedd(), Restarted()
    roll(plan, hosts, pace, eviction, "install", [*install, *restart], target.checks(hosts))
