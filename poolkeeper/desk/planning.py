"""From a request to its whole plan: the workflow's stages, the site's hooks, and the release on cancel."""

import time

import poolkeeper.workflows  # noqa: F401
from poolkeeper.desk.questions import question
from poolkeeper.engine.plan import Plan
from poolkeeper.engine.planner import Planner
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.records import POOL, Request
from poolkeeper.engine.workflow import WORKFLOWS, Workflow
from poolkeeper.errors import Refused, suggestion
from poolkeeper.steps.gate import Reopened
from poolkeeper.steps.hooks import Hooked


def workflow_named(name: str) -> Workflow:
    if name not in WORKFLOWS:
        raise Refused(f"There is no workflow named {name}.{suggestion(name, WORKFLOWS)}")
    return WORKFLOWS[name]


@question
def write_plan(pool: Pool, request: Request) -> Plan:
    workflow, planner = workflow_named(request.workflow), Planner(pool, request)
    if request.window is not None:
        from poolkeeper import windows

        windows.require(pool.config, request.window, pool.name)
    workflow.write(planner)
    plan = planner.written
    hosts = list(dict.fromkeys(host for stage in plan.stages for host in stage.hosts if host != POOL))
    if workflow.scope != "none":
        planner.add("Release the run's holds", hosts, [Reopened()], phase="undo")
    add_hooks(planner, hosts)
    plan.made = time.time()
    return plan


def add_hooks(planner: Planner, hosts: list[str]) -> None:
    stages = planner.written.stages
    for name, hook in planner.config.hooks.items():
        for unknown in set(hook.workflows or ()) - WORKFLOWS.keys():
            planner.note(
                f"Hook {name} is for {unknown}, which is no workflow.{suggestion(unknown, WORKFLOWS)}"
            )
    rest, stages[planner.checks :] = stages[planner.checks :], []
    hooks = {
        name: (hosts if hook.on == "hosts" else [POOL])
        for name, hook in planner.config.hooks.items()
        if hook.workflows is None or planner.request.workflow in hook.workflows
    }
    for name, lanes in hooks.items():
        # With no checks to leave a dead host out, its hook would keep it from being held or forgotten.
        before = Hooked(name, "before", if_reachable=not planner.checks)
        planner.add(f"Hook {name}, before", lanes, [before], vital=lanes == [POOL])
    stages += rest
    for name, lanes in reversed(hooks.items()):
        planner.add(f"Hook {name}, after", lanes, [Hooked(name, "after")], phase="after")
