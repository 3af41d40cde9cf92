"""Looks after all of a pool's open runs. Only the worker that now leads the loop can commit what it decides.

Being the one writer is what makes limits exact: no two workers can take the last free place.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import Future

import structlog
from redis import RedisError

from poolkeeper.engine.dispatch import lifecycle, orders
from poolkeeper.engine.dispatch.open_run import OpenRun
from poolkeeper.engine.model.plan import Plan
from poolkeeper.engine.model.records import Ticket
from poolkeeper.engine.model.run import Run
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.schedule import timing
from poolkeeper.engine.schedule.host_table import HostTable
from poolkeeper.engine.schedule.limits import DrainEstimate
from poolkeeper.engine.schedule.moves import Situation, next_moves
from poolkeeper.engine.schedule.order import Line, behind, urgency
from poolkeeper.engine.schedule.stopping import reason_to_stop
from poolkeeper.engine.schedule.timing import Permit
from poolkeeper.engine.store.leadership import Leadership, NoLongerLeader
from poolkeeper.errors import Trouble
from poolkeeper.pool.selection import folded

PLAN_IS_FRESH, PLAN_IS_STALE = 5, 60

log = structlog.get_logger()


class Dispatcher:
    def __init__(
        self,
        pool: Pool,
        publish: Callable[[Ticket, Plan], None],
        replan: Callable[[Run, frozenset[str] | None], Future[Plan]],
        outlook: Callable[[], Mapping[str, DrainEstimate] | None],
    ) -> None:
        self.pool, self.ledger = pool, pool.ledger
        self.leadership = Leadership(pool.ledger)
        self.publish, self.replan, self.outlook = publish, replan, outlook
        self.position = self.ledger.end_of(pool.name, "changes")
        self.runs = {number: OpenRun(self.leadership, number) for number in self.ledger.open_runs()}
        self.plans: dict[int, Future[Plan]] = {}
        self.woken: set[str] = set()
        self.config, self.freeze = pool.config, self.ledger.freeze()

    def listen(self, wait: float) -> None:
        """Wait for news, and read again what has changed."""
        changed = defaultdict(set)
        for position, number, hosts in self.ledger.changes_after(self.position, wait):
            self.position = position
            changed[number].update(hosts)
        self.woken |= changed.pop(0, set())
        for number, names in changed.items():
            if number in self.runs:
                self.runs[number].refresh(names)
            else:
                self.runs[number] = OpenRun(self.leadership, number)

    def dispatch(self) -> float:
        """One pass over the runs, the most urgent first. Returns when the next pass is due."""
        now, runs = time.time(), sorted(self.runs.values(), key=urgency)
        self.config, line = self.pool.config, Line(self.ledger.shutdown() if runs else None)
        self.freeze = self.ledger.freeze() if runs else None
        situation = Situation(now, self.host_table(runs), self.woken, self.outlook)
        # A change on a host in mid-step may have come too late for that step to see.
        self.woken = self.woken and self.woken & self.active_hosts()
        unended = [progress.run for progress in runs if not progress.run.ended]
        for progress in runs:
            if self.runs.get(progress.run.id) is not progress:
                continue  # Found stale earlier in this pass.
            try:
                self.advance(progress, situation, line)
            except RedisError, NoLongerLeader:
                raise
            except Exception:
                log.exception("the loop cannot advance this run", run=progress.run.id)
                self.runs[progress.run.id] = OpenRun(self.leadership, progress.run.id)
            else:
                self.commit(progress)
                if progress.run.scope == "pool" and progress.run.ended:
                    line.shutdown = self.ledger.shutdown()
        if any(run.ended for run in unended):
            return now  # Others may have been waiting behind it.
        parked = (lane for progress in runs if progress.lanes for lane in progress.in_state("waiting"))
        return min((lane.due for lane in parked if lane.due > now), default=float("inf"))

    def host_table(self, runs: list[OpenRun]) -> HostTable:
        started = [progress for progress in runs if progress.lanes]
        for progress in started:
            progress.notice_hosts_put_back()
        has_limits = any(stage.rolling for progress in runs for stage in progress.plan.stages)
        if len(runs) < 2 and not has_limits:
            return HostTable()  # Nothing would read it, and on a large pool it takes a while to make.
        reopening = self.ledger.reopening() if has_limits else {}
        return HostTable(started, {host: each.run for host, each in reopening.items()})

    def active_hosts(self) -> set[str]:
        return {lane.host for progress in self.runs.values() for lane in progress.in_state("active")}

    def advance(self, progress: OpenRun, situation: Situation, line: Line) -> None:
        run = progress.run
        if run.orders:
            orders.obey(progress)
        if run.state == "awaiting-approval" and run.expires and situation.now > run.expires:
            run.ended = situation.now
            progress.become("cancelled", "Nobody approved it in time.")
        if run.state not in ("queued", "running", "paused") or (run.state == "paused" and not run.started):
            line.join(progress, wants_to_go=False)
            return
        permit = self.by_the_clock(progress, situation.now)
        wants_to_go = permit.drain and run.state != "paused"
        if wants_to_go and run.phase == "work" and not run.cancelled_by:
            permit = self.take_over(progress) or line.permit(progress, permit)
        if run.state == "queued":
            run.status = permit.why
            if permit.close and self.freshly_planned(progress, situation.now):
                lifecycle.begin(progress)
        if run.started:
            self.move_lanes(progress, situation, permit, line)
        line.join(progress, wants_to_go and not run.ended)

    def by_the_clock(self, progress: OpenRun, now: float) -> Permit:
        run = progress.run
        # Half a pool must not stay off until the next window.
        is_halfway = run.scope == "pool" and any(lane.was_changed for lane in progress.lanes.values())
        if is_halfway or run.cancelled_by or run.phase != "work":
            return Permit()
        return timing.permit(self.config, run, progress.plan, now, self.freeze)

    def move_lanes(self, progress: OpenRun, situation: Situation, permit: Permit, line: Line) -> None:
        run = progress.run
        while True:
            if run.phase == "work" and not run.cancelled_by:
                run.stopping = run.stopping or reason_to_stop(progress, situation.table)
            if not lifecycle.is_phase_over(progress):
                break
            lifecycle.next_phase(progress)
            if run.state not in ("running", "paused"):
                return
        permit = permit if run.phase == "work" else Permit()
        moves = next_moves(progress, situation, permit, line.hosts_to_leave(progress))
        progress.carry_out(moves, permit.opens, situation.now)
        situation.table.add(progress, (progress.lanes[host] for host in [*moves.go, *moves.reserve]))
        line.wanted |= dict.fromkeys(moves.wanted, run)
        busy = [lane.host for lane in progress.busy] if run.halted else []
        if busy and not run.orders:
            run.status = f"letting {folded(busy)} finish before it stops"
        else:
            run.status = "paused" if run.state == "paused" else moves.status

    def take_over(self, progress: OpenRun) -> Permit | None:
        """Cancel the failed runs that it replaces, and wait while they are wound up."""
        plan = progress.plan
        if plan.undoes and plan.undoes not in self.runs and self.ledger.run(plan.undoes).state == "failed":
            self.runs[plan.undoes] = OpenRun(self.leadership, plan.undoes)
        undone = self.runs.get(plan.undoes or 0)
        replaced = [other for other in self.runs.values() if is_stuck(other)] if plan.takes_over else []
        if undone and (undone.run.state == "failed" or not undone.run.ended):
            replaced.append(undone)
        for other in (other for other in replaced if other.run.state == "failed"):
            other.run.cancelled_by, other.run.ended = f"run {progress.run.id}, which took over", None
            other.become("running", "being cancelled")
            self.commit(other)
        return Permit(close=False, act=False, why=behind(replaced[0].run)) if replaced else None

    def freshly_planned(self, progress: OpenRun, now: float) -> bool:
        """A run that had to wait is planned again, away from the loop."""
        run = progress.run
        if run.id not in self.plans:
            if abs(now - progress.plan.made) < PLAN_IS_FRESH:
                return True
            # One that needed approval is not cut down, since its approver can be asked again.
            confirmed = None if run.needs_second_person else progress.plan.confirmed_hosts
            self.plans[run.id] = self.replan(run, confirmed)
        if not self.plans[run.id].done():
            return False
        try:
            plan = self.plans.pop(run.id).result()
        except Exception as error:
            run.ended = now
            reason = error if isinstance(error, Trouble) else repr(error)
            progress.become("failed", f"It could not be planned when its time came: {reason}")
            return False
        if now - plan.made > PLAN_IS_STALE:
            return False  # The run was held up again meanwhile.
        added = plan.hosts - progress.plan.confirmed_hosts
        progress.plan, run.plan_version = plan, run.plan_version + 1
        progress.change.put_plan(run.id, plan)
        if added and plan.turns_pool != "on":
            run.approved_by, run.expires = None, now + self.config.timeouts.approval
            progress.become("awaiting-approval", f"It now takes in {folded(sorted(added))} too.")
        return run.state == "queued"

    def commit(self, progress: OpenRun) -> None:
        number, tickets = progress.run.id, progress.commit()
        if tickets is None:
            # If this worker still leads, someone changed the run meanwhile, and the loop has been told.
            self.leadership.confirm()
            self.runs[number] = OpenRun(self.leadership, number)
        elif progress.closed:
            self.runs.pop(number, None)
        for ticket in tickets or ():
            self.publish(ticket, progress.plan)


def is_stuck(progress: OpenRun) -> bool:
    """It has stopped halfway, and keeps hosts from other runs."""
    run = progress.run
    has_closed_pool = run.scope == "pool" and any(lane.is_out for lane in progress.lanes.values())
    return run.state == "failed" and not run.ended and (progress.has_hosts or has_closed_pool)
