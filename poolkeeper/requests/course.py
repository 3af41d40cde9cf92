"""When each host of a run drained, was down, was proved and came back, from the run's events."""

import threading
import time
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.json import decode

from poolkeeper.engine.model.lane import POOL
from poolkeeper.engine.model.records import Event
from poolkeeper.engine.model.run import Run
from poolkeeper.engine.step import STEPS
from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.ledger import Ledger, event_ids, mention
from poolkeeper.requests.core_use import CoreSpan, CoreUse, core_use
from poolkeeper.steps.collector import Advertised
from poolkeeper.steps.daemons import On
from poolkeeper.steps.gate import Closed, Reopened
from poolkeeper.steps.outage import Announced, NoticeInForce
from poolkeeper.steps.proof import Proved

MOST_SHOWN = 60
Phase = Literal["draining", "down", "proving", "back", "failed"]


class Turn(NamedTuple):
    """A host entered `phase` at `time`."""

    phase: Phase
    time: float


class Span(Struct):
    """Times are in seconds since 1970."""

    phase: Phase
    start: float
    end: float


class HostCourse(Struct):
    name: str
    spans: list[Span]


class Course(Struct):
    """`left_out` counts the hosts that have been out of service and are not among `hosts`."""

    start: float
    end: float
    hosts: list[HostCourse]
    left_out: int
    cores: CoreUse


def phase_after(event: Event, phase: Phase) -> Phase:
    """Any event of a step shows that the host has reached that step."""
    if event.kind == "host-failed":
        return "back" if phase == "back" else "failed"
    if event.kind == "started-over":
        return "draining" if event.step and phase != "back" else phase
    step, is_done = STEPS.get(event.step), event.kind in ("changed", "confirmed")
    if step is None:
        return "back" if event.kind == "released" and phase in ("draining", "failed") else phase
    if not (is_done or event.kind == "waiting") or step in (Announced, NoticeInForce):
        return phase
    if step.disrupts:
        return "down"
    if issubclass(step, Closed):
        return "draining" if is_done and phase in ("back", "failed") else phase
    if issubclass(step, Reopened):
        # An upgrade lets go of its hosts while their daemons are still off.
        return "back" if is_done and phase != "down" else phase
    is_up = issubclass(step, Advertised | Proved) or (issubclass(step, On) and is_done)
    return "proving" if is_up and phase in ("down", "failed") else phase


class Replay:
    """Each event is read once, since a run over 10,000 hosts has very many."""

    def __init__(self, ledger: Ledger, run: int, created: float) -> None:
        self._ledger, self._run, self._lock = ledger, run, threading.Lock()
        self._created, self._next = created, ""
        self._turns: dict[str, list[Turn]] = {}

    def turns(self, ended: float | None) -> dict[str, list[Turn]]:
        first, last = event_ids(self._created, ended)
        own = mention("run", self._run)
        with self._lock:
            while page := self._ledger.redis.xrange(key("events"), self._next or first, last, count=2000):
                for text in (entry["event"] for _, entry in page if own in entry["event"]):
                    self._take(decode(text, type=Event))
                self._next = f"({page[-1][0]}"
            return {host: list(turns) for host, turns in self._turns.items()}

    def _take(self, event: Event) -> None:
        for host in event.hosts if event.run == self._run else ():
            was = self._turns[host][-1].phase if host in self._turns else "back"
            if host != POOL and (phase := phase_after(event, was)) != was:
                self._turns.setdefault(host, []).append(Turn(phase, event.time))


replay_of = lru_cache(16)(Replay)


def turns_of(ledger: Ledger, run: Run) -> dict[str, list[Turn]]:
    """Only of the hosts that have been out of service."""
    turns = replay_of(ledger, run.id, run.created).turns(run.ended)
    # Not every workflow ends by reopening its hosts.
    unfinished = [host for host, each in turns.items() if each[-1].phase != "back"]
    for host, lane in ledger.lanes(run.id, hosts=unfinished).items():
        if lane.state == "done" and not lane.is_out:
            turns[host].append(Turn("back", max(lane.since, turns[host][-1].time)))
    return turns


def of(ledger: Ledger, run: Run) -> Course:
    end = run.ended or time.time()
    spans = {host: spans_of(turns, end) for host, turns in turns_of(ledger, run).items()}
    # An outage may be announced weeks before a host goes out.
    start = min((each[0].start for each in spans.values()), default=run.started or end)
    cores = ledger.cores(ledger.plan(run.id).hosts)
    out = [
        CoreSpan(span.start, span.end, cores.get(host, 0), may_run_jobs=span.phase == "draining")
        for host, its_spans in spans.items()
        for span in its_spans
        if span.phase != "back"
    ]

    def interest(host: str) -> tuple[bool, bool, float]:
        last = spans[host][-1]
        return last.phase != "failed", last.phase == "back", -last.start

    shown = sorted(sorted(spans, key=interest)[:MOST_SHOWN], key=lambda host: (spans[host][0].start, host))
    hosts = [HostCourse(host, spans[host]) for host in shown]
    use = core_use(ledger, run.id, start, end, sum(cores.values()), out)
    return Course(start, end, hosts, len(spans) - len(shown), use)


def spans_of(turns: list[Turn], end: float) -> list[Span]:
    ends = [*(turn.time for turn in turns[1:]), end]
    return [Span(phase, start, max(start, until)) for (phase, start), until in zip(turns, ends, strict=True)]
