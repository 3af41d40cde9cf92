"""A trial's pool and requests, and what has happened so far. Faults and promises work on it."""

import math
import subprocess
from functools import partial
from random import Random

from sandbox.faults.rig import Rig
from sandbox.simulated import SimulatedHost, SimulatedPool

HOSTS, MAX_OUT = 5, 2
REQUESTS = [
    ["upgrade --vacate-at-once 2"],
    ["upgrade --jobs wait --max-failed 2"],
    ["shutdown"],
    ["vacate wn[001-005]"],
    [f"reboot all --max-out {MAX_OUT}"],
    [f"rolling-upgrade all --max-out {MAX_OUT}"],
    [f"reboot wn[001-003] --max-out {MAX_OUT}", f"roll patch wn[004-005] --max-out {MAX_OUT}"],
    [f"reboot all --max-out {MAX_OUT}", f"roll patch all --max-out {MAX_OUT}"],
    [f"reboot all --max-out {MAX_OUT}", "repair mend wn[001-005]"],
    [f"reboot all --max-out {MAX_OUT}", "shutdown"],
    [f"rolling-upgrade all --max-out {MAX_OUT}", "vacate wn[002-004]", "repair mend wn003 ap"],
    [f"roll patch all --max-out {MAX_OUT}", "upgrade", "repair mend wn001"],
    ["upgrade", "shutdown"],
]
"""Each later request of a trial comes at some moment of the first."""


class Scenario:
    caller: subprocess.Popen[str]  # The worker whose call a fault strikes.

    def __init__(self, rig: Rig, seed: int) -> None:
        self.rig, self.seed, self.random = rig, seed, Random(seed)
        self.requests = self.random.choice(REQUESTS)
        self.max_out = MAX_OUT if all("--max-out" in request for request in self.requests) else None
        self.checkpointing: set[str] = set()
        self.pool = self.busy_pool(Random(seed))
        self.bad_disk = self.random.choice([None, *self.pool.execute])
        self.victim = self.pool.execute[0]
        self.runs: list[int] = []
        self.crashed: set[str] = set()
        self.retries, self.given_up, self.succeeded = 0, math.inf, False

    def busy_pool(self, random: Random) -> SimulatedPool:
        """An open host gets a job within moments, so any gap in a gate costs one."""
        pool = SimulatedPool(HOSTS, shared_port=random.random() < 0.5)

        def match(host: SimulatedHost) -> None:
            if host.admits(None) and len(host.jobs) < 2:
                job = host.add_job(random.uniform(0.2, 0.8), sends_files_on_evict=random.random() < 0.5)
                self.checkpointing |= {job.id} if job.checkpoints else set()
            pool.later(0.05, partial(match, host))

        for host in pool.hosts.values():
            host.seconds = {name: random.uniform(0, 0.2) for name in ("install", "patch", "boot", "vacate")}
            pool.later(0.05, partial(match, host))
        return pool
