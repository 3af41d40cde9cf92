"""A pool that runs a trace's jobs on a simulated clock. Its hosts obey gates, and it counts idle cores."""

import heapq
import math
from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple

from benchmarks.swf import TracedJob
from poolkeeper.pool.condor.job import Job

HOUR = 3600
CYCLE = 300  # As often as a draining host is looked at, at the least.
WARM_UP = 100 * HOUR


class Shape(NamedTuple):
    hosts: int = 40
    cores: int = 16
    max_out: int = 4
    queued: int = 2  # Jobs that wait, for each core.


class Gate(NamedTuple):
    fits_until: float = -math.inf
    unlimited_until: float = -math.inf

    def admits(self, job: TracedJob, now: float) -> bool:
        return now < self.unlimited_until if job.limit is None else now + job.limit <= self.fits_until


OPEN, CLOSED = Gate(math.inf, math.inf), Gate()


class Queue:
    """It keeps its length: a job arrives when one starts. So it can fill up with jobs that fit nowhere."""

    def __init__(self, arrivals: Iterator[TracedJob], length: int) -> None:
        self.arrivals = arrivals
        self.jobs: list[TracedJob | None] = list(islice(arrivals, length))
        self.oldest = 0
        # What a gate has refused it will refuse later too, so each search goes on where the last one stopped.
        self.searched: dict[tuple[Gate, int], int] = {}

    def take(self, gate: Gate, cpus: int, now: float) -> TracedJob | None:
        """The oldest job that fits."""
        while self.jobs[self.oldest] is None:
            self.oldest += 1
        for position in range(max(self.oldest, self.searched.get((gate, cpus), 0)), len(self.jobs)):
            if (job := self.jobs[position]) and job.cpus <= cpus and gate.admits(job, now):
                self.jobs[position], self.searched[gate, cpus] = None, position
                self.jobs.append(next(self.arrivals))
                return job
        self.searched[gate, cpus] = len(self.jobs)
        return None


class Host:
    def __init__(self, name: str, cores: int) -> None:
        self.name, self.free, self.gate = name, cores, OPEN
        self.running: dict[int, Job] = {}


class Replay:
    """At time 0 it has been running for a while. `idle` is the core-seconds unused behind gates."""

    def __init__(self, arrivals: Iterator[TracedJob], shape: Shape) -> None:
        self.shape, self.queue = shape, Queue(arrivals, shape.queued * shape.hosts * shape.cores)
        self.hosts = {name: Host(name, shape.cores) for name in map("wn{:04}".format, range(shape.hosts))}
        self.now, self.idle = -float(WARM_UP), 0.0
        self.ends: list[tuple[float, int, Host]] = []
        self.serials = count()
        while self.now < 0:
            self.run_cycle()

    @property
    def jobs(self) -> list[Job]:
        return [job for host in self.hosts.values() for job in host.running.values()]

    def run_cycle(self) -> None:
        """A core that comes free is filled at once, as by a claim that is used again."""
        end = self.now + CYCLE
        for host in self.hosts.values():
            if host.gate != OPEN:
                self.idle += host.free * CYCLE
            self.fill(host, end)
        while self.ends and self.ends[0][0] <= end:
            self.now, serial, host = heapq.heappop(self.ends)
            self.free_cores(host, host.running.pop(serial).cpus, end)
            self.fill(host, end)
        self.now = end

    def fill(self, host: Host, end: float) -> None:
        while host.free and host.gate != CLOSED and (job := self.queue.take(host.gate, host.free, self.now)):
            serial = next(self.serials)
            host.running[serial] = Job("", job.owner, self.now, host.name, cpus=job.cpus, limit=job.limit)
            heapq.heappush(self.ends, (self.now + job.seconds, serial, host))
            self.free_cores(host, -job.cpus, end)

    def free_cores(self, host: Host, cpus: int, end: float) -> None:
        host.free += cpus
        if host.gate != OPEN:
            self.idle += cpus * (end - self.now)
