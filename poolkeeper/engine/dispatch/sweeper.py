"""Finds tickets that nobody is working on, and hands their lanes back to the loop, once for each loss."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from poolkeeper.engine.dispatch.open_run import OpenRun
from poolkeeper.engine.model.records import Ticket
from poolkeeper.engine.model.run import Phase
from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.ledger import Change, Ledger

GRACE = 2.5
LONGEST_COUNTDOWN = 30


class Suspicion(NamedTuple):
    ticket: Ticket
    since: float
    beats: dict[str, int]

    def is_proved(self, now: float, beats: dict[str, int]) -> bool:
        """A worker lists a ticket only at its next heartbeat, which comes late on an overloaded machine."""
        return now - self.since > GRACE and all(beats[name] > self.beats.get(name, 0) + 1 for name in beats)


class Sweeper:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.suspicions: dict[str, Suspicion] = {}

    def sweep(self) -> None:
        now, tickets = time.monotonic(), self.ledger.tickets()
        workers = self.ledger.workers() if tickets else []
        in_hand = {id for worker in workers for id in worker.tickets}
        beats = {worker.name: worker.beats for worker in workers if not worker.problem}
        earlier, self.suspicions = self.suspicions, {}
        queue = None
        for ticket in tickets.values():
            if ticket.id in in_hand or 0 < (ticket.not_before or 0) - time.time() < LONGEST_COUNTDOWN:
                continue
            suspicion = earlier.get(ticket.id)
            if suspicion is None or suspicion.ticket != ticket:
                suspicion = Suspicion(ticket, now, beats)
            self.suspicions[ticket.id] = suspicion
            if not suspicion.is_proved(now, beats):
                continue
            queue = queue or " ".join(self.ledger.redis.lrange(key(self.ledger.pool, "queue"), 0, -1))
            if ticket.claim or ticket.id not in queue:
                self.revoke(ticket)
            else:
                del self.suspicions[ticket.id]

    def revoke(self, ticket: Ticket) -> None:
        change = self.ledger.change()
        change.expect_ticket(ticket)
        change.expect_no_lease(ticket)
        change.drop_ticket(ticket)
        self.hand_back(change, ticket.run, ticket.phase, ticket.hosts)

    def find_strays(self, runs: Iterable[OpenRun]) -> None:
        """Lanes at work with no ticket, which only a change that Redis replayed in part can leave."""
        ticketed = {(ticket.run, host) for ticket in self.ledger.tickets().values() for host in ticket.hosts}
        for progress in runs:
            run, at_work = progress.run, progress.in_state("active")
            if strays := [lane.host for lane in at_work if (run.id, lane.host) not in ticketed]:
                progress.leadership.guard(change := self.ledger.change())
                self.hand_back(change, run.id, run.phase, strays)

    def hand_back(self, change: Change, run: int, phase: Phase, hosts: list[str]) -> None:
        lanes = [lane for lane in self.ledger.lanes(run, phase, hosts).values() if lane.state == "active"]
        desired, now = self.ledger.desired(hosts), time.time()
        for lane in lanes:
            lane.state, lane.why = "waiting", "a worker, since its own was lost"
            lane.due = min(lane.due, now)
            # A step takes its hold before it commits anything else.
            if lane.host in desired and desired[lane.host].of_run(run):
                lane.close()
        change.put_lanes(run, phase, lanes)
        if lost := [lane.host for lane in lanes]:
            change.record("recovered", "its worker or message was lost", run=run, hosts=lost)
        change.tell_loop(run, hosts)
        change.commit()
