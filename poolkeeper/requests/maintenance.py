"""Current and coming work that can delay or evict jobs: outages, other runs, and windows that carry one."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct

from poolkeeper import windows
from poolkeeper.engine.model.outage import Outage
from poolkeeper.engine.model.plan import Plan
from poolkeeper.engine.model.run import Run
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import Trouble
from poolkeeper.pool.machine import Machine
from poolkeeper.pool.selection import excepting, select
from poolkeeper.requests.outage_waits import vacates_jobs
from poolkeeper.requests.outages import announced_outages
from poolkeeper.sections import Config
from poolkeeper.values import Duration
lazy from poolkeeper.engine.workflow import WORKFLOWS
lazy from poolkeeper.requests import agenda, catalogue

WINDOWS_AHEAD = 7 * 86400

Evicts = Literal["none", "checkpointing", "all"]


class Maintenance(Struct):
    """`start` is None once it is under way, and `end` where that is not known.

    stops_pool: No job starts anywhere meanwhile.
    evicts: Which running jobs it may vacate. An outage stops the rest too, as the power goes.
    waits_for: How long it lets any job run on before it evicts it.
    """

    kind: Literal["outage", "run", "window", "shutdown"]
    run: int | None
    reason: str
    hosts: frozenset[str]
    start: float | None
    end: float | None
    stops_pool: bool
    evicts: Evicts
    outage: Outage | None = None
    waits_for: float = 0


def of_runs(config: Config, ledger: Ledger) -> list[Maintenance]:
    found = [
        Maintenance(
            "outage",
            run.id,
            run.request.reason,
            hosts,
            times.start,
            times.end,
            covers_pool(ledger.machines(), hosts),
            "all" if vacates_jobs(run) else "none",
            times,
        )
        for run, times, hosts in announced_outages(ledger)
    ]
    are_on = (
        run for run in ledger.unfinished_runs() if run.state != "awaiting-approval" and not run.cancelled_by
    )
    others = {run.id: run for run in are_on if run.takes_hosts and run.scope != "outage"}
    for number, plan in ledger.plans(others):
        found += filter(None, [of_run(config, ledger, others[number], plan)])
    return found


def of_run(config: Config, ledger: Ledger, run: Run, plan: Plan) -> Maintenance | None:
    """None for one that empties no host, such as a reconfig."""
    now = time.time()
    steps = (step for stage in plan.stages if stage.phase == "work" for step in stage.steps)
    if not (policies := [step["eviction"] for step in steps if "eviction" in step]):
        return None
    start = run.request.at or 0
    if run.request.window and not run.started:
        with suppress(Trouble):
            start = max(start, windows.require(config, run.request.window, ledger.pool).start)
    upcoming, evicts = start if start > now else None, evicted_under(policies)
    hosts = plan.hosts
    if run.started and run.scope == "rolling":
        hosts &= {name for name, lane in ledger.lanes_without_notes(run.id).items() if lane.open}
    waits = [
        Duration.parse(each.get("evict_after") or "0") * (each.get("jobs") != "evict") for each in policies
    ]
    return Maintenance(
        "run",
        run.id,
        run.request.reason,
        hosts,
        upcoming,
        None,
        run.scope == "pool",
        evicts,
        waits_for=min(waits),
    )


def evicted_under(policies: list[dict[str, Any]]) -> Evicts:
    """Each has the fields of `Eviction`."""
    if any(each.get("jobs") == "evict" or each.get("evict_after") is not None for each in policies):
        return "all"
    return "checkpointing" if any(each.get("jobs") == "checkpoint" for each in policies) else "none"


def covers_pool(machines: dict[str, Machine], hosts: frozenset[str]) -> bool:
    """Every execute host, or every central manager."""
    present = [each for each in machines.values() if not each.removed]
    execute = {each.name for each in present if "STARTD" in each.roles}
    central = {each.name for each in present if each.central}
    return any(names and names <= hosts for names in (execute, central))


def of_shutdown(ledger: Ledger) -> list[Maintenance]:
    off = ledger.shutdown()
    return [Maintenance("shutdown", off.run, "", frozenset(), None, None, True, "none")] if off else []


def of_windows(config: Config, ledger: Ledger) -> Iterator[Maintenance]:
    """The next opening of each, until it has made its run. A broken window is for `windows` to report."""
    now, taken = time.time(), {run.request.window for run in ledger.unfinished_runs()}
    for name, window in windows.of_pool(config, ledger.pool).items():
        if window.run is None or name in taken:
            continue
        with suppress(Trouble):
            openings = windows.schedule.between(name, window, now, now + WINDOWS_AHEAD)
            opening = next((each for each in openings if each.start > now), None)
            if opening and not is_frozen(config, ledger, opening):
                yield from of_opening(config, ledger, opening)


def is_frozen(config: Config, ledger: Ledger, opening: windows.Opening) -> bool:
    near = windows.openings(config, opening.start, opening.end, ledger.pool)
    return any(each.freeze and each.start <= opening.start and each.end >= opening.end for each in near)


def of_opening(config: Config, ledger: Ledger, opening: windows.Opening) -> Iterator[Maintenance]:
    """Judged by the run's options, since only a worker could plan it."""
    catalogue.load_workflows(config)
    request = agenda.request_of(opening.name, config.windows[opening.name])
    workflow, given = WORKFLOWS[request.workflow], request.arguments
    if not {"jobs", "evict_after"} <= workflow.options.keys():
        return
    policy = {name: given.get(name, workflow.options[name].default) for name in ("jobs", "evict_after")}
    machines = {name: each for name, each in ledger.machines().items() if not each.removed}
    typed = excepting(given.get("hosts") or ["all"], given.get("except", []))
    hosts = select(typed, machines, config.groups) if machines else []
    reason = "" if request.reason == f"window {opening.name}" else request.reason
    names, whole = frozenset(host.name for host in hosts), workflow.scope == "pool"
    yield Maintenance(
        "window", None, reason, names, opening.start, opening.end, whole, evicted_under([policy])
    )
