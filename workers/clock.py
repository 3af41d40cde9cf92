"""Makes the request that a window carries, once for each opening, and early enough for hosts to drain.

Its one key, POOL:windows, is a hash: window -> Fired.
"""

import time

import msgspec
from msgspec import Struct

from poolkeeper import windows
from poolkeeper.engine.model.run import Run
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.store.keys import key
from poolkeeper.errors import NotFound, Trouble
from poolkeeper.requests import agenda
from poolkeeper.requests.handler import RequestHandler
from poolkeeper.requests.planning import write_plan
from poolkeeper.sections import Window
from poolkeeper.values import clock

TICK = 1.0
SOONEST_LOOK, LATEST_LOOK = 5, 3600


class Fired(Struct):
    """The last opening that was dealt with, and the window's latest run."""

    start: float
    run: int


class Clock:
    def __init__(self, pool: Pool, worker: str) -> None:
        self.pool, self.ledger, self.worker = pool, pool.ledger, worker
        self.key = key(pool.name, "windows")
        self.next_look: dict[str, tuple[Window, float]] = {}
        self.complaints: dict[str, str] = {}

    def tick(self) -> float:
        known = windows.of_pool(self.pool.config, self.pool.name)
        if known and self.ledger.leads(self.worker):
            for name, window in known.items():
                try:
                    opening = windows.open_or_next(name, window, now := time.time())
                    if opening and window.run is not None:
                        self.attend(opening, window, now)
                    else:
                        self.complaints.pop(name, None)
                except Trouble as trouble:
                    self.complain(name, f"Window {name} does not work: {trouble}")
        return TICK

    def attend(self, opening: windows.Opening, window: Window, now: float) -> None:
        stored = self.ledger.redis.hget(self.key, opening.name)
        fired = msgspec.json.decode(stored, type=Fired) if stored else None
        if fired and fired.start == opening.start:
            return
        earlier = self.run_of(fired)
        if earlier is None or (earlier.ended and earlier.ended < opening.start):
            self.fire_if_due(opening, window, now)
        elif opening.start <= now:
            # The earlier run has this opening, or its hosts would be worked on twice over.
            if earlier.state == "failed" and not earlier.ended:
                self.complain(
                    opening.name,
                    f"Window {opening.name} starts nothing at {clock(opening.start)}, "
                    f"since run {earlier.id} has stopped. Retry or cancel it.",
                )
            self.remember(opening, earlier)

    def run_of(self, fired: Fired | None) -> Run | None:
        try:
            return self.ledger.run(fired.run) if fired else None
        except NotFound:
            return None  # Trimmed from the history.

    def fire_if_due(self, opening: windows.Opening, window: Window, now: float) -> None:
        name, left = opening.name, opening.start - now
        request = agenda.request_of(name, window)
        looked_at, due = self.next_look.get(name, (None, 0))
        if (window.lead is not None and left > window.lead) or (
            looked_at == window and 0 < due - now <= LATEST_LOOK
        ):
            return
        # Only a plan tells how long the hosts take to empty. It is made more often as the opening nears.
        pause = min(LATEST_LOOK, max(SOONEST_LOOK, abs(left) / 10))
        self.next_look[name] = window, now + (min(pause, left) if left > 0 else min(pause, 60))
        plan = write_plan(self.pool, request)
        self.complaints.pop(name, None)
        if window.lead is None and left > plan.lead:
            self.next_look[name] = window, now + min(pause, left - plan.lead)
        elif time.time() < opening.end:
            once = f"window:{self.pool.name}:{name}:{opening.start:.0f}"
            handler = RequestHandler(self.pool.config_file, self.ledger)
            self.remember(opening, handler.submit(request, plan, agenda.caller_of(name), once))

    def remember(self, opening: windows.Opening, run: Run) -> None:
        self.ledger.redis.hset(self.key, opening.name, msgspec.json.encode(Fired(opening.start, run.id)))

    def complain(self, name: str, text: str) -> None:
        if self.complaints.get(name) != text:
            self.ledger.record("window-failed", text, by=agenda.caller_of(name).name)
            self.complaints[name] = text
