"""Hosts that a run has given back count as out until they are open."""

import time

from poolkeeper.engine.store.ledger import Ledger

REOPENING_COUNTS_FOR = 30  # A dead host never reopens, and must not keep its place for good.


class Reopenings:
    """Timed by a clock that cannot be stepped, which would free their places early."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.first_seen: dict[tuple[str, int], float] = {}

    def out(self) -> dict[str, int]:
        now, reopening, change = time.monotonic(), self.ledger.reopening(), self.ledger.change()
        applied, earlier, out = self.ledger.applied(reopening), self.first_seen, {}
        self.first_seen = {}
        for host, each in reopening.items():
            since = self.first_seen[host, each.serial] = earlier.get((host, each.serial), now)
            if applied.get(host, 0) < each.serial and now - since < REOPENING_COUNTS_FOR:
                out[host] = each.run
            else:
                change.drop_reopening(host)
        change.commit()
        return out
