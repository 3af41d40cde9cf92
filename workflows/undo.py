import time

from poolkeeper.engine.model.lane import Lane
from poolkeeper.engine.model.plan import Plan
from poolkeeper.engine.model.run import Run
from poolkeeper.engine.planner import Planner
from poolkeeper.engine.step import Step, load
from poolkeeper.engine.workflow import workflow
from poolkeeper.errors import Refused
from poolkeeper.pool.machine import Machine
from poolkeeper.pool.selection import folded
from poolkeeper.steps.commands import Ran
from poolkeeper.steps.daemons import HeldOffUnlessSchedd, OffUnlessSchedd, Restarted
from poolkeeper.steps.eviction import WAIT, Eviction
from poolkeeper.steps.gate import Held, Released
from poolkeeper.steps.reconfig import Reconfigured
from poolkeeper.steps.undoing import HoldsRestored, NotUpgradedSince, OldBuild, RolledBack
from poolkeeper.values import Count, Share
from poolkeeper.workflows.offline import TAKE_HOLDS
from poolkeeper.workflows.pace import Pace
from poolkeeper.workflows.reconfig import least_at_stake_first, make_change
from poolkeeper.workflows.rolling import roll

COPIES_KEPT = 90 * 86400


@workflow()
def undo(plan: Planner, run: Count, *, max_out: Share | None = None, eviction: Eviction = WAIT) -> None:
    """Reverse a run's change of config, its install, or its holds.

    run: The run's number.
    max_out: How many hosts may be out for a rollback. By default, as in that run.
    """
    ledger = plan.pool.ledger
    old = ledger.run(run)
    require_over(plan, old)
    change, lanes = reversible_step(ledger.plan(run)), ledger.lanes(run)
    plan.written.undoes = run
    match change:
        case Reconfigured():
            undo_reconfig(plan, old, change, lanes)
        case Ran():
            undo_install(plan, old, lanes, max_out, eviction)
        case Held() | Released():
            undo_holds(plan, old, isinstance(change, Held), lanes)
        case _:
            raise Refused(f"Run {run}, {old.title}, has made no change of config, install or hold to undo.")


def reversible_step(plan: Plan) -> Step | None:
    for step in (load(step) for stage in plan.stages if stage.phase == "work" for step in stage.steps):
        match step:
            case Reconfigured(edit=edit) if edit:
                return step
            case Ran(command="install") | Held() | Released():
                return step
    return None


def require_undoable(plan: Planner) -> None:
    """For --undo-on-failure, which must not find out only once it is needed."""
    if not plan.request.arguments.get("undo_on_failure"):
        return
    if plan.written.undoes or (change := reversible_step(plan.written)) is None:
        raise Refused("--undo-on-failure needs a run that changes a config or installs, and is no undo.")
    if isinstance(change, Ran):
        require_rollback(plan, plan.select(sorted(plan.written.hosts)))


def require_rollback(plan: Planner, hosts: list[Machine]) -> None:
    if plan.pool.settings.install_once_on:
        raise Refused("Shared binaries cannot be rolled back host by host. Use upgrade, with the old build.")
    plan.require_command("rollback", hosts)


def require_over(plan: Planner, old: Run) -> None:
    if old.pool != plan.pool.name:
        raise Refused(f"Run {old.id} belongs to pool {old.pool}.")
    if old.request.workflow == undo.name:
        raise Refused(f"Run {old.id} is itself an undo. Request the change again.")
    if old.state not in ("succeeded", "failed", "cancelled"):
        raise Refused(f"Run {old.id} is {old.state.replace('-', ' ')}. Let it end, or cancel it first.")
    if old.id in undone(later_runs(plan, old)):
        raise Refused(f"Run {old.id} has been undone already.")


def later_runs(plan: Planner, old: Run) -> list[Run]:
    """Those that have worked on the pool since it began."""
    began = old.started or old.created
    runs = (run for run in plan.pool.ledger.runs() if run.pool == old.pool and run.id != old.id)
    return [run for run in runs if run.started and run.started > began]


def undone(runs: list[Run]) -> set[int]:
    undos = (run for run in runs if run.request.workflow == undo.name and run.state == "succeeded")
    return {int(run.request.arguments["run"]) for run in undos}


def not_undone(runs: list[Run]) -> list[Run]:
    reversed_since = undone(runs)
    return [run for run in runs if run.id not in reversed_since]


def changed_hosts(plan: Planner, old: Run, names: list[str]) -> list[Machine]:
    if not (names := sorted(plan.inventory.machines.keys() & names)):
        raise Refused(
            f"Run {old.id} has left no change on any host of the pool, so there is nothing to undo."
        )
    return plan.select_requested(names, None)


