"""One run as the loop holds it in memory, with the changes that this pass has yet to commit."""

import math
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from poolkeeper.engine.ledger import Change
from poolkeeper.engine.marks import Marks
from poolkeeper.engine.plan import Plan, Stage
from poolkeeper.engine.records import POOL, Lane, Phase, Reopening, RunState, Ticket
from poolkeeper.engine.term import Term
from poolkeeper.engine.transaction import encode

SMALLEST_SHARE, LARGEST_BATCH = 32, 250


class Progress:
    def __init__(self, term: Term, number: int) -> None:
        self.term, self.ledger = term, term.ledger
        self.run, self._stored = self.ledger.stored_run(number)
        self.lanes = self.ledger.lanes(number, self.run.phase) if self.run.started else {}
        self.closed = False
        self._reset()

    def _reset(self) -> None:
        self.change: Change = self.ledger.change()
        self._edited: dict[tuple[Phase, str], Lane] = {}
        self._leaving: defaultdict[tuple[int, int], list[str]] = defaultdict(list)

    @cached_property
    def plan(self) -> Plan:
        return self.ledger.plan(self.run.id)

    def refresh(self, hosts: Iterable[str]) -> None:
        self.run, self._stored = self.ledger.stored_run(self.run.id)
        self.lanes |= self.ledger.lanes(self.run.id, self.run.phase, hosts)

    def stage_of(self, lane: Lane) -> Stage:
        return self.plan.stages[lane.stage]

    def in_state(self, *states: str) -> list[Lane]:
        return [lane for lane in self.lanes.values() if lane.state in states]

    @property
    def busy(self) -> list[Lane]:
        """Lanes that must be left to go on before the run can stop."""
        return [lane for lane in self.lanes.values() if lane.state == "active" or (lane.open and lane.acting)]

    @property
    def engaged(self) -> bool:
        """Whether it has its turn, and hosts in hand. A pool that was turned off is kept to the end."""
        whole_pool = self.run.scope == "pool"
        return self.run.has_turn and any(
            (lane.open and (lane.held or lane.placed))
            or (lane.disturbed and (lane.open or whole_pool))
            or lane.state == "active"
            for lane in self.lanes.values()
        )

    def edit(self, lane: Lane) -> Lane:
        self._edited[self.run.phase, lane.host] = lane
        return lane

    def uncommitted(self, phase: Phase) -> dict[str, Lane]:
        return {host: lane for (edited_in, host), lane in self._edited.items() if edited_in == phase}

    def dispatch(self, lane: Lane) -> None:
        self.edit(lane).activate(self.stage_of(lane).acts_at(lane.step))
        self._leaving[lane.stage, lane.step].append(lane.host)

    def rewind(self, lane: Lane) -> None:
        self.edit(lane).move(self.plan.next_stage(lane, self.run.phase), 0, time.time())

    def enter(self, phase: Phase, lanes: Iterable[Lane]) -> None:
        self.run.phase = phase
        self.lanes = {lane.host: lane for lane in lanes}
        for lane in self.lanes.values():
            self.rewind(lane)

    def release(self, lanes: Iterable[Lane]) -> None:
        """Drop the run's holds, but not from hosts that it has disturbed. The loop then reopens them."""
        freed = [lane for lane in lanes if lane.host != POOL and lane.held and not lane.disturbed]
        number = self.run.id
        marks = self.amend([lane.host for lane in freed], lambda _, marks: marks.release_run(number))
        self.change.put_reopening({host: Reopening(number, marks[host].serial) for host in marks})
        for lane in freed:
            self.edit(lane).held = False

    def amend(self, hosts: list[str], amendment: Callable[[str, Marks], None]) -> dict[str, Marks]:
        return self.ledger.amend(hosts, amendment, self.term.fence, run=self.run.id) if hosts else {}

    def become(self, state: RunState, status: str) -> None:
        self.run.state, self.run.status = state, status
        self.record(state, status or state)

    def record(self, kind: str, text: str, **details: Any) -> None:
        self.change.record(kind, text, run=self.run.id, **details)

    @property
    def finished(self) -> bool:
        """A rolling run stays in view while it holds failed hosts, since they count against limits."""
        run = self.run
        if not run.ended or run.orders:
            return False
        return not (run.state == "failed" and run.scope == "rolling" and self.left_out())

    def left_out(self) -> list[str]:
        """The failed hosts that it still holds. An admin may have put one back by hand."""
        marks = self.ledger.marks(lane.host for lane in self.in_state("failed") if lane.held)
        return [host for host, each in marks.items() if each.of_run(self.run.id)]

    def batches(self, hosts: list[str]) -> list[list[str]]:
        """At least one for each worker, where there are hosts enough to share."""
        workers = len(self.ledger.workers()) if len(hosts) >= 2 * SMALLEST_SHARE else 1
        count = max(math.ceil(len(hosts) / LARGEST_BATCH), min(workers, len(hosts) // SMALLEST_SHARE))
        size = math.ceil(len(hosts) / count)
        return [hosts[first : first + size] for first in range(0, len(hosts), size)]

    def commit(self) -> list[Ticket] | None:
        """Returns the tickets to publish, or None if this copy of the run turned out to be stale."""
        run, change, finished = self.run, self.change, self.finished
        if (text := encode(run)) == self._stored and not (self._edited or change.events or finished):
            return []
        self.term.guard(change)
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
