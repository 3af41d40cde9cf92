"""The simulated pool: hosts, a collector, a clock, and a record of what happened to each host."""

import heapq
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from poolkeeper.pool.condor.dropins import Pass
from poolkeeper.pool.condor.facts import Ad
from poolkeeper.pool.condor.job import JobStart
from sandbox.simulated.host import SimulatedHost

DOMAIN = "sim.test"


class Happening(NamedTuple):
    """`what` is closed, opened, on, off, restarted, down, up, rebooted, ran, evicted, lost or job-ended."""

    time: float
    host: str
    what: str
    detail: str


class SimulatedPool:
    """Hosts cm, ap and wn001 onwards. Hold `lock` to make several changes at once."""

    def __init__(self, execute_hosts: int = 3, shared_port: bool = True) -> None:
        self.lock = threading.RLock()
        self.hosts: dict[str, SimulatedHost] = {}
        self.central: list[SimulatedHost] = []
        self.masters: dict[str, Ad] = {}
        self.log: list[Happening] = []
        self.listeners: list[Callable[[Happening], None]] = []
        # These are given the caller's process id. Only the first may block.
        self.before_call: Callable[[int, tuple[object, ...]], None] = lambda process, call: None
        self.on_call: Callable[[int, tuple[object, ...]], None] | None = None
        self.collector_answers = True
        self.attempts: list[JobStart] = []  # What the history says of users' jobs.
        self.test_jobs: dict[str, tuple[str, Pass]] = {}  # Each one's host, by its name.
        self.refuses_test_jobs = ""
        self.latency = 0.0  # Seconds that each of a worker's calls takes.
        self.calls: dict[str, int] = {}
        self.denied: set[str] = set()  # Identities that lack ADMINISTRATOR.
        self._due: list[tuple[float, int, Callable[[], object]]] = []
        self._order = count()
        self.add_host("cm", ["COLLECTOR", "NEGOTIATOR"], shared_port)
        self.access_point = self.add_host("ap", ["SCHEDD"], shared_port)
        width = max(3, len(str(execute_hosts)))
        self.execute = [
            self.add_host(f"wn{number:0{width}}", ["STARTD"], shared_port)
            for number in range(1, execute_hosts + 1)
        ]

    def __getitem__(self, name: str) -> SimulatedHost:
        return self.hosts[name if "." in name else f"{name}.{DOMAIN}"]

    def add_host(self, short_name: str, roles: list[str], shared_port: bool = True) -> SimulatedHost:
        with self.lock:
            host = SimulatedHost(self, f"{short_name}.{DOMAIN}", roles, shared_port)
            self.hosts[host.name] = host
            self.central += [host] * ("COLLECTOR" in roles)
            self.catch_up()
            return host

    @property
    def collector_is_on(self) -> bool:
        return any("COLLECTOR" in host.running and not host.cut for host in self.central)

    def advertise(self, ad: Ad) -> None:
        if self.collector_is_on:
            self.masters[ad.machine] = ad

    def forget(self, name: str) -> None:
        """As the collector does, 15 minutes after a host has died."""
        self.masters.pop(self[name].name, None)

    def later(self, seconds: float, action: Callable[[], object]) -> None:
        with self.lock:
            heapq.heappush(self._due, (time.monotonic() + seconds, next(self._order), action))

    def catch_up(self) -> None:
        with self.lock:
            while self._due and self._due[0][0] <= time.monotonic():
                heapq.heappop(self._due)[2]()

    def note(self, host: str, what: str, detail: str = "") -> None:
        self.log.append(happening := Happening(time.time(), host, what, detail))
        for listener in list(self.listeners):
            listener(happening)

    def when(self, what: str, action: Callable[[], object], host: str = "") -> None:
        """Act once, the moment that something next happens, before the call that caused it returns."""

        def listen(happening: Happening) -> None:
            if happening.what == what and happening.host.startswith(host):
                self.listeners.remove(listen)
                action()

        self.listeners.append(listen)

    def freeze_before(self, is_fatal: Callable[[tuple[object, ...]], bool]) -> Callable[[], None]:
        """Stop the next worker that is about to make such a call. Returns what wakes it, and lets that go."""
        woken, frozen = threading.Event(), list[int]()

        def hold(process: int, call: tuple[object, ...]) -> None:
            with self.lock:
                if frozen or woken.is_set() or not is_fatal(call):
                    return
                frozen.append(process)
                os.kill(process, signal.SIGSTOP)
            woken.wait()

        def wake() -> None:
            with self.lock, suppress(ProcessLookupError):
                woken.set()
                for process in frozen:
                    os.kill(process, signal.SIGCONT)

        self.before_call = hold
        return wake

    def hosts_that(self, what: str, detail: str | None = None) -> list[str]:
        """Short names, in order, once for each time: `hosts_that("ran", "install")`."""
        found = (each for each in self.log if each.what == what and detail in (None, each.detail))
        return [each.host.partition(".")[0] for each in found]

    def most_at_once(self, begins: str = "closed", ends: str = "opened", among: str = "") -> int:
        """The most hosts that were ever between two happenings, of those whose names start with `among`."""
        inside, most = set(), 0
        for each in self.log:
            if each.what == begins and each.host.startswith(among):
                inside.add(each.host)
            elif each.what == ends:
                inside.discard(each.host)
            most = max(most, len(inside))
        return most
