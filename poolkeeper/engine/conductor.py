"""Looks after all of a pool's open runs. Only the holder of the loop's lease can commit what it decides.

Being the one writer is what makes limits exact: no two workers can take the last free place.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import Future

import structlog
from redis import RedisError

from poolkeeper.engine import lanes, lifecycle, timing
from poolkeeper.engine.admission import Outlook
from poolkeeper.engine.ledger import key
from poolkeeper.engine.plan import Plan
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.progress import Progress
from poolkeeper.engine.records import Run, Ticket
from poolkeeper.errors import Trouble
from poolkeeper.hosts.selection import folded

PLAN_IS_FRESH = 5

log = structlog.get_logger()


def conflict(one: Progress, other: Progress) -> bool:
    """Whether one must wait for the whole of the other. Rolling runs share the pool host by host."""
    scopes = {one.run.scope, other.run.scope}
    if "none" in scopes or scopes == {"rolling"}:
        return False
    return "pool" in scopes or not one.plan.hosts.isdisjoint(other.plan.hosts)


class Conductor:
    def __init__(
        self,
        pool: Pool,
        holder: str,
        publish: Callable[[Ticket, Plan], None],
        replan: Callable[[Run], Future[Plan]],
        outlook: Callable[[], Mapping[str, Outlook] | None],
    ) -> None:
        self.pool, self.ledger = pool, pool.ledger
        self.lease = key(pool.name, "loop"), holder
        self.publish, self.replan, self.outlook = publish, replan, outlook
        self.position = self.ledger.end_of(pool.name, "changes")
        self.runs = {number: Progress(self.ledger, number) for number in self.ledger.open_runs()}
        self.plans: dict[int, Future[Plan]] = {}
        self.woken: set[str] = set()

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
                self.runs[number] = Progress(self.ledger, number)

    def conduct(self) -> float:
        """One pass over the runs, oldest first. Returns when a lane next falls due."""
        now, runs = time.time(), [self.runs[number] for number in sorted(self.runs)]
        scene = self.scene(now, [progress for progress in runs if progress.run.started])
        engaged = [progress for progress in runs if not progress.run.ended and progress.engaged]
        # A change on a host in mid-step may have come too late for that step to see.
        self.woken = self.woken and self.woken & self.active_hosts()
        in_line: list[Progress] = []
        for progress in runs:
            try:
                self.advance(progress, scene, engaged, in_line)
            except RedisError:
                raise
            except Exception:
                log.exception("the loop cannot advance this run", run=progress.run.id)
                self.runs[progress.run.id] = Progress(self.ledger, progress.run.id)
            else:
                self.commit(progress)
        parked = (lane for progress in runs if progress.lanes for lane in progress.in_state("waiting"))
        return min((lane.due for lane in parked if lane.due > now), default=float("inf"))

    def active_hosts(self) -> set[str]:
        return {lane.host for progress in self.runs.values() for lane in progress.in_state("active")}

    def scene(self, now: float, runs: list[Progress]) -> lanes.Scene:
        scene = lanes.Scene(now, self.woken, {}, {}, self.outlook)
        for progress in (each for each in runs if each.run.scope == "rolling"):
            number = progress.run.id
            if progress.run.phase != "work":
                scene.locked |= dict.fromkeys(progress.lanes, number)
                scene.out |= {
                    host: number for host, lane in progress.lanes.items() if lane.open and lane.held
                }
            failed = [lane.host for lane in progress.in_state("failed") if lane.held]
            # An admin may have put a failed host back by hand.
            scene.out |= {h: number for h, marks in self.ledger.marks(failed).items() if marks.of_run(number)}
            for lane in progress.lanes.values():
                if lane.open and (lane.placed or lane.held) and not progress.run.ended:
                    rolling = progress.stage_of(lane).rolling
                    scene.locked |= {lane.host: number} if lane.placed else {}
                    if lane.cleared or lane.disturbed or not rolling or rolling.by is None:
                        scene.out[lane.host] = number
        return scene

    def advance(
        self, progress: Progress, scene: lanes.Scene, engaged: list[Progress], in_line: list[Progress]
    ) -> None:
        run = progress.run
        if run.orders:
            lifecycle.obey(progress)
        if run.state == "awaiting-approval" and run.expires and scene.now > run.expires:
            run.ended = scene.now
            progress.become("cancelled", "Nobody approved it in time.")
        if run.state not in ("queued", "running", "paused") or (run.state == "paused" and not run.started):
            return
        permit = timing.permit(self.pool.config, run, progress.plan, scene.now)
        if run.scope == "pool" and any(lane.disturbed for lane in progress.lanes.values()):
            permit = timing.Permit()  # Half a pool must not stay off until the next window.
        if permit.drain and run.scope != "none" and run.state != "paused":
            if progress not in engaged and (ahead := self.ahead_of(progress, engaged, in_line)):
                permit = timing.Permit(
                    drain=False, act=False, why=f"waiting behind run {ahead.id}, {ahead.title}"
                )
            in_line.append(progress)
        if run.state == "queued":
            run.status = permit.why
            if not permit.drain or not self.freshly_planned(progress, scene.now):
                return
            lifecycle.begin(progress)
        lifecycle.advance(progress, scene, permit)

    def ahead_of(self, progress: Progress, engaged: list[Progress], in_line: list[Progress]) -> Run | None:
        for others in (reversed(in_line), engaged):
            for other in (other for other in others if conflict(progress, other)):
                if other.run.state == "failed" and progress.plan.takes_over:
                    other.run.cancelled_by = f"run {progress.run.id}, which took over"
                    other.become("running", "being undone")
                    self.commit(other)
                return other.run
        return None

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
        added = plan.hosts - progress.plan.hosts
        progress.plan, run.plan_version = plan, run.plan_version + 1
        progress.change.put_plan(run.id, plan)
        if added and run.approved_by:
            run.approved_by, run.expires = None, now + self.pool.config.timeouts.approval
            progress.become("awaiting-approval", f"It now selects {folded(sorted(added))} too.")
        return run.state == "queued"

    def commit(self, progress: Progress) -> None:
        number, tickets = progress.run.id, progress.commit(self.lease)
        if tickets is None:
            # Someone changed the run meanwhile, and the loop has been told.
            self.runs[number] = Progress(self.ledger, number)
        elif progress.finished:
            self.runs.pop(number, None)
        for ticket in tickets or ():
            self.publish(ticket, progress.plan)
