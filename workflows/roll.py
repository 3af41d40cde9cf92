from poolkeeper.engine.planner import Planner
from poolkeeper.engine.workflow import Hosts, workflow
from poolkeeper.steps.commands import Ran
from poolkeeper.steps.daemons import Refreshed
from poolkeeper.steps.eviction import WAIT, Eviction
from poolkeeper.workflows import rolling
from poolkeeper.workflows.pace import Pace
from poolkeeper.workflows.reboot import reboot


@workflow("rolling")
def roll(
    plan: Planner,
    command: str,
    hosts: Hosts,
    *,
    pace: Pace = Pace(),
    eviction: Eviction = WAIT,
) -> None:
    """Run a command from the config on each host while it is empty, a few hosts at a time.

    command: The name of a command under [commands].
    """
    if command == "reboot":
        reboot.function(plan, hosts, pace=pace, eviction=eviction)
    else:
        rolling.roll(plan, hosts, pace, eviction, command, [Ran(command), Refreshed()])
