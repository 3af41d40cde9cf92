from poolkeeper.engine.planner import Planner
from poolkeeper.engine.workflow import Hosts, workflow
from poolkeeper.errors import Refused
from poolkeeper.pool.selection import folded
from poolkeeper.steps.submissions import QueueHeld


@workflow("holds", asks_first=False)
def drain_queue(plan: Planner, hosts: Hosts) -> None:
    """Make access points refuse new submissions. Queued jobs and running DAGs finish."""
    if not plan.request.reason.strip():
        raise Refused("drain-queue needs --reason, which is shown to whoever submits a job.")
    if others := [host.name for host in hosts if not host.access_point]:
        raise Refused(f"No schedd runs on {folded(others)}. To keep jobs off a host, use offline.")
    if remote := [host.name for host in hosts if plan.config.access(host.groups).gate != "ssh"]:
        raise Refused(f"drain-queue writes a file, so it needs ssh to {folded(remote)}.")
    plan.each("Refuse new submissions", hosts, QueueHeld())
