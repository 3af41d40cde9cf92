"""One run as the loop holds it in memory, with the changes that this pass has yet to commit."""

import time
import uuid
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from poolkeeper.engine.ledger import Change, Ledger
from poolkeeper.engine.plan import Plan, Stage
from poolkeeper.engine.records import POOL, Lane, Phase, RunState, Ticket
from poolkeeper.engine.transaction import encode

BATCH = 250


class Progress:
    def __init__(self, ledger: Ledger, number: int) -> None:
        self.ledger = ledger
        self.run, self._stored = ledger.stored_run(number)
        self.lanes = ledger.lanes(number, self.run.phase) if self.run.started else {}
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
        """Whether it has hosts in hand."""
        return any(
            (lane.open and (lane.held or lane.placed or lane.disturbed)) or lane.state == "active"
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
        self.ledger.amend(
            [lane.host for lane in freed], lambda _, marks: marks.release_run(number), run=number
        )
        for lane in freed:
            self.edit(lane).held = False

    def become(self, state: RunState, status: str) -> None:
        self.run.state, self.run.status = state, status
        self.record(state, status or state)

    def record(self, kind: str, text: str, **details: Any) -> None:
        self.change.record(kind, text, run=self.run.id, **details)

    @property
    def finished(self) -> bool:
        """A run with failed hosts stays in view, since they count against limits."""
        over = self.run.ended and not self.run.orders
        return bool(over and (self.run.state != "failed" or not self.in_state("failed")))

    def commit(self, lease: tuple[str, str]) -> list[Ticket] | None:
        """Returns the tickets to publish, or None if this copy of the run turned out to be stale."""
        run, change = self.run, self.change
        if (text := encode(run)) == self._stored and not (self._edited or change.events or self.finished):
            return []
        change.expect("GET", lease[0], gives=lease[1])
        change.put_run(run, was=self._stored)
        for phase in {phase for phase, _ in self._edited}:
            change.put_lanes(run.id, phase, self.uncommitted(phase).values())
        tickets = [
            Ticket(uuid.uuid4().hex, run.id, run.phase, stage, step, end, hosts[first : first + BATCH])
            for (stage, step), hosts in self._leaving.items()
            for end in [self.plan.stages[stage].chain_end(step)]
            for first in range(0, len(hosts), BATCH)
        ]
        for ticket in tickets:
            change.put_ticket(ticket)
        if self.finished:
            change.close_run(run.id)
        self._stored = text
        self._reset()
        return tickets if change.commit() else None
