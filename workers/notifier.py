"""Tells people what needs them, through Apprise. It only follows the events, so it can delay no run.

POOL:notified      hash: a digest of each URL -> how far through the events it has been told
run:ID:overdue     set: the long waits that have been reported
"""

import hashlib
import logging
import re
import time
from collections import defaultdict
from pathlib import Path

import structlog
lazy import apprise

from poolkeeper.engine.model.records import Event
from poolkeeper.engine.model.run import Run
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import NotFound, Refused
from poolkeeper.pool.selection import folded
from poolkeeper.requests import tokens
from poolkeeper.rules.rule import VIA as RULE
from poolkeeper.values import printable, read_text, span
from poolkeeper.workers.back_off import BackOff

HEADLINES = {
    "awaiting-approval": "needs approval",
    "succeeded": "succeeded",
    "failed": "failed",
    "cancelled": "was cancelled",
    "host-failed": "has a failed host",
    "long-wait": "is waiting unusually long",
    **dict.fromkeys(["window-failed", "hold-broken", "freeze", "thaw", "token-expires"], ""),
    **dict.fromkeys(["rule-failed", "rule-unknown", "needs-a-person", "breaker", "late"], ""),
}
ENDS = ("succeeded", "failed", "cancelled", "host-failed")
TICK = 2.0
LONGEST_PAUSE = 300
STALE = 86400
MOST_LINES = 20
LONGEST_LINE = 700

log = structlog.get_logger()


class Notifier:
    def __init__(self, pool: Pool, worker: str) -> None:
        self.pool, self.ledger, self.worker = pool, pool.ledger, worker
        self.back_off = BackOff(TICK, LONGEST_PAUSE)
        self.looked = 0.0

    def tick(self) -> float:
        path = self.pool.config.notify.urls_file
        if path and self.ledger.leads(self.worker):
            try:
                urls = read_urls(path)
            except Refused as refusal:
                log.error("no notification can be sent", why=str(refusal))
                return 60
            for line, url in urls.items():
                self.catch_up(url, f"{path}, line {line}")
        return TICK

    def catch_up(self, url: str, shown: str) -> None:
        """Each URL has a place of its own in the events, so one that was down misses nothing."""
        places, name = key(self.pool.name, "notified"), hashlib.sha256(url.encode()).hexdigest()[:16]
        if self.back_off.is_paused(name):
            return
        self.ledger.redis.hsetnx(places, name, int((time.time() - 30) * 1000))
        if not (news := self.ledger.events_after(self.ledger.redis.hget(places, name), 0)):
            return
        events = [event for _, event in news if self.matters(event)]
        if not events or send(url, f"poolkeeper: pool {self.pool.name}", digest(self.ledger, events)):
            self.ledger.redis.hset(places, name, news[-1][0])
            self.back_off.reset(name)
        else:
            log.warning("a notification was not delivered, and will be sent again", to=shown)
            self.back_off.pause(name)

    def matters(self, event: Event) -> bool:
        if event.pool != self.pool.name or event.kind not in HEADLINES or time.time() - event.time > STALE:
            return False
        return not (event.kind in ENDS and self.is_a_rules(event.run))

    def is_a_rules(self, run: int | None) -> bool:
        """The rule itself tells people, once, if its runs come to nothing."""
        try:
            return self.ledger.run(run or 0).request.via == RULE
        except NotFound:
            return False

    def look_for_expiring_tokens(self) -> float:
        if not self.ledger.leads(self.worker):
            return TICK
        tokens.warn_of_expiry(self.ledger)
        return 60

    def look_for_long_waits(self) -> float:
        patience = self.pool.config.notify.long_wait
        if time.monotonic() - self.looked > min(60, patience / 2) and self.ledger.leads(self.worker):
            self.looked = time.monotonic()
            for run in self.ledger.read_open_runs():
                self.report_long_waits(run, patience)
        return TICK

    def report_long_waits(self, run: Run, patience: float) -> None:
        """Once for each host and step. A wait for a window or for a time is not unusual."""
        before, waits = time.time() - patience, {}
        if (
            run.state == "queued"
            and not run.request.window
            and max(run.created, run.request.at or 0) < before
        ):
            waits["queued"] = "", run.status or "its turn"
        elif run.state == "running" and run.created < before:
            for lane in self.ledger.lanes(run.id, run.phase).values():
                if lane.state == "waiting" and 0 < max(lane.since, lane.due_by) < before:
                    waits[f"{lane.host} {lane.stage} {lane.step}"] = lane.host, lane.why
        reported, change = key("run", run.id, "overdue"), self.ledger.change()
        hosts = defaultdict[str, list[str]](list)
        for wait in sorted(waits.keys() - self.ledger.redis.smembers(reported)) if waits else ():
            host, why = waits[wait]
            hosts[why] += [host] if host else []
            change.write("SADD", reported, wait)
            change.write("EXPIRE", reported, str(int(self.pool.config.keep_history)))
        for why, names in hosts.items():
            change.record("long-wait", f"over {span(patience)}: {why}", run=run.id, hosts=names)
        change.commit()


def read_urls(path: Path) -> dict[int, str]:
    lines = enumerate(map(str.strip, read_text(path).splitlines()), 1)
    return {number: line for number, line in lines if line and not line.startswith("#")}


def digest(ledger: Ledger, events: list[Event]) -> str:
    """One message for many events. Those that wait for a person come first, lest they be cut."""
    events = sorted(events, key=lambda event: event.kind in ("succeeded", "cancelled", "host-failed"))
    lines = [inert(notice(ledger, event))[:LONGEST_LINE] for event in events[:MOST_LINES]]
    return "\n".join(lines + [f"And {len(events) - MOST_LINES} more."] * (len(events) > MOST_LINES))


def notice(ledger: Ledger, event: Event) -> str:
    text = f"{folded(event.hosts)}: {event.text}" if event.hosts else event.text
    try:
        run = ledger.run(event.run or 0)
    except NotFound:
        return text
    if event.kind == "awaiting-approval":
        text = f"To approve it: poolkeeper approve {run.id}"
    reason = f", for {run.request.reason}" if run.request.reason else ""
    return f"Run {run.id} {HEADLINES[event.kind]}. {text} ({run.title}, by {run.request.by}{reason})"


def inert(text: str) -> str:
    """A zero-width space keeps a chat service from reading a mention, a link or a tag into it."""
    return re.sub(r"(?i)<|\](?=\()|@(?=all|channel|here|everyone|room)", "\\g<0>\u200b", printable(text))


def send(url: str, title: str, body: str) -> bool:
    logging.getLogger("apprise").disabled = True  # It logs URLs, and those hold secrets.
    service = apprise.Apprise.instantiate(url)
    if service is None:
        return False
    # By default a message that is too long for the service is sent whole, and would be refused for ever.
    if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
        service.overflow_mode = apprise.OverflowMode.SPLIT
    return bool(apprise.Apprise(service).notify(body, title, body_format=apprise.NotifyFormat.TEXT))
