"""Looks after all of a pool's open runs. Only the loop's newest term can commit what it decides.

Being the one writer is what makes limits exact: no two workers can take the last free place.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from itertools import chain

import structlog
from redis import RedisError

from poolkeeper.engine import lifecycle, timing
from poolkeeper.engine.admission import Outlook
from poolkeeper.engine.plan import Plan
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.progress import Progress
from poolkeeper.engine.records import Run, Ticket
from poolkeeper.engine.scene import Reopenings, Scene
from poolkeeper.engine.term import Deposed, Term
from poolkeeper.errors import Trouble
from poolkeeper.hosts.selection import folded

PLAN_IS_FRESH, PLAN_IS_STALE = 5, 60

log = structlog.get_logger()


def conflict(one: Progress, other: Progress) -> bool:
    """Whether one must wait for the whole of the other. Rolling runs share the pool host by host."""
    scopes = {one.run.scope, other.run.scope}
    if "none" in scopes or scopes == {"rolling"}:
        return False
    return "pool" in scopes or not one.plan.hosts.isdisjoint(other.plan.hosts)


def ahead_of(progress: Progress, others: Iterable[Progress]) -> Run | None:
    return next((other.run for other in others if conflict(progress, other)), None)


def behind(ahead: Run) -> str:
    stopped = ", which has stopped and waits for retry, skip or cancel" if ahead.state == "failed" else ""
    return f"waiting behind run {ahead.id}, {ahead.title}{stopped}"


class Conductor:
    def __init__(
        self,
        pool: Pool,
        publish: Callable[[Ticket, Plan], None],
        replan: Callable[[Run], Future[Plan]],
        outlook: Callable[[], Mapping[str, Outlook] | None],
    ) -> None:
        self.pool, self.ledger = pool, pool.ledger
        self.term = Term(pool.ledger)
        self.publish, self.replan, self.outlook = publish, replan, outlook
        self.position = self.ledger.end_of(pool.name, "changes")
        self.runs = {number: Progress(self.term, number) for number in self.ledger.open_runs()}
        self.plans: dict[int, Future[Plan]] = {}
        self.woken: set[str] = set()
        self.reopenings = Reopenings(pool.ledger)
        self.config = pool.config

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
                self.runs[number] = Progress(self.term, number)

    def conduct(self) -> float:
        """One pass over the runs, oldest first. Returns when a lane next falls due."""
        now, runs = time.time(), [self.runs[number] for number in sorted(self.runs)]
        self.config, started = self.pool.config, [progress for progress in runs if progress.run.started]
        scene = Scene(self.reopenings, started, now, self.woken, self.outlook)
        engaged = [progress for progress in started if not progress.run.ended and progress.engaged]
        # A change on a host in mid-step may have come too late for that step to see.
        self.woken = self.woken and self.woken & self.active_hosts()
        in_line: list[Progress] = []
        for progress in runs:
            if self.runs.get(progress.run.id) is not progress:
                continue  # Found stale earlier in this pass.
            try:
                self.advance(progress, scene, engaged, in_line)
            except RedisError, Deposed:
                raise
            except Exception:
                log.exception("the loop cannot advance this run", run=progress.run.id)
                self.runs[progress.run.id] = Progress(self.term, progress.run.id)
            else:
                self.commit(progress)
        parked = (lane for progress in runs if progress.lanes for lane in progress.in_state("waiting"))
        return min((lane.due for lane in parked if lane.due > now), default=float("inf"))

    def active_hosts(self) -> set[str]:
        return {lane.host for progress in self.runs.values() for lane in progress.in_state("active")}

    def advance(
        self, progress: Progress, scene: Scene, engaged: list[Progress], in_line: list[Progress]
    ) -> None:
        run = progress.run
        if run.orders:
            lifecycle.obey(progress)
        if run.state == "awaiting-approval" and run.expires and scene.now > run.expires:
            run.ended = scene.now
            progress.become("cancelled", "Nobody approved it in time.")
        if run.state not in ("queued", "running", "paused") or (run.state == "paused" and not run.started):
            return
        permit = timing.permit(self.config, run, progress.plan, scene.now)
        if run.scope == "pool" and any(lane.disturbed for lane in progress.lanes.values()):
            permit = timing.Permit()  # Half a pool must not stay off until the next window.
        if run.cancelled_by or run.phase != "work":
            # Undoing an old run must not turn on a host that another run is working on.
            turns_hosts_on = progress not in engaged and any(
                lane.disturbed for lane in lifecycle.to_undo(progress)
            )
            if turns_hosts_on and run.phase == "work" and (ahead := ahead_of(progress, engaged)):
                run.status = behind(ahead)
                return
            run.has_turn = True
            in_line.append(progress)
        elif permit.drain and run.scope != "none" and run.state != "paused":
            if progress not in engaged:
                self.take_over(progress, engaged)
                ahead = ahead_of(progress, chain(reversed(in_line), engaged))
                run.has_turn = ahead is None
                permit = timing.Permit(drain=False, act=False, why=behind(ahead)) if ahead else permit
            in_line.append(progress)
        if run.state == "queued":
            run.status = permit.why
            if not permit.drain or not self.freshly_planned(progress, scene.now):
                return
            lifecycle.begin(progress)
        lifecycle.advance(progress, scene, permit)

    def take_over(self, progress: Progress, engaged: list[Progress]) -> None:
        """Cancel the runs in its way that have stopped halfway."""
        for other in engaged if progress.plan.takes_over else ():
            if other.run.state == "failed" and conflict(progress, other):
                other.run.cancelled_by = f"run {progress.run.id}, which took over"
                other.become("running", "being undone")
                self.commit(other)

    def freshly_planned(self, progress: Progress, now: float) -> bool:
        """A run that had to wait is planned again, away from the loop."""
        run = progress.run
        if run.id not in self.plans:
            if abs(now - progress.plan.made) < PLAN_IS_FRESH:
                return True
            self.plans[run.id] = self.replan(run)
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
        added = plan.hosts - progress.plan.hosts
        progress.plan, run.plan_version = plan, run.plan_version + 1
        progress.change.put_plan(run.id, plan)
        if added and run.approved_by:
            run.approved_by, run.expires = None, now + self.config.timeouts.approval
            progress.become("awaiting-approval", f"It now selects {folded(sorted(added))} too.")
        return run.state == "queued"

    def commit(self, progress: Progress) -> None:
        number, tickets = progress.run.id, progress.commit()
        if tickets is None:
            self.term.confirm()  # Otherwise someone changed the run meanwhile, and the loop has been told.
            self.runs[number] = Progress(self.term, number)
        elif progress.closed:
            self.runs.pop(number, None)
        for ticket in tickets or ():
            self.publish(ticket, progress.plan)
