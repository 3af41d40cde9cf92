"""From a request to its whole plan: the workflow's stages, the site's hooks, and the release on cancel."""

import re
import time

from msgspec.structs import replace

from poolkeeper.engine.model.lane import POOL
from poolkeeper.engine.model.plan import JobInTheWay, Plan, Stage
from poolkeeper.engine.model.run import Request
from poolkeeper.engine.planner import Planner
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.step import load
from poolkeeper.engine.workflow import WORKFLOWS, Workflow
from poolkeeper.errors import Refused, suggestion
from poolkeeper.pool.selection import words
from poolkeeper.requests.hooks import EXPIRY, add_hooks
from poolkeeper.requests.questions import question
from poolkeeper.rules.rule import VIA as RULE
from poolkeeper.rules.rule import rule_of
from poolkeeper.steps.emptying import Empty, QueueQuiet
from poolkeeper.steps.gate import Closed, Reopened
from poolkeeper.steps.hooks import Expired
from poolkeeper.steps.proof import TestJobWithdrawn
from poolkeeper.steps.rules import ReleasedByRule, StillNeeded
from poolkeeper.workflows.offline import online
from poolkeeper.workflows.proving import add_proof
from poolkeeper.workflows.undo import require_undoable
lazy from poolkeeper import windows

MANY_HOSTS = re.compile(r"@|all(?![\w.\[-])", re.IGNORECASE)


def workflow_named(name: str) -> Workflow:
    if name not in WORKFLOWS:
        raise Refused(f"There is no workflow named {name}.{suggestion(name, WORKFLOWS)}")
    return WORKFLOWS[name]


@question
def write_plan(pool: Pool, request: Request, confirmed_hosts: frozenset[str] | None = None) -> Plan:
    return plan_and_jobs(pool, request, confirmed_hosts)[0]


@question
def plan_and_jobs(
    pool: Pool, request: Request, confirmed_hosts: frozenset[str] | None = None
) -> tuple[Plan, list[JobInTheWay]]:
    workflow = workflow_named(request.workflow)
    planner = Planner(pool, request, workflow.scope, confirmed_hosts)
    if request.window is not None:
        windows.require(pool.config, request.window, pool.name)
    if request.via == EXPIRY:
        planner.add("Release", request.arguments["hosts"], [Expired()])
    elif request.via == RULE and workflow is online:
        planner.add("Release", request.arguments["hosts"], [ReleasedByRule()])
    else:
        workflow.write(planner)
        require_known_hosts(planner)
        protect_queues(planner)
        if workflow.changes_hosts:
            add_proof(planner)
            require_undoable(planner)
            ask_the_rule_again(planner)
    plan = planner.written
    plan.scope = planner.scope
    hosts = list(dict.fromkeys(host for stage in plan.stages for host in stage.hosts if host != POOL))
    if plan.scope not in ("holds", "none"):
        planner.add("Release the run's holds", hosts, [TestJobWithdrawn(), Reopened()], phase="undo")
    add_hooks(planner, hosts)
    plan.made = time.time()
    return plan, planner.jobs_in_the_way


def require_known_hosts(planner: Planner) -> None:
    """Part of a pool must not pass for all of it. Turning on what is known does no harm, though."""
    arguments = planner.request.arguments
    typed = list(words(arguments.get("hosts") or arguments.get("jobs") or []))
    by_name = typed and not arguments.get("constraint") and not any(map(MANY_HOSTS.match, typed))
    if by_name or planner.written.turns_pool == "on" or not planner.pool.ledger.is_partial():
        return
    if doubt := planner.inventory.doubt:
        raise Refused(f"{doubt} Until then, only hosts that are named can be worked on.")


def protect_queues(planner: Planner) -> None:
    """`Empty` looks only at slots. Add the wait for an access point's queue, so that none can forget it."""
    stages, eviction = planner.written.stages, None
    for index, stage in enumerate(stages):
        steps = list(map(load, stage.steps)) if stage.phase == "work" and not stage.rolling else []
        for position, step in enumerate(steps):
            if isinstance(step, QueueQuiet):
                return
            if isinstance(step, Empty):
                eviction = step.eviction
            elif eviction and step.needs() == "empty" and has_access_point(planner, stage):
                steps[position:position] = (
                    QueueQuiet(eviction),
                    Closed(stops_queue=True),
                    QueueQuiet(eviction),
                )
                stages[index] = planner.with_steps(stage, steps)
                break


def ask_the_rule_again(planner: Planner) -> None:
    """A remedy may wait for days, so its condition is looked at again just before each host is changed."""
    request, stages = planner.request, planner.written.stages
    if request.via != RULE or not (rule := rule_of(request.by)):
        return
    for index, stage in enumerate(stages):
        if stage.phase == "work" and (at := stage.reserves_from) is not None:
            steps = list(map(load, stage.steps))
            steps.insert(at, StillNeeded(rule))
            if (rolling := stage.rolling) and at < rolling.drained_at:
                rolling = replace(rolling, drained_at=rolling.drained_at + 1)
            stages[index] = planner.with_steps(replace(stage, rolling=rolling), steps)


def has_access_point(planner: Planner, stage: Stage) -> bool:
    return any(
        host.access_point and name in stage.members for name, host in planner.inventory.machines.items()
    )
