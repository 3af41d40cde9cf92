"""Conditions that are an alert. Notifications make them quick, and polling makes them right.

POOL:alerts            hash: a digest of an alert's labels -> KnownAlert
POOL:alerts-version    grows with each change to that
"""

import hashlib
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import Refused
from poolkeeper.pool.selection import Directory
from poolkeeper.rules.alertmanager import Alert, Alertmanager
from poolkeeper.rules.case import Observation
from poolkeeper.values import printable

RESOLVED_KEPT = 600  # Meanwhile a replica's late "firing" is known for what it is.
FIRING_KEPT = 25 * 3600  # Alertmanager repeats itself every 4 hours, unless told otherwise.
REFILLED_AFTER = 300  # A restarted Alertmanager lists nothing until Prometheus sends its alerts again.
LONGEST_SUMMARY = 200


class KnownAlert(Struct, omit_defaults=True):
    """`listed_by` is when the Alertmanager that last listed it had started."""

    host: str
    labels: dict[str, str]
    summary: str
    starts: float
    resolved: bool
    heard: float
    listed_by: float = 0

    def is_kept(self, now: float) -> bool:
        return now - self.heard < (RESOLVED_KEPT if self.resolved else FIRING_KEPT)


def matches(wanted: Mapping[str, str], labels: Mapping[str, str]) -> bool:
    return all(labels.get(name, "") == text for name, text in wanted.items())


def host_of(alert: Alert, label: str, directory: Directory) -> str | None:
    name = re.sub(r":\d+\Z", "", alert.labels.get(label, "")).lower().rstrip(".")
    try:
        return directory.find(name)
    except Refused:
        return None  # Two hosts have that short name.


def identify(alerts: Iterable[Alert], label: str, directory: Directory) -> Iterator[tuple[str, KnownAlert]]:
    """Those that are about a host of the pool, each with its digest."""
    for alert in alerts:
        if host := host_of(alert, label, directory):
            words = alert.labels.get("alertname"), (alert.annotations or {}).get("summary")
            summary = printable(": ".join(filter(None, words)))[:LONGEST_SUMMARY]
            digest = hashlib.sha256(msgspec.json.encode(alert.labels, order="sorted")).hexdigest()[:20]
            starts = round(alert.starts_at.timestamp(), 3) if alert.starts_at.year > 1 else time.time()
            yield (
                digest,
                KnownAlert(host, alert.labels, summary, starts, alert.status == "resolved", time.time()),
            )


def known_alerts(ledger: Ledger) -> dict[str, KnownAlert]:
    return ledger.records(KnownAlert, key(ledger.pool, "alerts"))


def edit_alerts(ledger: Ledger, edit: Callable[[dict[str, KnownAlert]], None]) -> None:
    name, version = key(ledger.pool, "alerts"), key(ledger.pool, "alerts-version")
    while True:
        change, now = ledger.change(), time.time()
        change.expect("GET", version, gives=ledger.redis.get(version))
        stored = known_alerts(ledger)
        edit(edited := {digest: alert for digest, alert in stored.items() if alert.is_kept(now)})
        change.write("INCR", version)
        change.write_fields(name, {digest: a for digest, a in edited.items() if a != stored.get(digest)})
        for digest in stored.keys() - edited.keys():
            change.write("HDEL", name, digest)
        if edited == stored or change.commit():
            return


def take_notified(ledger: Ledger, notified: list[tuple[str, KnownAlert]]) -> None:
    """They may come twice, and in any order. A later start wins, and then its end."""

    def edit(known: dict[str, KnownAlert]) -> None:
        for digest, alert in notified:
            old = known.get(digest, alert)
            if (alert.starts, alert.resolved) >= (old.starts, old.resolved):
                known[digest] = replace(alert, listed_by=old.listed_by)

    edit_alerts(ledger, edit)


def fetch(
    alertmanager: Alertmanager, wanted: Mapping[str, str], directory: Directory
) -> dict[str, KnownAlert]:
    firing = (alert for alert in alertmanager.alerts() if matches(wanted, alert.labels))
    return dict(identify(firing, alertmanager.settings.host_label, directory))


def poll(ledger: Ledger, alertmanager: Alertmanager, wanted: Mapping[str, str], directory: Directory) -> None:
    """A notification can be lost, cut short, or swallowed by a silence. The listing is the truth."""
    began = time.time()
    listed, started = fetch(alertmanager, wanted, directory), alertmanager.started()

    def edit(known: dict[str, KnownAlert]) -> None:
        for digest, alert in known.items():
            is_complete = alert.listed_by == started or began - started > REFILLED_AFTER
            is_gone = matches(wanted, alert.labels) and digest not in listed and is_complete
            if is_gone and not alert.resolved and alert.heard < began:
                known[digest] = replace(alert, resolved=True, heard=began)
        for digest, alert in listed.items():
            if digest not in known or known[digest].heard < began:
                known[digest] = replace(alert, heard=began, listed_by=started)

    edit_alerts(ledger, edit)


def observe(
    wanted: Mapping[str, str], known: Iterable[KnownAlert], watched: Iterable[str], now: float
) -> dict[str, Observation]:
    """Of the hosts where such an alert fires, and of the `watched`."""
    firing = (
        each for each in known if not each.resolved and each.is_kept(now) and matches(wanted, each.labels)
    )
    found = {alert.host: Observation(True, now, alert.summary or "an alert fires") for alert in firing}
    return dict.fromkeys(watched, Observation(False, now)) | found
