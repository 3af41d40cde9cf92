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
    """A daemon as its master sees it."""

    pid: int
    address: str = ""
    alive: bool = False


class Slot(Struct, frozen=True):
    name: str
    claimed: bool
    job: str | None = None
    owner: str = ""
    job_started: float = 0
    cpus: int = 1
    retirement: float = 0
    idle: bool = False


class Startd(Struct, frozen=True):
    """A startd's own account.

    `stamp` is the gate that it has loaded, and `gated` whether START obeys it. `drain` is the gate for
    which poolkeeper drained it while it was empty, in place of a reconfig.
    """

    slots: list[Slot]
    stamp: str = ""
    gated: bool = False
    drain: str = ""
    drained_for: str = ""  # The reason of a person's own drain.

    @property
    def in_force(self) -> str:
        return self.drain or self.stamp

    @property
    def claimed(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.claimed]


class Load(Struct, frozen=True):
    """The collector's summary of a startd, which may be stale."""

    claims: int
    cpus: int
    stamp: str = ""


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
