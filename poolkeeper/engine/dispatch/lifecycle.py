"""How a run that has started stops, is taken up again, is undone, and ends."""

import time

from poolkeeper.engine.dispatch.open_run import OpenRun
from poolkeeper.engine.model.desired_state import DesiredState
from poolkeeper.engine.model.lane import POOL, Lane
from poolkeeper.engine.model.records import PoolShutdown
from poolkeeper.engine.schedule.moves import only_draining
from poolkeeper.pool.selection import folded
from poolkeeper.values import counted

TRY_AGAIN = "To try again: poolkeeper retry {}."


def begin(progress: OpenRun) -> None:
    progress.run.started = time.time()
    progress.enter("work", map(Lane, progress.plan.lanes("work")))
    progress.become("running", "started")


def is_phase_over(progress: OpenRun) -> bool:
    run = progress.run
    is_winding_down = run.phase == "work" and (run.cancelled_by or run.stopping)
    return not (progress.busy if is_winding_down else progress.open_lanes)


def next_phase(progress: OpenRun) -> None:
    run = progress.run
    if run.phase == "work" and run.cancelled_by:
        progress.enter("undo", to_undo(progress))
    elif run.phase == "work" and run.stopping:
        stop(progress)
    elif run.phase != "after":
        work = work_lanes(progress)
        owed = (host for host in progress.plan.lanes("after") if host in work and work[host].notes.hooked)
        progress.enter("after", [Lane(host, notes=work[host].notes) for host in owed])
    else:
        end(progress)


def work_lanes(progress: OpenRun) -> dict[str, Lane]:
    return progress.ledger.lanes(progress.run.id) | progress.uncommitted("work")


def to_undo(progress: OpenRun) -> list[Lane]:
    """A half-done execute host is left offline. Without its vital hosts, though, the pool is stranded."""

    def is_owed(lane: Lane) -> bool:
        if lane.was_changed and lane.host in progress.plan.vital:
            return lane.state != "done"
        has_begun = lane.step > 0 or (lane.state != "pending" and progress.stage_of(lane).reserves_at(0))
        is_touched = lane.is_out or lane.was_changed_or_reconfigured or has_begun
        return (lane.open or lane.state == "failed") and is_touched and lane.failed_in_stage is None

    return [
        Lane(lane.host, host_state=lane.host_state, notes=lane.notes)
        for lane in filter(is_owed, progress.lanes.values())
    ]


def stop(progress: OpenRun) -> None:
    run = progress.run
    if run.scope != "pool":
        progress.reopen(only_draining(progress))
    for lane in progress.open_lanes:
        if lane.has_host and not lane.was_changed:
            progress.edit(lane).let_go()
    offer = f"Choose: poolkeeper retry {run.id}, skip {run.id} HOST, or cancel {run.id}."
    if not progress.in_state("failed", "absent"):  # It has only a question.
        offer = (
            f"To go on regardless: poolkeeper retry {run.id}. Otherwise: cancel {run.id}, or undo {run.id}."
        )
    fail(progress, [f"Stopped: {run.stopping}.", *leftovers(progress), offer])


def fail(progress: OpenRun, report: list[str]) -> None:
    run = progress.run
    run.undo_due = bool(run.request.arguments.get("undo_on_failure") and progress.in_state("failed"))
    progress.become("failed", " ".join(report))


def end(progress: OpenRun) -> None:
    run = progress.run
    hooks = [lane.host for lane in progress.in_state("failed")]
    run.phase, run.ended = "work", time.time()
    if run.scope == "pool" and not run.cancelled_by:
        is_off = progress.plan.turns_pool == "off"
        progress.change.put_shutdown(PoolShutdown(run.id, run.ended) if is_off else None)
    progress.lanes = work_lanes(progress)
    not_done = sorted(lane.host for lane in progress.lanes.values() if lane.state != "done")
    report = [*leftovers(progress), *unproved(progress)]
    if hooks:
        report.append(f"The site's command for afterwards failed on {folded(hooks)}.")
    if run.cancelled_by:
        progress.become("cancelled", " ".join([f"Cancelled by {run.cancelled_by}.", *report]))
    elif not_done or hooks:
        if not_done:
            report.insert(0, f"Not done on {folded(not_done)}.")
        if hooks or progress.in_state("failed", "absent"):
            report.append(TRY_AGAIN.format(run.id))
        fail(progress, report)
    else:
        done = f"Done on {counted(len(progress.plan.hosts), 'host')}."
        progress.become("succeeded", " ".join([done, *unproved(progress)]))


def unproved(progress: OpenRun) -> list[str]:
    proving = ((lane.host, lane.notes.proving) for lane in progress.in_state("done"))
    hosts = sorted(host for host, each in proving if each and each.verdict == "unproved")
    return [f"Unproved: {folded(hosts)}."] if hosts else []


def leftovers(progress: OpenRun) -> list[str]:
    """Take back the setting that holds daemons off, and say what remains on which hosts."""
    number, swapped = progress.run.id, set()

    def unswap(host: str, desired: DesiredState) -> None:
        if desired.release_swap(number):
            swapped.add(host)

    desired = progress.change_desired(sorted(progress.plan.hosts), unswap)
    applied = progress.ledger.applied(desired)
    ours = [host for host, lane in progress.lanes.items() if host != POOL and lane.was_changed]
    swapped.update(
        host
        for host in ours
        if progress.lanes[host].notes.held_off and applied.get(host) != desired[host].serial
    )
    held = [host for host, each in desired.items() if each.of_run(number)]
    off = [host for host in ours if desired[host].resume and progress.lanes[host].state != "done"]
    queues = [
        host for host in off if "SCHEDD" in (desired[host].resume or ()) and progress.run.scope != "pool"
    ]
    return [
        sentence.format(folded(sorted(hosts)))
        for hosts, sentence in (
            (held, "Left offline: {}."),
            (off, "Daemons may be off on {}."),
            (queues, "Act soon: the running jobs of {} are lost when their leases end."),
            (swapped, "The setting that holds daemons off remains on {}, and is removed as each answers."),
        )
        if hosts
    ]