def was_installed_on(lane: Lane) -> bool:
    return bool(lane.notes.old_build) and lane.notes.installed != lane.notes.old_build


def require_no_later_change(plan: Planner, old: Run, change: Step | None, hosts: list[Machine]) -> None:
    """By the ledger. The run's own checks look at the hosts themselves, for changes made by hand."""
    ledger = plan.pool.ledger
    for run in (run for run in not_undone(later_runs(plan, old)) if run.takes_hosts):
        other = reversible_step(ledger.plan(run.id))
        if run.request.workflow == undo.name or type(other) is not type(change):
            continue
        if isinstance(other, Reconfigured) and isinstance(change, Reconfigured) and other.into != change.into:
            continue
        lanes = ledger.lanes(run.id, hosts=[host.name for host in hosts]).values()
        if again := [lane.host for lane in lanes if lane.was_reconfigured or was_installed_on(lane)]:
            raise Refused(
                f"Run {run.id} has changed {folded(again)} since, which would be lost. Undo it first."
            )


def undo_reconfig(plan: Planner, old: Run, change: Reconfigured, lanes: dict[str, Lane]) -> None:
    edited = [lane for lane in lanes.values() if lane.was_reconfigured]
    hosts = changed_hosts(plan, old, [lane.host for lane in edited])
    require_no_later_change(plan, old, change, hosts)
    if time.time() - (old.started or 0) > COPIES_KEPT:
        raise Refused(f"Hosts keep their old files for 90 days, and run {old.id} is older.")
    hosts = least_at_stake_first(plan, hosts)
    if change.into:  # Where hosts share the file, only the first to be changed has its old text.
        first = min(edited, key=lambda lane: lane.notes.reread.sent_at if lane.notes.reread else 0).host
        hosts.sort(key=lambda host: host.name != first)
    may_evict = plan.request.arguments.get("jobs") == "evict"
    copies = edited[0].notes.copies or str(old.id)
    make_change(plan, hosts, Reconfigured(change.edit, change.into, may_evict, undoes=copies))


def undo_install(
    plan: Planner, old: Run, lanes: dict[str, Lane], max_out: Share | None, eviction: Eviction
) -> None:
    hosts = changed_hosts(plan, old, [lane.host for lane in lanes.values() if was_installed_on(lane)])
    require_no_later_change(plan, old, Ran("install"), hosts)
    require_rollback(plan, hosts)
    given = old.request.arguments
    pace = Pace(
        max_out=max_out or Share(given.get("max_out", Pace().max_out)),
        max_out_cores=given.get("max_out_cores") and Share(given["max_out_cores"]),
        one_at_a_time=given.get("one_at_a_time"),
    )
    rollback = NotUpgradedSince(old.id), RolledBack("rollback", run=old.id), OldBuild(old.id)
    restart = HeldOffUnlessSchedd(), OffUnlessSchedd(), Restarted()
    plan.scope = "rolling"
    roll(plan, hosts, pace, eviction, "rollback", [*rollback, *restart], [NotUpgradedSince(old.id)])


def undo_holds(plan: Planner, old: Run, was_offline: bool, lanes: dict[str, Lane]) -> None:
    """A run's hold does not come back, nor one whose --until has passed."""
    now, by, desired = time.time(), old.request.by, plan.pool.ledger.desired(lanes)
    back = {
        name: [hold for hold in lane.notes.old_holds if hold.run is None and (hold.until or now) >= now]
        for name, lane in lanes.items()
    }
    present = {(name, hold.key) for name, each in desired.items() for hold in each.holds}
    if was_offline:
        own = {name for name, each in desired.items() for hold in each.holds if hold.owner == by}
        names = [name for name in lanes if name in own]
        later = not_undone(later_runs(plan, old))
        again = (run for run in later if run.request.workflow in TAKE_HOLDS and run.request.by == by)
        held = {name for run in again for name in plan.pool.ledger.lanes(run.id)}
        newer = [name for name in names if name in held]
    else:
        names = [name for name in lanes if back[name]]
        newer = [name for name in names if any((name, hold.key) in present for hold in back[name])]
    if newer:
        raise Refused(f"{folded(newer)} has been taken offline again since, and that hold would be lost.")
    hosts = changed_hosts(plan, old, names)
    plan.scope = "holds"
    restored = HoldsRestored(by if was_offline else None, {name: back[name] for name in names if back[name]})
    plan.each("Put the holds back as they were", hosts, restored)
