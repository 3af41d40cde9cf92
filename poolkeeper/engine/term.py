"""One spell of the loop. Only the newest can commit, so what it holds in memory is never stale."""

import uuid

from poolkeeper.engine.ledger import Change, Ledger, key


class Deposed(Exception):
    """A newer term has begun. Everything must be read again."""


class Term:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self._key = ledger, key(ledger.pool, "term")
        self._id = uuid.uuid4().hex
        ledger.redis.set(self._key, self._id)

    def is_current(self) -> bool:
        return bool(self.ledger.redis.get(self._key) == self._id)

    def confirm(self) -> None:
        if not self.is_current():
            raise Deposed

    def guard(self, change: Change) -> None:
        change.expect("GET", self._key, gives=self._id)

    def fence(self, change: Change) -> None:
        self.confirm()
        self.guard(change)
