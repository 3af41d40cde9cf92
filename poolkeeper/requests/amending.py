"""Changes the terms of an open run. Its stages and steps stay as they are, so every lane keeps its place."""

import time
from typing import Any

from msgspec.structs import replace

from poolkeeper.engine.model.outage import Outage
from poolkeeper.engine.model.plan import Plan, Rolling
from poolkeeper.engine.model.run import Order, Run
from poolkeeper.engine.workflow import Workflow
from poolkeeper.errors import Refused, suggestion
from poolkeeper.requests.planning import workflow_named
from poolkeeper.steps.eviction import Eviction
from poolkeeper.values import Duration, Share, Time, as_typed, convert
from poolkeeper.workflows.outage import require_in_order
from poolkeeper.workflows.pace import THE_POOL, THE_REQUEST, longest_wait, require_room, set_deadline

OPTIONS = {
    "max_out": ("N|P%", "How many hosts may be out. Those that are out already stay so."),
    "by": ("TIME", "Be done by this time."),
    "evict_after": ("DURATION", "Evict whatever still runs this long from now, or after its host closes."),
    "from": ("TIME", "When an outage's power goes."),
    "until": ("TIME", "When it is back."),
}
"""What can be amended, with how each is typed and what it means."""


def amend(run: Run, plan: Plan, arguments: dict[str, Any]) -> str:
    """Edits both. Returns the change in words."""
    workflow = workflow_named(run.request.workflow)
    require_amendable(run, workflow, arguments)
    values = workflow.validate(run.request.arguments | arguments)
    if "max_out" in arguments:
        set_max_out(plan, values["max_out"])
    if "by" in arguments:
        if values["by"] <= time.time():
            raise Refused(f"--by {values['by']} has passed.")
        set_deadline(plan, values["by"])
    if plan.outage:
        plan.outage = moved(plan.outage, values["from"], values["until"])
    if "evict_after" in arguments:
        set_evict_after(plan, values["evict_after"])
        run.evict_after_set = time.time()
    typed = {name: as_typed(values[name]) for name in arguments}
    run.request.arguments |= typed
    run.plan_version += 1
    if run.started:
        run.orders.append(Order("amend"))
        run.state = "running" if run.state == "failed" else run.state
    return "amended to " + " ".join(f"{workflow.options[name].flag} {text}" for name, text in typed.items())


def require_amendable(run: Run, workflow: Workflow, arguments: dict[str, Any]) -> None:
    if run.ended or run.cancelled_by or run.phase != "work":
        raise Refused(f"Run {run.id} has ended or is ending, so there is nothing to amend.")
    if not arguments:
        raise Refused("amend needs --max-out, --by, --evict-after, --from or --until.")
    for name in arguments:
        if name not in OPTIONS:
            raise Refused(f"{name} cannot be amended.{suggestion(name, OPTIONS)}")
        is_for_outages = name in ("from", "until") and run.scope != "outage"
        if name not in workflow.options or arguments[name] is None or is_for_outages:
            raise Refused(
                f"Run {run.id} cannot take that: {workflow.name} has no --{name.replace('_', '-')} to amend."
            )


def moved(outage: Outage, start: float, end: float) -> Outage:
    """The request has its times to the second."""
    now = time.time()
    if abs(start - outage.start) >= 1:
        if now >= outage.vacate_at:
            raise Refused("The hosts are being shut down already. Cancel the outage, and announce it again.")
        require_in_order(start, end)
        outage = replace(outage, start=float(start), margin=min(outage.margin, (start - now) / 2))
    if end <= outage.start:
        raise Refused(f"--until must be later than {Time(outage.start)}.")
    return replace(outage, end=float(end))


def rolling_stages(plan: Plan) -> list[Rolling]:
    return [stage.rolling for stage in plan.stages if stage.rolling]


def set_max_out(plan: Plan, max_out: Share) -> None:
    require_room(max_out)
    for rolling in rolling_stages(plan):
        rolling.limits = [
            replace(limit, size=max(1, max_out.of(limit.total)))
            if limit.name in (THE_POOL, THE_REQUEST)
            else limit
            for limit in rolling.limits
        ]


def set_evict_after(plan: Plan, evict_after: Duration) -> None:
    for stage in plan.stages:
        for step in stage.steps:
            if "eviction" in step:
                eviction = replace(convert(step["eviction"], Eviction), evict_after=evict_after)
                step["eviction"] = as_typed(eviction)
                if stage.rolling:
                    stage.rolling.longest_wait = longest_wait(eviction)
