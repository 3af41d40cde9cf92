import re

from poolkeeper.engine.planner import Planner
from poolkeeper.engine.queues import JobFilter
from poolkeeper.engine.workflow import workflow
from poolkeeper.errors import Refused
from poolkeeper.workflows.remove_jobs import remove_jobs


@workflow("none")
def retry_glidein_nodes(plan: Planner) -> None:
    """Fail the DAG nodes that a glidein's end has left Idle, so that their RETRY fires."""
    ended = sorted(
        name for name in plan.pool.ended_glideins(plan.inventory) if re.fullmatch(r"[\w.@-]+", name)
    )
    if not ended:
        raise Refused("No glidein is known to have ended.")
    last_ran_there = f'stringListIMember(splitSlotName(LastRemoteHost)[1], "{",".join(ended)}")'
    nodes = JobFilter(state="idle", where=f"DAGManJobId =!= undefined && {last_ran_there}")
    remove_jobs.function(plan, [], only=nodes)
    plan.note("A node with no RETRY left fails, and its DAG with it.")
