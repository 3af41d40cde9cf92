"""Finds tickets that nobody is working on, and hands their lanes back to the loop, once for each loss."""

import time
from typing import NamedTuple

from poolkeeper.engine.ledger import Ledger, key
from poolkeeper.engine.records import Ticket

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
            if not suspicion.is_proved(now, beats):
                self.suspicions[ticket.id] = suspicion
                continue
            queue = queue or " ".join(self.ledger.redis.lrange(key(self.ledger.pool, "queue"), 0, -1))
            if ticket.claim or ticket.id not in queue:
                self.revoke(ticket)

    def revoke(self, ticket: Ticket) -> None:
        lanes = self.ledger.lanes(ticket.run, ticket.phase, ticket.hosts).values()
        marks, now = self.ledger.marks(ticket.hosts), time.time()
        for lane in lanes:
            lane.state, lane.why = "waiting", "a worker, since its own was lost"
            lane.due = min(lane.due, now)
            # A step takes or releases its hold before it commits anything else.
            lane.held = lane.host in marks and marks[lane.host].of_run(ticket.run) is not None
        change = self.ledger.change()
        change.expect_ticket(ticket)
        change.drop_ticket(ticket)
        change.put_lanes(ticket.run, ticket.phase, lanes)
        change.record("recovered", "its worker or message was lost", run=ticket.run, hosts=ticket.hosts)
        change.tell_loop(ticket.run, ticket.hosts)
        change.commit()
