"""From a request to its whole plan: the workflow's stages, the site's hooks, and the release on cancel."""

import re
import time

from msgspec.structs import replace

import poolkeeper.workflows  # noqa: F401
from poolkeeper.desk.questions import question
from poolkeeper.engine.plan import Plan, Stage
from poolkeeper.engine.planner import Planner
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.records import POOL, Request
from poolkeeper.engine.step import dump, kind_of
from poolkeeper.engine.workflow import WORKFLOWS, Workflow
from poolkeeper.errors import Refused, suggestion
from poolkeeper.hosts.selection import words
from poolkeeper.sections import Config, Hook
from poolkeeper.steps.gate import Closed, Reopened
from poolkeeper.steps.hooks import Expired, Hooked, HookedBack, HookedOut

EXPIRY = "--until"
"""The `via` of the `online` that a hold's end asks for."""

MANY_HOSTS = re.compile(r"@|all(?![\w.\[-])", re.IGNORECASE)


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
    if request.via == EXPIRY:
        planner.add("Release", request.arguments["hosts"], [Expired()])
    else:
        workflow.write(planner)
        require_known_hosts(planner)
    plan = planner.written
    hosts = list(dict.fromkeys(host for stage in plan.stages for host in stage.hosts if host != POOL))
    if workflow.scope != "none":
        planner.add("Release the run's holds", hosts, [Reopened()], phase="undo")
    add_hooks(planner, hosts)
    plan.made = time.time()
    return plan


def require_known_hosts(planner: Planner) -> None:
    """Part of a pool must not pass for all of it. Turning on what is known does no harm, though."""
    arguments = planner.request.arguments
    typed = list(words(arguments.get("hosts") or arguments.get("jobs") or []))
    by_name = typed and not arguments.get("constraint") and not any(map(MANY_HOSTS.match, typed))
    if by_name or planner.written.takes_over or not planner.pool.ledger.is_partial():
        return
    if doubt := planner.inventory.doubt:
        raise Refused(f"{doubt} Until then, only hosts that are named can be worked on.")


def hooks_of(config: Config, workflow: str) -> dict[str, Hook]:
    hooks = config.hooks.items()
    return {name: hook for name, hook in hooks if hook.workflows is None or workflow in hook.workflows}


def add_hooks(planner: Planner, hosts: list[str]) -> None:
    stages = planner.written.stages
    for name, hook in planner.config.hooks.items():
        for unknown in set(hook.workflows or ()) - WORKFLOWS.keys():
            planner.note(
                f"Hook {name} is for {unknown}, which is no workflow.{suggestion(unknown, WORKFLOWS)}"
            )
    hooks = hooks_of(planner.config, planner.request.workflow)
    on_hosts = [name for name, hook in hooks.items() if hook.on == "hosts"]
    rest, stages[planner.checks :] = stages[planner.checks :], []
    in_turn = taken_in_turn(rest) if on_hosts else set()
    at_once = [host for host in hosts if host not in in_turn]
    for name in hooks:
        # With no checks to leave a dead host out, its hook would keep it from being held or forgotten.
        before = Hooked(name, "before", if_reachable=not planner.checks)
        # Nobody waits on a hold that ends by itself, to retry a run that has stopped.
        vital = name not in on_hosts and planner.request.via != EXPIRY
        planner.add(f"Hook {name}, before", at_once if name in on_hosts else [POOL], [before], vital=vital)
    stages += (with_hooks(stage, on_hosts) if stage.rolling and in_turn else stage for stage in rest)
    for name in reversed(hooks):
        # It passes over the hosts that have had it in their turn.
        lanes = hosts if name in on_hosts else [POOL]
        planner.add(f"Hook {name}, after", lanes, [Hooked(name, "after")], phase="after")


def taken_in_turn(stages: list[Stage]) -> set[str]:
    """The hosts of the rolling stages. None, if some other stage disrupts one of them too."""
    rolled = {host for stage in stages if stage.rolling for host in stage.hosts}
    others = (stage for stage in stages if not stage.rolling and stage.phase == "work")
    return set() if any(s.acts_from is not None and rolled & s.members for s in others) else rolled


def with_hooks(stage: Stage, hooks: list[str]) -> Stage:
    """The rolling stage, with the hooks around each host's own time out."""
    rolling = stage.rolling
    assert rolling
    at = rolling.clearance  # Under --by every host is closed from the start, so its time out begins here.
    if rolling.by is None:
        at = next((i for i, step in enumerate(stage.steps[:at]) if issubclass(kind_of(step), Closed)), at)
    before = [dump(HookedOut(name, "before")) for name in hooks]
    after = [dump(HookedBack(name, "after")) for name in reversed(hooks)]
    acts_from = stage.acts_from
    if acts_from is not None and acts_from >= at:
        acts_from += len(hooks)
    if rolling.clearance > at:
        rolling = replace(rolling, clearance=rolling.clearance + len(hooks))
    steps = [*stage.steps[:at], *before, *stage.steps[at:], *after]
    return replace(stage, steps=steps, acts_from=acts_from, rolling=rolling)
