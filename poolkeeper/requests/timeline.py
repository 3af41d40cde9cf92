"""A run at a glance: its steps, how far its hosts have come, and what has happened."""

from collections import Counter, defaultdict
from itertools import islice
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from poolkeeper.engine.model.lane import POOL, Lane
from poolkeeper.engine.model.plan import JobInTheWay, Plan
from poolkeeper.engine.model.run import Run
from poolkeeper.engine.store.ledger import Ledger, mention
from poolkeeper.errors import Refused, Trouble
from poolkeeper.pool.selection import folded
from poolkeeper.requests import amending, views
from poolkeeper.requests.handlers import RequestHandlers
from poolkeeper.requests.planning import plan_and_jobs, workflow_named
from poolkeeper.values import iso
from poolkeeper.workflows.undo import reversible_step

MOST_SHOWN_SINGLY = 30
MOST_ROWS = 200
MOST_EVENTS = 100
EVENTS_SEARCHED = 20_000
URGENCY = ["failed", "absent", "active", "waiting", "pending", "skipped", "cancelled", "done"]


class AlikeHosts(Struct):
    """Hosts that stand alike. `stages` are those that they take part in, and `stage` the one they are at."""

    hosts: str
    count: int
    state: str
    stages: list[int]
    stage: int
    step: int
    why: str
    since: str | None


class Timeline(Struct):
    """`stages` include those that undo the run. `left_out` counts the hosts for which there was no row.

    `amendable` names the arguments that `amend` would take. `jobs` are given while it awaits approval.
    """

    run: views.RunView
    arguments: dict[str, Any]
    hosts: str
    amendable: list[str]
    can_be_undone: bool
    stages: list[views.StageView]
    notes: list[str]
    jobs: list[JobInTheWay]
    rows: list[AlikeHosts]
    tally: dict[str, int]
    left_out: int
    events: list[views.EventView]


def of(site: RequestHandlers, run: Run) -> Timeline:
    ledger = site.ledger
    plan = ledger.plan(run.id)
    lanes = views.standing(ledger, run) if run.started else {name: Lane(name) for name in plan.lanes("work")}
    stages = [stage for stage in plan.stages if stage.phase != "undo" or run.cancelled_by]
    places = {id(stage): index for index, stage in enumerate(stages)}
    alike, stages_of = defaultdict(list), defaultdict(list)
    for index, each in enumerate(stages):
        for name in each.members:
            stages_of[name].append(index)
    for name, lane in sorted(lanes.items()):
        own = tuple(stages_of[name])
        apart = name * (len(lanes) <= MOST_SHOWN_SINGLY or name == POOL)
        stage = places.get(id(plan.stages[lane.stage]), 0)
        alike[views.lane_state(run, lane), own, stage, lane.step, views.lane_why(run, lane), apart].append(
            lane
        )

    groups = list(alike.items())
    if len(lanes) > MOST_SHOWN_SINGLY:
        groups.sort(key=lambda group: URGENCY.index(group[0][0]))
    rows = [
        AlikeHosts(
            folded(lane.host for lane in group),
            len(group),
            state,
            list(own),
            stage,
            step,
            why,
            iso(min((lane.since for lane in group if lane.since), default=None)),
        )
        for (state, own, stage, step, why, _), group in groups[:MOST_ROWS]
    ]
    remarked = {name: lane for name, lane in lanes.items() if lane.remarks}
    notes, jobs = costs(site, run, plan)
    return Timeline(
        views.run_summary(run),
        run.request.arguments,
        views.in_brief(plan.hosts),
        [name for name in amending.OPTIONS if is_amendable(run, name)],
        can_be_undone(run, plan),
        list(map(views.stage_view, stages)),
        notes + views.remark_lines(views.lane_views(run, plan, remarked))[:MOST_ROWS],
        jobs,
        rows,
        Counter(views.lane_state(run, lane) for lane in lanes.values() if lane.host != POOL),
        len(lanes) - sum(row.count for row in rows),
        latest_events(ledger, run),
    )


def is_amendable(run: Run, option: str) -> bool:
    try:
        amending.require_amendable(run, workflow_named(run.request.workflow), {option: ""})
    except Refused:
        return False
    return True


def can_be_undone(run: Run, plan: Plan) -> bool:
    """Whether it is of a kind that `undo` takes. The preview says what is left to undo."""
    try:
        return bool(run.started and run.settled and not plan.undoes and reversible_step(plan))
    except Trouble:
        return False  # One of its steps was the site's own, and is gone.


def costs(site: RequestHandlers, run: Run, plan: Plan) -> tuple[list[str], list[JobInTheWay]]:
    """Whoever approves a request must judge it by the jobs that run now."""
    stored = [f"When it was planned: {note}" for note in plan.notes]
    if run.state != "awaiting-approval":
        return stored, []
    try:
        fresh, jobs = site.handler(run.pool).ask(plan_and_jobs, run.request, plan.confirmed_hosts)
    except Trouble as trouble:
        return [f"It cannot be planned now: {trouble}", *stored], []
    return fresh.notes, jobs


def latest_events(ledger: Ledger, run: Run) -> list[views.EventView]:
    """Newest first, each with its hosts folded into one word."""
    recent = islice(ledger.events(mention("run", run.id), run.created, run.ended), EVENTS_SEARCHED)
    own = (event for event in recent if event.run == run.id and event.kind != "confirmed")
    return [
        views.event_view(replace(event, hosts=[folded(event.hosts)] if event.hosts else []))
        for event in islice(own, MOST_EVENTS)
    ]
