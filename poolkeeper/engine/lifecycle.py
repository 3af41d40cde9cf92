"""How a run that has started stops, is taken up again, is undone, and ends."""

import time

from poolkeeper.engine import admission, lanes
from poolkeeper.engine.marks import Marks
from poolkeeper.engine.progress import Progress
from poolkeeper.engine.records import HOOKED, POOL, SILENT, Lane
from poolkeeper.engine.scene import Scene
from poolkeeper.engine.timing import Permit
from poolkeeper.hosts.selection import folded
from poolkeeper.values import counted

FAILURES_IN_A_ROW = 3
TRY_AGAIN = "To try again: poolkeeper retry {}."


def begin(progress: Progress) -> None:
    progress.run.started = time.time()
    progress.enter("work", map(Lane, progress.plan.lanes("work")))
    progress.become("running", "started")


def advance(progress: Progress, scene: Scene, permit: Permit) -> None:
    run = progress.run
    while run.state in ("running", "paused"):
        if run.phase == "work" and not run.cancelled_by:
            run.stopping = run.stopping or reason_to_stop(progress, scene)
        winding_down = run.phase == "work" and (run.cancelled_by or run.stopping)
        if not (progress.busy if winding_down else progress.in_state("pending", "active", "waiting")):
            next_phase(progress)
            continue
        doing = lanes.advance(progress, scene, permit if run.phase == "work" else Permit())
        if run.halted and (busy := [lane.host for lane in progress.busy]):
            doing = f"letting {folded(busy)} finish before it stops"
        run.status = "paused" if run.state == "paused" and not progress.busy else doing
        return


def reason_to_stop(progress: Progress, scene: Scene) -> str:
    failed = progress.in_state("failed")
    silent = [lane for lane in progress.in_state("absent") if lane.notes.get(SILENT)]
    if not (failed or silent):
        return ""
    plan, names = progress.plan, folded(sorted(lane.host for lane in failed))
    unfinished = [lane for lane in progress.lanes.values() if lane.open]
    current = min((lane.stage for lane in unfinished), default=len(plan.stages))
    ordinary = [lane for lane in failed if not progress.stage_of(lane).vital and lane.host not in plan.vital]
    if len(ordinary) < len(failed):
        # A vital stage is seen through, so that every problem is reported at once.
        in_hand = all(lane.stage == current and progress.stage_of(lane).vital for lane in failed)
        return "" if in_hand else f"{names} failed"
    if not unfinished:
        return ""
    if any(
        progress.stage_of(lane).first_alone and not lanes.anyone_through(progress, lane.stage)
        for lane in failed
    ):
        return f"it failed on the first host, {names}"
    if plan.max_failed is not None and len(ordinary) + len(silent) > plan.max_failed:
        if silent and plan.stages[current].vital and all(lane.stage == current for lane in silent):
            return ""
        lost = [f"{names} failed"] if failed else []
        lost += [f"{folded(sorted(lane.host for lane in silent))} did not answer"] if silent else []
        return f"{' and '.join(lost)}, which is more than --max-failed {plan.max_failed}"
    if not any(progress.stage_of(lane).rolling for lane in failed):
        return ""
    if not lanes.proved(progress) and any(lane.disturbed for lane in failed):
        return f"the first host, {names}, did not come back healthy"
    tried = [lane for lane in progress.in_state("done") if lane.disturbed] + failed
    last = sorted(tried, key=lambda lane: lane.since)[-FAILURES_IN_A_ROW:]
    if sum(lane.state == "failed" for lane in last) == FAILURES_IN_A_ROW:
        return f"{FAILURES_IN_A_ROW} hosts in a row failed: {names}"
    rolling, left = plan.stages[current].rolling, [lane.host for lane in unfinished if lane.stage == current]
    if rolling and not admission.within_limits(left, set(scene.failed), rolling.limits):
        others = sorted(host for host, run in scene.failed.items() if run != progress.run.id)
        beside = f", beside {folded(others)} in other runs" if others else ""
        return f"{names} failed{beside}, and no place is left under --max-out"
    return ""


