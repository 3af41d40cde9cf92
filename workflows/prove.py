from poolkeeper.engine.planner import Planner
from poolkeeper.engine.workflow import Hosts, workflow
from poolkeeper.errors import Refused
from poolkeeper.pool.selection import folded
from poolkeeper.steps.gate import Reopened
from poolkeeper.steps.proof import Proved, TestJobAdmitted, TestJobFits
from poolkeeper.workflows.proving import require_test_jobs


@workflow(asks_first=False, changes_hosts=False)
def prove(plan: Planner, hosts: Hosts) -> None:
    """Run a test job on each host, even one that is offline. No job is disturbed."""
    execute = [host for host in hosts if "STARTD" in host.roles]
    if others := [host.name for host in hosts if "STARTD" not in host.roles]:
        if not execute:
            raise Refused(f"No job can run on {folded(others)}, for want of a startd.")
        plan.note(f"Left out, for want of a startd: {folded(others)}.")
    require_test_jobs(plan, [host.name for host in execute])
    plan.each("Run a test job", execute, TestJobFits(), TestJobAdmitted(), Proved(required=True), Reopened())
