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


class Job(Struct, frozen=True):
    """A running job. `id` is its GlobalJobId, and `schedd` the address of its queue, if that is known."""

    id: str
    owner: str
    started: float
    machine: str = ""
    slot: str = ""
    schedd: str = ""
    cpus: int = 1
    limit: float | None = None
    sends_files_on_evict: bool = False
    self_checkpoints: bool = False
    checkpointed: float = 0
    saves_state: bool = False
    preemptable: bool = False
    local: bool = False
    dagman: bool = False
    has_lease: bool = True  # One long enough for its access point to restart in.

    @property
    def access_point(self) -> str:
        return self.id.partition("#")[0]

    @property
    def label(self) -> str:
        return f"{self.id.rpartition('#')[0] or self.id} ({self.owner})"

    @property
    def ends(self) -> float | None:
        return None if self.limit is None else self.started + self.limit

    @property
    def checkpoints(self) -> bool:
        return self.saves_state or self.self_checkpoints or self.sends_files_on_evict

    def at_stake(self, now: float) -> float:
        """The most seconds of work that vacating it could lose."""
        return 0 if self.saves_state else max(0, now - max(self.started, self.checkpointed))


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
