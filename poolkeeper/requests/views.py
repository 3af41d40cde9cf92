"""Runs, plans and events as every front door shows them. These shapes are the `--json` output."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import batched, groupby
from typing import Any

from msgspec import Struct

from poolkeeper.engine.model.lane import POOL, Lane
from poolkeeper.engine.model.plan import JobInTheWay, Plan, Stage
from poolkeeper.engine.model.records import Event
from poolkeeper.engine.model.run import Run
from poolkeeper.engine.step import load
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import Failure, Refused
from poolkeeper.pool.selection import folded, select
from poolkeeper.values import iso

RUNS_SIFTED_AT_ONCE = 200


class LaneView(Struct):
    name: str
    state: str
    stage: str
    step: str
    why: str
    remarks: list[str]


class RunView(Struct):
    id: int
    state: str
    pool: str
    workflow: str
    title: str
    by: str
    reason: str
    status: str
    approved_by: str | None
    created: str | None
    started: str | None
    ended: str | None
    expires: str | None
    plan_version: int
    window: str | None
    hosts: list[LaneView] = []


class StageView(Struct):
    title: str
    hosts: str
    steps: list[str]
    limit: str


class PlanView(Struct, kw_only=True):
    """`problems` are those that a dry run has found. They are among the notes too.

    The notes name a few of the jobs in the way, and `jobs` has them all.
    """

    hosts: list[str]
    stages: list[StageView]
    notes: list[str]
    problems: list[str] = []
    jobs: list[JobInTheWay] = []


class EventView(Struct):
    time: str | None
    kind: str
    text: str
    pool: str
    run: int | None
    hosts: list[str]
    step: str
    by: str


def step_title(stored: dict[str, Any]) -> str:
    try:
        return load(stored).describe()
    except Failure:
        return str(stored["step"])


def run_summary(run: Run) -> RunView:
    return RunView(
        id=run.id,
        state=run.state,
        pool=run.pool,
        workflow=run.request.workflow,
        title=run.title,
        by=run.request.by,
        reason=run.request.reason,
        status=run.status,
        approved_by=run.approved_by,
        created=iso(run.created),
        started=iso(run.started),
        ended=iso(run.ended),
        expires=iso(run.expires) if run.state == "awaiting-approval" else None,
        plan_version=run.plan_version,
        window=run.request.window,
    )


def has_all(run: Run, words: list[str]) -> bool:
    text = f"{run.title} {run.request.by} {run.request.reason} {run.state}".casefold()
    # The date is slow to write, so it is tried only for a word that begins with a digit.
    return all(
        word in text or (word[0].isdigit() and word in str(iso(run.created)).casefold()) for word in words
    )


def standing(ledger: Ledger, run: Run) -> dict[str, Lane]:
    """Each host's lane: that of the work, unless it has something left to undo or to do afterwards."""
    lanes = ledger.lanes_without_notes(run.id)
    for phase in ("undo", "after") if run.cancelled_by or run.phase != "work" or run.ended else ():
        for host, later in ledger.lanes_without_notes(run.id, phase).items():
            if later.state != "done" and host in lanes:
                later.remarks, lanes[host] = lanes[host].remarks + later.remarks, later
    return lanes


def lane_state(run: Run, lane: Lane) -> str:
    return "cancelled" if lane.open and run.state == "cancelled" else lane.state


def lane_why(run: Run, lane: Lane) -> str:
    return "" if lane_state(run, lane) in ("cancelled", "done") else lane.why


def run_detail(ledger: Ledger, run: Run) -> RunView:
    view = run_summary(run)
    view.hosts = lane_views(run, ledger.plan(run.id), standing(ledger, run))
    return view


def lane_views(run: Run, plan: Plan, lanes: dict[str, Lane]) -> list[LaneView]:
    titles = [[step_title(step) for step in stage.steps] for stage in plan.stages]

    def describe(lane: Lane) -> LaneView:
        if lane.state == "done":
            return LaneView(lane.host, "done", "", "", "", lane.remarks)
        stage, step = plan.stages[lane.stage].title, titles[lane.stage][lane.step]
        return LaneView(lane.host, lane_state(run, lane), stage, step, lane_why(run, lane), lane.remarks)

    return [describe(lanes[host]) for host in sorted(lanes)]


