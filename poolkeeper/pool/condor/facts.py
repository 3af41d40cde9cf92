"""What daemons report, as plain values. Every string here comes from a host, and is untrusted."""

import re
from enum import IntEnum
from functools import lru_cache

from msgspec import Struct

PLUMBING = {"MASTER", "SHARED_PORT"}


class Command(IntEnum):
    """From condor_commands.h. The bindings' own DaemonCommand has some of these numbers wrong."""

    RESTART = 453
    DAEMONS_OFF = 454
    DAEMONS_ON = 455
    DAEMON_OFF = 467
    DAEMON_ON = 469
    CHILD_OFF = 491  # As DAEMON_OFF, but never passed on to the daemon that controls this one.
    RECONFIG = 60004


class Ad(Struct, frozen=True):
    """A daemon as the collector lists it. A stranded master has no address."""

    machine: str
    address: str
    build: str
    started: int
    name: str = ""
    daemons: list[str] = []
    glidein: bool = False
    ends: int | None = None


class Daemon(Struct, frozen=True):
    """A daemon as its master sees it.

    Without a `pid`, it is `held` if it was turned off by name. It has `ended` if it crashed, and waits to be
    started again, or if all daemons were turned off. It is `due` if it only waits for another to start.
    """

    pid: int
    address: str = ""
    alive: bool = False
    held: bool = False
    ended: bool = False
    due: bool = False


class Slot(Struct, frozen=True):
    name: str
    claimed: bool
    job: str | None = None
    owner: str = ""
    job_started: float = 0
    cpus: int = 1
    retirement: float = 0
    idle: bool = False
    broken: str = ""


class Startd(Struct, frozen=True):
    """A startd's own account.

    `stamp` is the gate that it was last given, and `gated` whether every slot's requirements depend on that.
    `has_term` is whether it has read the standing term, and `limits` is what that term builds on.
    """

    slots: list[Slot]
    stamp: str = ""
    gated: bool = False
    has_term: bool = False
    limits: str | None = None
    drained_for: str = ""  # The reason of a person's own drain.
    drained_by_us: bool = False  # Release 0.3 closed empty hosts so.

    @property
    def in_force(self) -> str:
        return self.stamp if self.gated else ""

    @property
    def broken(self) -> list[Slot]:
        """From HTCondor 24.2, a startd that cannot make a slot runs on without it."""
        return [slot for slot in self.slots if slot.broken]

    @property
    def claimed(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.claimed]


class Load(Struct, frozen=True):
    """The collector's summary of a startd, which may be stale."""

    claims: int
    cpus: int
    stamp: str = ""
    drained_for: str = ""


def version(build: str) -> str:
    """23.9.6, out of a $CondorVersion string."""
    found = re.search(r"\d+\.\d+\.\d+", build)
    return found[0] if found else ""


def release(build: str) -> tuple[int, ...]:
    """(23, 9, 6), for comparing."""
    return tuple(map(int, re.findall(r"\d+", version(build))))


@lru_cache
def short_build(build: str) -> str:
    package = re.search(r"PackageID: (\S+)", build)
    return package[1] if package else build.removeprefix("$CondorVersion:").strip(" $")


class PolicyEffect(Struct):
    """What a new policy would do. Jobs are named as people know them.

    `refuses` means that START would turn away a job that it lets in today. `fault` says why it can take none.
    """

    evicts: list[str] = []
    refuses: bool = False
    fault: str = ""


class DeclaredLimits(Struct, frozen=True):
    """Of some queued `jobs`, how many declare a limit, and how many would with a `better` expression."""

    jobs: int = 0
    declared: int = 0
    better: str = ""
    with_better: int = 0

    def __str__(self) -> str:
        if not self.jobs:
            return ""
        more = f" By other attributes too, {self.with_better / self.jobs:.0%} do." if self.better else ""
        return f"{self.declared / self.jobs:.0%} of {self.jobs} queued jobs declare a limit.{more}"


class Stay(Struct, frozen=True, array_like=True):
    """One start of a job on one host, by our clock. `id` is as `Job.start`. With no `end`, it still runs."""

    id: str
    host: str
    cpus: int
    start: float
    end: float | None = None
