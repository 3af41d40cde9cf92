"""A site that is put right after each fault, and serves one trial after another."""

import subprocess
import threading
from contextlib import suppress
from functools import cached_property

from celery import Celery
from redis import RedisError

from poolkeeper.engine.store.keys import key
from poolkeeper.workers.app import make_app
from sandbox.polling import until
from sandbox.simulated import SimulatedPool, Site
from sandbox.simulated.site import PATIENCE

WORKERS = 2
# Some faults last longer than poolkeeper's patience, and some do not.
CONFIG = """
timeouts = { unreachable = "5s", start = "8s", reboot = "8s" }
commands = { patch = "patch", mend = "mend" }
"""


class Rig(Site):
    program = "sandbox.faults.worker"

    def __init__(self, without: str = "") -> None:
        super().__init__(SimulatedPool(), CONFIG)
        self.without, self._reviving = without, threading.Lock()
        self._ready: set[int] = set()
        self.start_redis()

    @cached_property
    def app(self) -> Celery:
        return make_app(self.direct, self.redis_url)

    def revive(self) -> None:
        """Start again whatever has died."""
        with self._reviving:
            if self.redis.poll() is not None:
                self.start_redis(wait=False)
            self.workers = [worker for worker in self.workers if worker.poll() is None]
            while len(self.workers) < WORKERS:
                self.start_worker(wait=False, without=self.without)

    def ready_workers(self) -> list[subprocess.Popen[str]]:
        return [worker for worker in self.workers if worker.pid in self._ready]

    def await_health(self) -> None:
        def is_healthy() -> bool:
            self.revive()
            with suppress(RedisError):
                self._ready = {int(w.name.split(":")[1]) for w in self.ledger.workers() if not w.problem}
                return len(self.ready_workers()) == WORKERS
            return False

        until(is_healthy, PATIENCE, "Redis and the workers")

    def take(self, pool: SimulatedPool) -> None:
        """Swap the pool for another, and forget the old one's hosts."""
        self.await_health()
        hosts = (key("main", name) for name in ("machines", "marks", "applied", "reopening", "shutdown"))
        self.ledger.redis.delete(*hosts)
        self.direct.addresses_file.unlink(missing_ok=True)
        self.server.pool = pool
