from poolkeeper.engine.planner import Planner
from poolkeeper.engine.workflow import Hosts, workflow
from poolkeeper.steps.collector import Registered
from poolkeeper.steps.rescue import OwnPort, RescueUndone, Stranded, Unstranded


@workflow()
def rescue(plan: Planner, hosts: Hosts) -> None:
    """Bring back masters that START_DAEMONS = False has left with no port, and start their daemons."""
    plan.note("START_DAEMONS is taken out of the file that sets it, which other hosts may share.")
    # All are looked at first, since the first rescue may change a shared file.
    plan.each("Check that the masters are stranded", hosts, Stranded())
    plan.each("Rescue", hosts, OwnPort(), Unstranded())
    plan.each("Wait for the masters to register", hosts, Registered())
    plan.each("Remove the rescue's setting", hosts, RescueUndone(), phase="undo")
