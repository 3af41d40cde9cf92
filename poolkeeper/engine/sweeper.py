"""Finds tickets that nobody is working on, and hands their lanes back to the loop, once for each loss."""

import time

from poolkeeper.engine.ledger import Ledger, key
from poolkeeper.engine.records import Ticket

GRACE = 2.5  # Several heartbeats, since a worker lists a ticket only at its next one.


class Sweeper:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.suspects: dict[str, tuple[Ticket, float]] = {}

    def sweep(self) -> None:
        now, tickets = time.monotonic(), self.ledger.tickets()
        in_hand = {id for worker in self.ledger.workers() for id in worker.tickets} if tickets else set()
        earlier, self.suspects = self.suspects, {}
        queue = None
        for ticket in tickets.values():
            if ticket.id in in_hand or 0 < (ticket.not_before or 0) - time.time() < 30:
                continue
            seen, since = earlier.get(ticket.id, (ticket, now))
            self.suspects[ticket.id] = ticket, since if seen == ticket else now
            if seen == ticket and now - since > GRACE:
                queue = queue or " ".join(self.ledger.redis.lrange(key(self.ledger.pool, "queue"), 0, -1))
                if ticket.id in queue and not ticket.claim:
                    del self.suspects[ticket.id]
                else:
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
