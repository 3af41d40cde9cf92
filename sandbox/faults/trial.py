"""One trial: a busy pool, a request, a few faults, and a person who sees it through. The seed picks them all.

It does not fix how threads and processes interleave, so a seed that failed may need a few repeats.
"""

import threading
import time
from contextlib import suppress

from redis import RedisError

from poolkeeper.errors import Refused
from poolkeeper.requests.rights import Caller
from sandbox.faults import promises
from sandbox.faults.kinds import FAULTS
from sandbox.faults.rig import Rig
from sandbox.faults.scenario import Scenario
from sandbox.polling import until
from sandbox.simulated.site import ADMIN, PATIENCE

CALLS = {"vacate": 70, "shutdown": 150, "reboot": 220}  # About how many calls to the pool each makes.
LASTS = (0.3, 1, 3, 7, 13)
RETRIES = 2
MOST_CHANGES = 2000


class Trial(Scenario):
    def __init__(self, rig: Rig, seed: int, faults: list[str] | None = None) -> None:
        super().__init__(rig, seed)
        random, calls = self.random, CALLS.get(self.requests[0].split()[0], 350)
        self.faults = faults or random.sample(sorted(FAULTS), random.randint(1, 3))
        self.schedule = sorted((random.randrange(calls), name, random.choice(LASTS)) for name in self.faults)
        self.arrivals = sorted(random.randrange(calls // 2) for _ in self.requests[1:])
        self.struck: list[str] = []
        self.mending: list[threading.Timer] = []
        self.calls = self.arrived = 0

    def __str__(self) -> str:
        faults = ", ".join(f"{name} at call {call} for {lasts} s" for call, name, lasts in self.schedule)
        return f"seed {self.seed}: {' and '.join(self.requests)}; {faults}"

    def on_call(self, process: int, arguments: tuple[object, ...]) -> None:
        """Faults strike between a call taking effect and its reply, at the worker and host in that call."""
        callers = [worker for worker in self.rig.workers if worker.pid == process]
        self.calls += bool(callers)
        if self.arrived < len(self.arrivals) and self.calls >= self.arrivals[self.arrived]:
            self.arrived += 1
            self.mending.append(arrival := threading.Timer(0, self.let_go_on, [self.runs[self.arrived]]))
            arrival.start()
        if callers and len(self.struck) < len(self.schedule):
            call, name, lasts = self.schedule[len(self.struck)]
            if self.calls >= call:
                named = (host for host in self.pool.hosts.values() if host.name in str(arguments[:1]))
                self.caller, self.victim = callers[0], next(named, self.victim)
                self.struck.append(name)
                self.mending.append(timer := threading.Timer(lasts, FAULTS[name](self)))
                timer.start()

    def let_go_on(self, run: int) -> None:
        with suppress(RedisError, Refused):
            self.rig.command("resume", run)

    def play(self) -> list[str]:
        """Returns the promises that were broken."""
        rig = self.rig
        rig.take(self.pool)
        if self.bad_disk:
            rig.run(f"offline {self.bad_disk.name} --reason bad-disk", Caller("ana", "admin", "cli"))
        requests = [rig.request(line) for line in self.requests]
        plans = [rig.handler.preview(request) for request in requests]
        with self.pool.lock:
            self.runs += [rig.handler.submit(*each, ADMIN).id for each in zip(requests, plans, strict=True)]
            for later in self.runs[1:]:
                with suppress(Refused):
                    rig.command("pause", later)
            self.pool.on_call = self.on_call
        try:
            try:
                self.await_quiet()
            finally:
                self.end_faults()
            self.see_through()
            if "shutdown" in self.requests:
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
                has_all_come = (len(self.struck), self.arrived) == (len(self.schedule), len(self.arrivals))
                first_is_over = (
                    self.arrived < len(self.arrivals) and self.rig.ledger.run(self.runs[0]).settled
                )
                if has_all_come or first_is_over or self.needs_a_person():
                    return

    def needs_a_person(self) -> bool:
        runs = [self.rig.ledger.run(number) for number in self.runs]
        is_idle = all(run.settled or "poolkeeper start" in run.status for run in runs)
        return is_idle or any(run.state == "failed" for run in runs)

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
                self.let_go_on(run.id)

    def see_through(self) -> None:
        """A run that fails is tried again or cancelled. A lone one that has ended may be left as it is."""
        while True:
            self.await_runs()
            runs = [self.rig.ledger.run(number) for number in self.runs]
            self.succeeded = all(run.state == "succeeded" for run in runs)
            run = next((run for run in runs if run.state == "failed"), None)
            if run is None and all(run.settled for run in runs):
                return
            if run is None:
                self.start_pool()
            elif self.retries < RETRIES and self.random.random() < 0.6:
                self.retries += 1
                with suppress(Refused):  # Another run has taken over.
                    self.rig.command("retry", run.id)
            elif run.ended and len(runs) == 1:
                return
            else:
                self.given_up = min(self.given_up, time.time())
                with suppress(Refused):
                    self.rig.command("cancel", run.id)

    def start_pool(self) -> None:
        if self.rig.ledger.shutdown():
            self.runs.append(self.rig.submit("start"))
        else:
            time.sleep(0.2)  # It has been started, and the runs that waited have yet to say so.
