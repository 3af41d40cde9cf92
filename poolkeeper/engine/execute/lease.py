"""A worker's claim on a ticket. The sweeper cannot take it until every call made under it is over."""

import threading
import time
import uuid

from msgspec.structs import replace

from poolkeeper.engine.model.records import Ticket
from poolkeeper.engine.store.ledger import Change, Ledger
from poolkeeper.fence import START_WITHIN, Superseded

FRESH_FOR = 1.0


class Lease:
    def __init__(self, ledger: Ledger, ticket: Ticket, longest_call: float) -> None:
        self.ticket = replace(ticket, claim=uuid.uuid4().hex)
        self._ledger, self._lasts = ledger, START_WITHIN + longest_call
        self._renewing, self._renewed = threading.Lock(), time.monotonic()
        change = self._renewal()
        change.expect_ticket(ticket)
        change.put_ticket(self.ticket)
        if not change.commit():
            raise Superseded

    def confirm(self) -> float:
        # Every call of every thread comes here, so the lock is taken only to renew.
        if time.monotonic() - self._renewed > FRESH_FOR:
            self._renew()
        return self._renewed

    def _renew(self) -> None:
        with self._renewing:
            if (now := time.monotonic()) - self._renewed > FRESH_FOR:
                # In this order: a ticket that is ours after the renewal stays ours until that ends.
                self._renewal().commit()
                stored = self._ledger.tickets([self.ticket.id]).get(self.ticket.id)
                if stored is None or stored.claim != self.ticket.claim:
                    raise Superseded
                self._renewed = now

    def _renewal(self) -> Change:
        change = self._ledger.change()
        change.put_lease(self.ticket, self._lasts)
        return change
