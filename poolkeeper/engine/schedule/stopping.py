"""When failures stop a run."""

from poolkeeper.engine.model.lane import POOL
from poolkeeper.engine.model.progress import Progress
from poolkeeper.engine.schedule.host_table import HostTable
from poolkeeper.engine.schedule.limits import within_limits
from poolkeeper.pool.selection import folded

FAILURES_IN_A_ROW = 3


def reason_to_stop(progress: Progress, table: HostTable) -> str:
    questions = [lane.notes.question for lane in progress.lanes.values() if lane.notes.question]
    if questions and any(lane.host != POOL and lane.step == 0 for lane in progress.in_state("pending")):
        return questions[0]
    failed = [lane for lane in progress.in_state("failed") if progress.stage_of(lane).on_failure != "go on"]
    silent = [lane for lane in progress.in_state("absent") if lane.notes.silent]
    if not (failed or silent):
        return ""
    plan, names = progress.plan, folded(sorted(lane.host for lane in failed))
    unfinished = progress.open_lanes
    current = min((lane.stage for lane in unfinished), default=len(plan.stages))
    ordinary = [lane for lane in failed if not progress.stage_of(lane).vital and lane.host not in plan.vital]
    if len(ordinary) < len(failed):
        # A vital stage is seen through, so that every problem is reported at once.
        in_hand = all(lane.stage == current and progress.stage_of(lane).vital for lane in failed)
        if in_hand:
            return ""
        return failed[0].why if names == POOL else f"{names} failed"
    if not unfinished:
        return ""
    if any(
        progress.stage_of(lane).first_alone and not progress.anyone_through(lane.stage) for lane in failed
    ):
        return f"it failed on the first host, {names}"
    is_first_of_a_roll = not progress.is_proved and any(lane.was_changed for lane in failed)
    if any(progress.stage_of(lane).on_failure == "stop" for lane in failed) and not is_first_of_a_roll:
        return f"{names} failed in the first wave"
    if plan.max_failed is not None and len(ordinary) + len(silent) > plan.max_failed:
        if silent and plan.stages[current].vital and all(lane.stage == current for lane in silent):
            return ""
        lost = [f"{names} failed"] if failed else []
        lost += [f"{folded(sorted(lane.host for lane in silent))} did not answer"] if silent else []
        return f"{' and '.join(lost)}, which is more than --max-failed {plan.max_failed}"
    if not any(progress.stage_of(lane).rolling for lane in failed):
        return ""
    if is_first_of_a_roll:
        return f"the first host, {names}, did not come back healthy"
    tried = [lane for lane in progress.in_state("done") if lane.was_changed] + failed
    last = sorted(tried, key=lambda lane: lane.since)[-FAILURES_IN_A_ROW:]
    if sum(lane.state == "failed" for lane in last) == FAILURES_IN_A_ROW:
        return f"{FAILURES_IN_A_ROW} hosts in a row failed: {names}"
    rolling, left = plan.stages[current].rolling, [lane.host for lane in unfinished if lane.stage == current]
    if rolling and not within_limits(left, table.failed, rolling):
        others = sorted(host for host, run in table.failed.items() if run != progress.run.id)
        beside = f", beside {folded(others)} in other runs" if others else ""
        return f"{names} failed{beside}, and no place is left under --max-out"
    return ""
