"""One worker's time as leader of the loop. Only the newest can commit, so its memory is never stale."""

import uuid

from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.ledger import Change, Ledger


class NoLongerLeader(Exception):
    """Another has taken the loop over. Everything must be read again."""


class Leadership:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self._key = ledger, key(ledger.pool, "term")
        self._id = uuid.uuid4().hex
        ledger.redis.set(self._key, self._id)

    def is_current(self) -> bool:
        return bool(self.ledger.redis.get(self._key) == self._id)

    def confirm(self) -> None:
        if not self.is_current():
            raise NoLongerLeader

    def guard(self, change: Change) -> None:
        change.expect("GET", self._key, gives=self._id)

    def fence(self, change: Change) -> None:
        self.confirm()
        self.guard(change)
