"""One trial: a busy pool, a request, a few faults, and a person who sees it through. The seed picks them all.

It does not fix how threads and processes interleave, so a seed that failed may need a few repeats.
"""

import math
import threading
import time
from contextlib import suppress
from functools import partial
from random import Random

from redis import RedisError

from poolkeeper.desk.rights import Caller
from sandbox.faults import promises
from sandbox.faults.kinds import FAULTS
from sandbox.faults.rig import Rig
from sandbox.polling import until
from sandbox.simulated import SimulatedHost, SimulatedPool
from sandbox.simulated.site import ADMIN, PATIENCE

HOSTS, MAX_OUT = 5, 2
REQUESTS = [
    ["upgrade --vacate-at-once 2"],
    ["upgrade --jobs wait --max-failed 2"],
    ["shutdown"],
    ["vacate wn[001-005]"],
    [f"reboot all --max-out {MAX_OUT}"],
    [f"rolling-upgrade all --max-out {MAX_OUT}"],
    [f"reboot wn[001-003] --max-out {MAX_OUT}", f"roll patch wn[004-005] --max-out {MAX_OUT}"],
]
CALLS = {"vacate": 70, "shutdown": 150, "reboot": 220}  # About how many calls to the pool each makes.
LASTS = (0.3, 1, 3, 7, 13)
RETRIES = 2
MOST_CHANGES = 2000


class Trial:
    def __init__(self, rig: Rig, seed: int, faults: list[str] | None = None) -> None:
        self.rig, self.seed = rig, seed
        self.random = random = Random(seed)
        self.requests = random.choice(REQUESTS)
        self.faults = faults or random.sample(sorted(FAULTS), random.randint(1, 3))
        calls = CALLS.get(self.requests[0].split()[0], 350)
        self.schedule = sorted((random.randrange(calls), name, random.choice(LASTS)) for name in self.faults)
        self.pool = self.busy_pool(Random(seed))
        self.bad_disk = random.choice([None, *self.pool.execute])
        self.max_out = MAX_OUT if "--max-out" in self.requests[0] else None
        self.runs: list[int] = []
        self.struck: list[str] = []
        self.mending: list[threading.Timer] = []
        self.crashed: set[str] = set()
        self.checkpointing: set[str] = set()
        self.retries = self.calls = 0
        self.given_up, self.succeeded = math.inf, False
        self.victim = self.pool.execute[0]

    def __str__(self) -> str:
        faults = ", ".join(f"{name} at call {call} for {lasts} s" for call, name, lasts in self.schedule)
        return f"seed {self.seed}: {' and '.join(self.requests)}; {faults}"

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

    def on_call(self, process: int, arguments: tuple[object, ...]) -> None:
        """Faults strike between a call taking effect and its reply, at the worker and host in that call."""
        callers = [worker for worker in self.rig.workers if worker.pid == process]
        self.calls += bool(callers)
        if callers and len(self.struck) < len(self.schedule):
            call, name, lasts = self.schedule[len(self.struck)]
            if self.calls >= call:
                named = (host for host in self.pool.hosts.values() if host.name in str(arguments[:1]))
                self.caller, self.victim = callers[0], next(named, self.victim)
                self.struck.append(name)
                self.mending.append(timer := threading.Timer(lasts, FAULTS[name](self)))
                timer.start()

    def play(self) -> list[str]:
        """Returns the promises that were broken."""
        rig = self.rig
        rig.take(self.pool)
        if self.bad_disk:
            rig.run(f"offline {self.bad_disk.name} --reason bad-disk", Caller("ana", "admin", "cli"))
        requests = [rig.request(line) for line in self.requests]
        plans = [rig.desk.preview(request) for request in requests]
        with self.pool.lock:
            self.runs += [rig.desk.submit(*each, ADMIN).id for each in zip(requests, plans, strict=True)]
            self.pool.on_call = self.on_call
        try:
            try:
                self.await_quiet()
            finally:
                self.end_faults()
            self.see_through()
            if self.requests == ["shutdown"]:
                self.runs.append(rig.run("start").id)
        except TimeoutError as error:
            return [f"a run hung: {error}"]
        broken = promises.broken(self)
        for run in self.runs:
            if not broken and rig.ledger.run(run).state == "failed":
                rig.command("cancel", run)
                rig.settled(run)
        return broken

    def await_quiet(self) -> None:
        """Until every fault has struck, or there is nothing left to strike."""
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            time.sleep(0.2)
            with suppress(RedisError):
                if len(self.struck) == len(self.schedule) or self.needs_a_person():
                    return

    def needs_a_person(self) -> bool:
        runs = [self.rig.ledger.run(number) for number in self.runs]
        return all(run.settled for run in runs) or any(run.state == "failed" for run in runs)

    def await_runs(self) -> None:
        """A run that is merely slow, on a loaded machine, has not hung."""

        def changes() -> int:
            return sum(each.what != "job-ended" for each in self.pool.log)

        while not self.needs_a_person():
            if (before := changes()) > MOST_CHANGES:
                raise TimeoutError("It goes round in circles.")
            until(lambda: self.needs_a_person() or changes() > before, PATIENCE, "any change")

    def end_faults(self) -> None:
        with self.pool.lock:
            self.pool.on_call = None
        for timer in self.mending:
            timer.join()
        self.rig.await_health()
        for run in map(self.rig.ledger.run, self.runs):
            if run.state == "paused":
                self.rig.command("resume", run.id)

    def see_through(self) -> None:
        """A run that fails is tried again or cancelled. A lone one that has ended may be left as it is."""
        while True:
            self.await_runs()
            runs = [self.rig.ledger.run(number) for number in self.runs]
            self.succeeded = all(run.state == "succeeded" for run in runs)
            if not (run := next((run for run in runs if run.state == "failed"), None)):
                return
            if self.retries < RETRIES and self.random.random() < 0.6:
                self.retries += 1
                self.rig.command("retry", run.id)
            elif run.ended and len(runs) == 1:
                return
            else:
                self.given_up = min(self.given_up, time.time())
                self.rig.command("cancel", run.id)
