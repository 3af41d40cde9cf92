"""The loop beside the workers. Every worker offers to run it, and the one that holds the lease does."""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import structlog
from redis import RedisError

from poolkeeper.engine.dispatch.dispatcher import Dispatcher
from poolkeeper.engine.dispatch.sweeper import Sweeper
from poolkeeper.engine.model.plan import Plan
from poolkeeper.engine.model.records import Ticket
from poolkeeper.engine.model.run import Run
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.schedule import limits
from poolkeeper.engine.store.leadership import NoLongerLeader
from poolkeeper.requests.planning import write_plan
from poolkeeper.workers.watcher import Watcher

TICK = 1.0
TRIM_EVERY = 3600
OUTLOOK_IS_FRESH = 5.0
SHORTEST_WATCH, LONGEST_WATCH = 0.5, 30
HOSTS_WATCHED_A_SECOND = 700  # Keeps the cost of watching level, however large the pool.

log = structlog.get_logger()


def forever(name: str, work: Callable[[], float | None]) -> None:
    """Repeat `work` in a thread, whatever it raises. It returns how long to pause."""

    def repeat() -> None:
        while True:
            try:
                time.sleep(work() or 0)
            except RedisError as error:
                log.warning("Redis does not answer", thread=name, error=str(error))
                time.sleep(TICK / 2)
            except Exception:
                log.exception("crashed, and goes on", thread=name)
                time.sleep(TICK)

    threading.Thread(target=repeat, name=name, daemon=True).start()


class Loop:
    def __init__(self, pool: Pool, name: str, publish: Callable[[Ticket, Plan], None]) -> None:
        self.pool, self.name, self.publish = pool, name, publish
        self.dispatcher: Dispatcher | None = None
        self.sweeper, self.watcher = Sweeper(pool.ledger), Watcher(pool)
        self.ticked = 0.0
        # Whatever asks the pool runs aside, so that a silent collector delays no run.
        self.aside = ThreadPoolExecutor(4)
        self.looking: Future[dict[str, limits.DrainEstimate]] | None = None
        self.outlook_expires = 0.0

    def start(self) -> None:
        forever("loop", self.turn)
        forever("watcher", self.watch)
        forever("trimmer", self.trim)

    def turn(self) -> float:
        dispatcher, self.dispatcher = self.dispatcher, None  # After any error, all is read afresh.
        if dispatcher is None or time.monotonic() - self.ticked > TICK:
            self.ticked = time.monotonic()
            if not self.pool.ledger.lead(self.name):
                return TICK / 2
            self.sweeper.sweep()
            dispatcher = dispatcher if dispatcher and dispatcher.leadership.is_current() else None
        if dispatcher is None:
            dispatcher = Dispatcher(self.pool, self.publish, self.replan, self.outlook)
            self.sweeper.find_strays(dispatcher.runs.values())
        try:
            due = dispatcher.dispatch()
        except NoLongerLeader:
            return 0
        dispatcher.listen(min(TICK, max(0.001, due - time.time())))
        self.dispatcher = dispatcher
        return 0

    def watch(self) -> float:
        if not self.pool.ledger.leads(self.name):
            self.watcher.loads = {}
            return TICK
        return min(LONGEST_WATCH, max(SHORTEST_WATCH, self.watcher.watch() / HOSTS_WATCHED_A_SECOND))

    def trim(self) -> float:
        if not self.pool.ledger.leads(self.name):
            return TICK
        keep = self.pool.config.keep_history
        self.pool.ledger.trim(time.time() - keep)
        return min(max(TICK, keep), TRIM_EVERY)

    def replan(self, run: Run, confirmed_hosts: frozenset[str] | None) -> Future[Plan]:
        return self.set_aside(write_plan, self.pool, run.request, confirmed_hosts)

    def outlook(self) -> Mapping[str, limits.DrainEstimate] | None:
        if self.looking is None or (self.looking.done() and time.monotonic() > self.outlook_expires):
            self.looking = self.set_aside(self.look)
        return self.looking.result() if self.looking.done() else None

    def look(self) -> dict[str, limits.DrainEstimate]:
        began = time.monotonic()
        try:
            return limits.outlooks(self.pool.jobs(), time.time())
        finally:
            self.outlook_expires = time.monotonic() + max(OUTLOOK_IS_FRESH, 10 * (time.monotonic() - began))

    def set_aside(self, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future = self.aside.submit(work, *arguments)
        future.add_done_callback(lambda _: self.pool.ledger.nudge())
        return future