def next_phase(progress: Progress) -> None:
    run = progress.run
    if run.phase == "work" and run.cancelled_by:
        progress.enter("undo", to_undo(progress))
    elif run.phase == "work" and run.stopping:
        stop(progress)
    elif run.phase != "after":
        work = work_lanes(progress)
        owed = (
            host for host in progress.plan.lanes("after") if host in work and work[host].notes.get(HOOKED)
        )
        progress.enter("after", [Lane(host, notes=work[host].notes) for host in owed])
    else:
        end(progress)


def work_lanes(progress: Progress) -> dict[str, Lane]:
    return progress.ledger.lanes(progress.run.id) | progress.uncommitted("work")


def to_undo(progress: Progress) -> list[Lane]:
    """A half-done execute host is left offline. Without its vital hosts, though, the pool is stranded."""

    def is_owed(lane: Lane) -> bool:
        if lane.disturbed and lane.host in progress.plan.vital:
            return lane.state != "done"
        is_touched = lane.held or lane.disturbed or lane.step > 0
        return (lane.open or lane.state == "failed") and is_touched and lane.broken_at is None

    return [
        Lane(lane.host, held=lane.held, disturbed=lane.disturbed, notes=lane.notes)
        for lane in filter(is_owed, progress.lanes.values())
    ]


def stop(progress: Progress) -> None:
    run = progress.run
    if run.scope != "pool":
        lanes.reopen_drained(progress)
    offer = f"Choose: poolkeeper retry {run.id}, skip {run.id} HOST, or cancel {run.id}."
    progress.become("failed", " ".join([f"Stopped: {run.stopping}.", *leftovers(progress), offer]))


def end(progress: Progress) -> None:
    run = progress.run
    hooks = [lane.host for lane in progress.in_state("failed")]
    run.phase, run.ended, run.has_turn = "work", time.time(), False
    progress.lanes = work_lanes(progress)
    not_done = sorted(lane.host for lane in progress.lanes.values() if lane.state != "done")
    report = leftovers(progress)
    if hooks:
        report.append(f"The site's command for afterwards failed on {folded(hooks)}.")
    if run.cancelled_by:
        progress.become("cancelled", " ".join([f"Cancelled by {run.cancelled_by}.", *report]))
    elif not_done or hooks:
        if not_done:
            report.insert(0, f"Not done on {folded(not_done)}.")
        if hooks or progress.in_state("failed", "absent"):
            report.append(TRY_AGAIN.format(run.id))
        progress.become("failed", " ".join(report))
    else:
        progress.become("succeeded", f"Done on {counted(len(progress.plan.hosts), 'host')}.")


def leftovers(progress: Progress) -> list[str]:
    """Take back the setting that holds daemons off, and say what remains on which hosts."""
    number, swapped = progress.run.id, set()

    def unswap(host: str, marks: Marks) -> None:
        if marks.release_swap(number):
            swapped.add(host)

    marks = progress.amend(sorted(progress.plan.hosts), unswap)
    applied = progress.ledger.applied(marks)
    ours = [host for host, lane in progress.lanes.items() if host != POOL and lane.disturbed]
    swapped.update(
        host
        for host in ours
        if progress.lanes[host].notes.get("swapped") and applied.get(host) != marks[host].serial
    )
    held = [host for host, each in marks.items() if each.of_run(number)]
    off = [host for host in ours if marks[host].resume and progress.lanes[host].state != "done"]
    queues = [host for host in off if "SCHEDD" in (marks[host].resume or ()) and progress.run.scope != "pool"]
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


def obey(progress: Progress) -> None:
    """Carry out people's orders. A lane that is in mid-step is skipped when that step ends."""
    run, postponed = progress.run, []
    for order in run.orders:
        if order.verb == "retry":
            for lane in progress.in_state("failed", "absent"):
                lane.notes.pop(SILENT, None)
                progress.rewind(lane)
            if run.ended:
                # The site's commands for afterwards have run, so those for beforehand run again.
                run.round, run.ended = run.round + 1, None
                if POOL in progress.lanes:
                    progress.rewind(progress.lanes[POOL])
        elif (skipped := progress.lanes.get(order.host)) and skipped.state == "active":
            postponed.append(order)
        elif skipped and skipped.state != "done":
            progress.release([skipped])
            progress.edit(skipped).state = "skipped"
            if not progress.in_state("failed", "absent"):
                run.status = run.status.removesuffix(f" {TRY_AGAIN.format(run.id)}")
        run.stopping = ""
    run.orders = postponed
