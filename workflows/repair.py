from poolkeeper.engine.planner import Planner
from poolkeeper.engine.workflow import Hosts, workflow
from poolkeeper.errors import Refused
from poolkeeper.steps.checks import Healthy
from poolkeeper.steps.commands import Ran
from poolkeeper.steps.gate import Closed, Reopened


@workflow(asks_first=False)
def repair(plan: Planner, command: str, hosts: Hosts) -> None:
    """Hold sick hosts, run a command from the config while their jobs go on, and reopen the healthy.

    command: The name of a command under [commands].
    """
    if command in ("reboot", "install", "rollback", "power_off"):
        raise Refused(
            f"The {command} command would end running jobs. Use reboot, roll, rolling-upgrade or undo."
        )
    plan.require_command(command, hosts)
    plan.each("Repair", hosts, Closed(), Ran(command, when_empty=False), Healthy(), Reopened())
