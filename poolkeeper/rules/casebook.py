"""Every rule's cases, in the ledger.

POOL:cases            hash: "RULE HOST" -> Case
POOL:rules            hash: rule -> RuleStatus
POOL:cases-version    grows with each change to those two, which counts only if made on the latest version
POOL:rules-wake       list: anything in it wakes the rules
"""

from collections import defaultdict
from copy import copy

from msgspec.json import decode
from msgspec.structs import replace

from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.ledger import Change, Ledger
from poolkeeper.rules.case import Case, RuleStatus

CUT_SHORT = "cut short"
"""Wakes the rules to say that a notification has left out some alerts."""


class Outdated(Exception):
    """Someone else has changed the cases since they were read."""


class Casebook:
    """Edit `cases` and `statuses` freely, then `save`."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._cases_key, self._rules_key, self._version_key = (
            key(ledger.pool, name) for name in ("cases", "rules", "cases-version")
        )
        reading = ledger.redis.pipeline().get(self._version_key)
        self._version, cases, statuses = reading.hgetall(self._cases_key).hgetall(self._rules_key).execute()
        self.cases = defaultdict[str, dict[str, Case]](dict)
        for name, text in cases.items():
            rule, _, host = name.partition(" ")
            self.cases[rule][host] = decode(text, type=Case)
        self.statuses = defaultdict(RuleStatus, {r: decode(t, type=RuleStatus) for r, t in statuses.items()})
        self._stored = self._snapshot()

    def _snapshot(self) -> dict[str, dict[str, object]]:
        """Without the time of each look, or every look at a host would be a write."""
        cases = ((rule, host, case) for rule, own in self.cases.items() for host, case in own.items())
        return {
            self._cases_key: {f"{rule} {host}": replace(case, observed_at=0) for rule, host, case in cases},
            self._rules_key: {
                rule: copy(each) for rule, each in self.statuses.items() if each != RuleStatus()
            },
        }

    def is_current(self) -> bool:
        return bool(self.ledger.redis.get(self._version_key) == self._version)

    def add_to(self, change: Change) -> None:
        """Make the edits part of a change. If that is not committed, this casebook is of no further use."""
        if not self.is_current():
            raise Outdated
        if (present := self._snapshot()) == self._stored:
            return
        change.expect("GET", self._version_key, gives=self._version)
        self._version = str(int(self._version or 0) + 1)
        change.write("SET", self._version_key, self._version)
        for name, records in present.items():
            stored = self._stored[name]
            change.write_fields(name, {k: each for k, each in records.items() if each != stored.get(k)})
            for gone in stored.keys() - records.keys():
                change.write("HDEL", name, gone)
        self._stored = present

    def save(self, change: Change) -> None:
        self.add_to(change)
        if not change.commit():
            raise Outdated


def stored_case(ledger: Ledger, rule: str, host: str) -> Case | None:
    return ledger.records(Case, key(ledger.pool, "cases"), [name := f"{rule} {host}"]).get(name)


def wake(ledger: Ledger, why: str = "news") -> None:
    name = key(ledger.pool, "rules-wake")
    ledger.redis.pipeline().lrem(name, 0, why).rpush(name, why).execute()


def sleep(ledger: Ledger, seconds: float) -> str:
    """Until the rules are woken, if that is sooner. Returns why they were."""
    woken = ledger.redis.blpop([key(ledger.pool, "rules-wake")], seconds)
    return str(woken[1]) if woken else ""