def lane_lines(lanes: Iterable[LaneView]) -> list[tuple[str, str, str]]:
    """Hosts, state and explanation, with the hosts that stand alike on one line."""
    alike = defaultdict(list)
    for lane in lanes:
        if lane.name != POOL or lane.state not in ("done", "pending", "cancelled"):
            alike[state_and_cause(lane)].append(lane.name)
    return [(folded(names), state, text) for (state, text), names in sorted(alike.items())]


def state_and_cause(lane: LaneView) -> tuple[str, str]:
    if lane.why:
        return (
            ("waiting", f"for {lane.why}")
            if lane.state in ("waiting", "pending", "active")
            else (lane.state, lane.why)
        )
    if lane.state in ("active", "done"):
        return lane.state, lane.step
    return lane.state, f"{'next' if lane.state == 'pending' else 'at'}: {lane.stage}"


def remark_lines(lanes: Iterable[LaneView]) -> list[str]:
    alike = defaultdict(list)
    for lane in lanes:
        for remark in lane.remarks:
            alike[remark].append(lane.name)
    return [f"{folded(names)}: {remark}" for remark, names in alike.items()]


def plan_view(plan: Plan) -> PlanView:
    stages = [stage_view(stage) for stage in plan.stages if stage.phase != "undo"]
    return PlanView(hosts=sorted(plan.hosts), stages=stages, notes=plan.notes)


def stage_view(stage: Stage) -> StageView:
    return StageView(
        stage.title, in_brief(stage.members), list(map(step_title, stage.steps)), limit_of(stage)
    )


@lru_cache(8)
def in_brief(members: frozenset[str]) -> str:
    """Most of a plan's stages have the same hosts."""
    return folded(sorted(members - {POOL}))


def limit_of(stage: Stage) -> str:
    if stage.rolling and len(stage.hosts) > 1:
        pool, request, *others = stage.rolling.limits
        terms = [f"{min(pool.size, request.size)} out at most"]
        terms += (f"{each.size} {'cores' if each.cores else f'of {each.name}'}" for each in others)
        return ", ".join(terms + ["one rack at a time"] * bool(stage.rolling.racks))
    return f"{stage.turns} at a time" if stage.turns else "one alone, then the rest" * stage.first_alone


def event_view(event: Event) -> EventView:
    return EventView(
        iso(event.time), event.kind, event.text, event.pool, event.run, event.hosts, event.step, event.by
    )


def runs_on(ledger: Ledger, typed: str, runs: Iterable[Run]) -> Iterator[Run]:
    """Those of the runs that have worked on any of these hosts, or are yet to."""
    names = {machine.name for machine in select([typed], ledger.machines(), ())}
    for some in batched(runs, RUNS_SIFTED_AT_ONCE, strict=False):
        planned = ledger.plans(run.id for run in some if not (run.started or run.ended))
        found = {number for number, plan in planned if not names.isdisjoint(plan.hosts)}
        found |= ledger.runs_with_lanes((run.id for run in some), names)
        yield from (run for run in some if run.id in found)


def history(ledger: Ledger, typed: str) -> Iterator[EventView]:
    """What changed on one host, newest first, with who asked for it."""
    machine, *others = select([typed], ledger.machines(), ())
    if others:
        raise Refused("history takes one host.")
    request_of = cache(lambda run: ledger.run(run).request)
    changes = (
        event
        for event in ledger.events(mentioning=f'"{machine.name}"')
        if event.pool == ledger.pool
        and machine.name in event.hosts
        and event.kind not in ("confirmed", "waiting")
    )
    for _, (event, *_) in groupby(changes, lambda event: (event.run, event.by, event.text)):
        view = event_view(event)
        view.hosts, view.by = [machine.name], event.by or (request_of(event.run).by if event.run else "")
        yield view
