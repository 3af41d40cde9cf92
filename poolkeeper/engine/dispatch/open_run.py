"""One run as the loop holds it in memory, with the changes that this pass has yet to commit."""

import math
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from poolkeeper.engine.model.desired_state import DesiredState
from poolkeeper.engine.model.lane import POOL, Lane
from poolkeeper.engine.model.progress import Progress
from poolkeeper.engine.model.records import Reopening, Ticket
from poolkeeper.engine.model.run import Phase, RunState
from poolkeeper.engine.schedule.moves import Moves
from poolkeeper.engine.store.leadership import Leadership
from poolkeeper.engine.store.ledger import Change
from poolkeeper.engine.store.transaction import encode

SMALLEST_SHARE, LARGEST_BATCH = 32, 250
BATCHES_A_WORKER = 8


class OpenRun(Progress):
    def __init__(self, leadership: Leadership, number: int) -> None:
        self.leadership, self.ledger = leadership, leadership.ledger
        run, self._stored = self.ledger.stored_run(number)
        super().__init__(run, self.ledger.plan(number), self.ledger.lanes(number, run.phase))
        self.closed = False
        self._reset()

    def _reset(self) -> None:
        self.change: Change = self.ledger.change()
        self._edited: dict[tuple[Phase, str], Lane] = {}
        self._leaving: defaultdict[tuple[int, int], list[str]] = defaultdict(list)

    def refresh(self, hosts: Iterable[str]) -> None:
        version = self.run.plan_version
        self.run, self._stored = self.ledger.stored_run(self.run.id)
        if self.run.plan_version != version:
            self.plan = self.ledger.plan(self.run.id)
        self.lanes |= self.ledger.lanes(self.run.id, self.run.phase, hosts)

    def carry_out(self, moves: Moves, opens: float, now: float) -> None:
        """Jobs that end before the run's window `opens` may start on the hosts that it closes."""
        if moves.deadlock:
            text = f"Reopened its hosts, since it was waiting only for {moves.deadlock}, which may need them."
            self.record("started-over", text, hosts=moves.reopen)
        self.reopen(moves.reopen)
        for host in moves.start_over:
            self.lanes[host].notes.found = None
            self.rewind(self.lanes[host])
        for host in moves.let_go:
            self.edit(self.lanes[host]).let_go()
        for host, closing in moves.close.items():
            lane, fits_until = self.lanes[host], max(closing.fits_until, opens)
            lane.due_by, lane.fits_until = closing.due, fits_until if fits_until > now else 0
            lane.window_opens = opens
            lane.close()
        for host in moves.reserve:
            self.edit(self.lanes[host]).reserve()
        for host in set(moves.turns).intersection(moves.go):
            self.lanes[host].turn = "held"
        for host in moves.go:
            self.dispatch(self.lanes[host])
        for host, why in moves.waits.items():
            if self.lanes[host].why != why:
                self.edit(self.lanes[host]).why = why

    def edit(self, lane: Lane) -> Lane:
        self._edited[self.run.phase, lane.host] = lane
        return lane

    def uncommitted(self, phase: Phase) -> dict[str, Lane]:
        return {host: lane for (edited_in, host), lane in self._edited.items() if edited_in == phase}

    def dispatch(self, lane: Lane) -> None:
        if lane.state == "pending":
            lane.why = ""
        self.edit(lane).activate(self.stage_of(lane).acts_at(lane.step))
        self._leaving[lane.stage, lane.step].append(lane.host)

    def rewind(self, lane: Lane) -> None:
        self.edit(lane).move(self.plan.next_stage(lane, self.run.phase), 0, time.time())

    def enter(self, phase: Phase, lanes: Iterable[Lane]) -> None:
        self.run.phase = phase
        self.lanes = {lane.host: lane for lane in lanes}
        for lane in self.lanes.values():
            self.rewind(lane)

    def reopen(self, hosts: list[str]) -> None:
        """Give back hosts that only drain. They start over later."""
        lanes = [self.lanes[host] for host in hosts]
        self.release(lanes)
        for lane in lanes:
            self.rewind(lane)

    def release(self, lanes: Iterable[Lane]) -> None:
        """Drop the run's holds, but not from hosts that it has changed. The watcher then opens them."""
        freed = [lane for lane in lanes if lane.host != POOL and lane.is_out and not lane.was_changed]
        number = self.run.id
        desired = self.change_desired(
            [lane.host for lane in freed], lambda _, state: state.release_run(number)
        )
        self.change.put_reopening({host: Reopening(number, desired[host].serial) for host in desired})
        for lane in freed:
            self.edit(lane).reopen()

    def notice_hosts_put_back(self) -> None:
        """Once the run's hold on a failed host is released, the host counts as out only until it is open."""
        failed = {lane.host: lane for lane in self.in_state("failed") if lane.is_out}
        desired, change = self.ledger.desired(failed), self.ledger.change()
        for host, lane in failed.items():
            if not (state := desired.get(host, DesiredState())).of_run(self.run.id):
                change.put_reopening({host: Reopening(self.run.id, state.serial)})
                self.edit(lane).reopen()
        change.commit()  # At once, since this very pass would give its place to another host.

    def change_desired(
        self, hosts: list[str], edit: Callable[[str, DesiredState], None]
    ) -> dict[str, DesiredState]:
        return (
            self.ledger.change_desired(hosts, edit, self.leadership.fence, run=self.run.id) if hosts else {}
        )

    def become(self, state: RunState, status: str) -> None:
        self.run.state, self.run.status = state, status
        self.record(state, status or state)

    def record(self, kind: str, text: str, **details: Any) -> None:
        self.change.record(kind, text, run=self.run.id, **details)

    @property
    def finished(self) -> bool:
        """A run stays in view while it holds failed hosts, since they count against limits."""
        run = self.run
        if not run.ended or run.orders or run.undo_due:
            return False
        return not (run.state == "failed" and any(lane.is_out for lane in self.in_state("failed")))

    def batches(self, hosts: list[str]) -> list[list[str]]:
        """Several for each further worker, since each step goes to any worker, however busy."""
        workers = len(self.ledger.workers()) if len(hosts) >= 2 * SMALLEST_SHARE else 1
        shares = min(1 + BATCHES_A_WORKER * (workers - 1), len(hosts) // SMALLEST_SHARE)
        count = max(math.ceil(len(hosts) / LARGEST_BATCH), shares)
        size = math.ceil(len(hosts) / count)
        return [hosts[first : first + size] for first in range(0, len(hosts), size)]

    def commit(self) -> list[Ticket] | None:
        """Returns the tickets to publish, or None if this copy of the run turned out to be stale."""
        run, change, finished = self.run, self.change, self.finished
        if (text := encode(run)) == self._stored and not (self._edited or change.events or finished):
            return []
        self.leadership.guard(change)
        change.put_run(run, was=self._stored)
        for phase in {phase for phase, _ in self._edited}:
            change.put_lanes(run.id, phase, self.uncommitted(phase).values())
        tickets = [
            Ticket(uuid.uuid4().hex, run.id, run.phase, stage, step, end, batch)
            for (stage, step), hosts in self._leaving.items()
            for end in [self.plan.stages[stage].chain_end(step)]
            for batch in self.batches(hosts)
        ]
        for ticket in tickets:
            change.put_ticket(ticket)
        if finished:
            change.close_run(run.id)
        self.closed = finished
        self._stored = text
        self._reset()
        return tickets if change.commit() else None
