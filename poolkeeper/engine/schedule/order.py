"""Which run goes first: outages, then whole-pool runs, then runs on named hosts, and last rolling ones."""

from collections.abc import Iterator, Mapping
from typing import get_args

from poolkeeper.engine.model.lane import POOL
from poolkeeper.engine.model.progress import Progress
from poolkeeper.engine.model.records import PoolShutdown
from poolkeeper.engine.model.run import Run, Scope
from poolkeeper.engine.schedule.timing import Permit

RANKS = {scope: rank for rank, scope in enumerate(get_args(Scope))}


def urgency(progress: Progress) -> tuple[int, bool, bool, int]:
    """Sorts the most urgent first. Nothing overtakes a run that has begun to change the whole pool."""
    return RANKS[progress.run.scope], not has_the_pool(progress), not progress.plan.urgent, progress.run.id


def has_the_pool(progress: Progress) -> bool:
    run = progress.run
    return run.scope == "pool" and not run.ended and (bool(run.cancelled_by) or progress.has_hosts)


def behind(ahead: Run) -> str:
    stopped = ", which has stopped and waits for retry, skip or cancel" if ahead.state == "failed" else ""
    return f"waiting behind run {ahead.id}, {ahead.title}{stopped}"


class Line:
    """The runs that are ahead, in one pass over all of them in order of urgency.

    Only the last in each place is kept. So a pass is linear, and a long queue's reasons seldom change.
    """

    def __init__(self, shutdown: PoolShutdown | None) -> None:
        self.shutdown = shutdown
        self.changing_pool: Run | None = None
        self.closing_pool: Run | None = None
        self.last_pool_run: Run | None = None
        self.named: dict[str, Run] = {}  # Hosts that a run on named hosts is busy with, or is about to be.
        self.wanted: dict[str, Run] = {}  # Hosts that a run will reserve as soon as they are free.
        self.in_outage: dict[str, Run] = {}
        self.unheld: dict[str, Run] = {}  # Hosts whose hold `offline` or `online` has yet to change.

    def permit(self, progress: Progress, by_the_clock: Permit) -> Permit:
        """A run that gives way keeps its drains, and its hosts in mid-change finish."""
        if self.waits_for_start(progress) and self.shutdown:
            why = f"waiting for `poolkeeper start`, since run {self.shutdown.run} turned the pool off"
        elif ahead := self.run_ahead_of(progress):
            why = behind(ahead)
        else:
            return by_the_clock
        return Permit(close=False, act=False, why=why)

    def waits_for_start(self, progress: Progress) -> bool:
        """A run from before a shutdown would otherwise turn daemons on again, with nobody watching."""
        run = progress.run
        if run.has_fixed_times or not (self.shutdown and run.takes_hosts):
            return False
        if progress.plan.takes_over or run.id == self.shutdown.run:
            return False
        return run.created < self.shutdown.ended

    def run_ahead_of(self, progress: Progress) -> Run | None:
        match progress.run.scope, progress.run.started:
            case "pool", None:
                return self.last_pool_run
            case "pool", _:
                return None if has_the_pool(progress) else self.closing_pool
            case "hosts", None:
                ahead = (self.named[host] for host in progress.plan.hosts if host in self.named)
                return max(ahead, key=lambda run: run.id, default=self.changing_pool)
            case "rolling", _:
                return self.closing_pool
        return None

    def hosts_to_leave(self, progress: Progress) -> list[Mapping[str, Run]]:
        """The hosts that it must leave to a run that is ahead."""
        match progress.run.scope:
            case "holds":
                return [self.unheld]
            case "rolling":
                return [self.in_outage, self.wanted, self.named]
            case "hosts" | "pool" if self.wanted and not progress.has_hosts:
                # One that has hosts must finish, since the other may be waiting for them.
                return [self.in_outage, self.wanted]
            case "hosts" | "pool":
                return [self.in_outage]
        return []

    def join(self, progress: Progress, wants_to_go: bool) -> None:
        run = progress.run
        if run.has_fixed_times and not run.ended:
            near = (lane for lane in progress.open_lanes if lane.notes.outage_is_near and lane.is_out)
            self.in_outage |= dict.fromkeys((lane.host for lane in near if not lane.notes.is_overdue), run)
        elif has_the_pool(progress):
            self.changing_pool = self.closing_pool = self.last_pool_run = run
        elif not wants_to_go or self.waits_for_start(progress):
            return
        elif run.scope == "pool":
            self.last_pool_run = run
            # While it waits with nothing closed, as for jobs that need an open pool, others need not.
            if (
                not run.started
                or any(lane.is_out for lane in progress.open_lanes)
                or any(busy_with(progress))
            ):
                self.closing_pool = run
        elif run.scope == "hosts":
            self.named |= dict.fromkeys(busy_with(progress), run)
        elif run.scope == "holds":
            unheld = (lane.host for lane in progress.open_lanes if not lane.notes.hold_changed)
            self.unheld |= dict.fromkeys(unheld if run.started else progress.plan.hosts, run)
            self.unheld.pop(POOL, None)


def busy_with(progress: Progress) -> Iterator[str]:
    """Its hosts, but for those where it only waits, perhaps for days."""
    if not progress.run.started:
        yield from progress.plan.hosts
        return
    lanes = progress.open_lanes
    stage = min((lane.stage for lane in lanes), default=0)
    if not all(lane.wait for lane in lanes if lane.stage == stage):
        yield from (lane.host for lane in lanes if not lane.wait and lane.host != POOL)
