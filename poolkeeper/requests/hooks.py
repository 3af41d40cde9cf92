"""Adds the site's hooks to a plan."""

from msgspec.structs import replace

from poolkeeper.engine.model.lane import POOL
from poolkeeper.engine.model.plan import Stage
from poolkeeper.engine.planner import Planner
from poolkeeper.engine.step import load
from poolkeeper.engine.workflow import WORKFLOWS
from poolkeeper.errors import suggestion
from poolkeeper.sections import Config, Hook
from poolkeeper.steps.gate import Closed
from poolkeeper.steps.hooks import HookAfterTimeOut, HookBeforeTimeOut, HookRan

EXPIRY = "--until"
"""The `via` of the `online` that a hold's end asks for."""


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
        before = HookRan(name, "before", if_reachable=not planner.checks)
        # Nobody waits on a hold that ends by itself, to retry a run that has stopped.
        vital = name not in on_hosts and planner.request.via != EXPIRY
        planner.add(f"Hook {name}, before", at_once if name in on_hosts else [POOL], [before], vital=vital)
    stages += (with_hooks(planner, stage, on_hosts) if stage.rolling and in_turn else stage for stage in rest)
    for name in reversed(hooks):
        # It passes over the hosts that have had it in their turn.
        lanes = hosts if name in on_hosts else [POOL]
        planner.add(f"Hook {name}, after", lanes, [HookRan(name, "after")], phase="after")


def taken_in_turn(stages: list[Stage]) -> set[str]:
    """The hosts of the rolling stages. None, if some other stage disrupts one of them too."""
    rolled = {host for stage in stages if stage.rolling for host in stage.hosts}
    others = (stage for stage in stages if not stage.rolling and stage.phase == "work")
    return set() if any(s.acts_from is not None and rolled & s.members for s in others) else rolled


def with_hooks(planner: Planner, stage: Stage, hooks: list[str]) -> Stage:
    """The rolling stage, with the hooks around each host's own time out."""
    rolling = stage.rolling
    assert rolling
    steps = list(map(load, stage.steps))
    at = rolling.drained_at  # Under --by every host is closed from the start, so its time out begins here.
    if rolling.by is None:
        at = next((index for index, step in enumerate(steps[:at]) if isinstance(step, Closed)), at)
    steps[at:at] = (HookBeforeTimeOut(name, "before") for name in hooks)
    steps += (HookAfterTimeOut(name, "after") for name in reversed(hooks))
    if rolling.drained_at > at:
        rolling = replace(rolling, drained_at=rolling.drained_at + len(hooks))
    return planner.with_steps(replace(stage, rolling=rolling), steps)
