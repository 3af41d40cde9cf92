"""Carries out what people and rules have asked of a run: retry, skip, amend and withdraw."""

import time

from poolkeeper.engine.dispatch.lifecycle import TRY_AGAIN
from poolkeeper.engine.dispatch.open_run import OpenRun
from poolkeeper.engine.model.lane import POOL
from poolkeeper.engine.model.run import Order


def obey(progress: OpenRun) -> None:
    """An order for a lane that is in mid-step is carried out when that step ends."""
    run = progress.run
    run.orders = [order for order in run.orders if not CARRY_OUT[order.verb](progress, order)]


def retry(progress: OpenRun, order: Order) -> bool:
    run = progress.run
    asking = [lane for lane in progress.lanes.values() if lane.notes.question]
    if any(lane.state == "active" for lane in asking):
        return False
    for lane in asking:
        progress.edit(lane).notes.question = ""
    for lane in progress.in_state("failed", "absent", "skipped"):
        if lane.host == order.host or (not order.host and lane.state != "skipped"):
            lane.notes.silent, lane.notes.times_started_over = False, 0
            progress.rewind(lane)
    if run.ended:
        # The site's commands for afterwards have run, so those for beforehand run again.
        run.round, run.ended = run.round + 1, None
        if POOL in progress.lanes:
            progress.rewind(progress.lanes[POOL])
    run.stopping = ""
    return True


def skip(progress: OpenRun, order: Order) -> bool:
    run, lane = progress.run, progress.lanes.get(order.host)
    if lane and lane.state == "active":
        return False
    if lane and lane.state != "done":
        progress.release([lane])
        progress.edit(lane).end("skipped", lane.why, time.time())
        if not progress.in_state("failed", "absent"):
            run.status = run.status.removesuffix(f" {TRY_AGAIN.format(run.id)}")
    run.stopping = ""
    return True


def amend(progress: OpenRun, order: Order) -> bool:
    """Hosts that drain stay closed. Those of a rolling run enter their stage again, on the new terms."""
    unchanged = [lane for lane in progress.open_lanes if not lane.was_changed]
    if any(lane.state == "active" for lane in unchanged):
        return False
    for lane in unchanged:
        if progress.stage_of(lane).rolling and lane.host_state == "closed" and not lane.turn:
            progress.edit(lane).move(lane.stage, 0, time.time())
        elif lane.state == "waiting":
            progress.edit(lane).due = min(lane.due, time.time())
    for lane in progress.in_state("waiting") if progress.run.has_fixed_times else ():
        progress.edit(lane).due = min(lane.due, time.time())
    progress.run.stopping = ""
    return True


def withdraw(progress: OpenRun, order: Order) -> bool:
    lane = progress.lanes.get(order.host) if progress.run.phase == "work" else None
    if lane and lane.state == "active":
        return False
    if lane and lane.open and not lane.was_changed_or_reconfigured:
        progress.release([lane])
        progress.edit(lane).end("done", "", time.time())
        lane.remarks.append("Withdrawn by its rule, and not changed.")
    return True


CARRY_OUT = {"retry": retry, "skip": skip, "amend": amend, "withdraw": withdraw}
