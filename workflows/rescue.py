from poolkeeper.engine.planner import Planner
from poolkeeper.engine.workflow import Hosts, workflow
from poolkeeper.steps.collector import Registered
from poolkeeper.steps.rescue import OwnPort, RescueUndone, Stranded, Unstranded


@workflow(changes_hosts=False)
def rescue(plan: Planner, hosts: Hosts) -> None:
    """Bring back masters that START_DAEMONS = False has left with no port, and start their daemons."""
    plan.note("START_DAEMONS is taken out of the file that sets it, which other hosts may share.")
    # All are reached first, since the first rescue may change a shared file.
    plan.each("Give the stranded masters a port", hosts, Stranded(), OwnPort())
    plan.each("Restart them, with their daemons", hosts, OwnPort(), Unstranded())
    plan.each("Wait for the masters to register", hosts, Registered())
    plan.each("Remove the rescue's setting", hosts, RescueUndone(), phase="undo")
