"""The ledger's smaller records: tickets, events and workers."""

import time

from msgspec import Struct, field

from poolkeeper.engine.model.run import Phase
from poolkeeper.values import clock


class Reopening(Struct):
    """A host that a run has given back. It counts as out until the watcher has seen it open, or given up."""

    run: int
    serial: int


class PoolShutdown(Struct):
    """A run that left the pool off, and when it ended."""

    run: int
    ended: float


class Freeze(Struct):
    """One that a person has declared, as opposed to those of the config."""

    by: str
    reason: str
    until: float | None

    def __str__(self) -> str:
        end = f"{clock(self.until)} or " if self.until else ""
        return f"frozen by {self.by} ({self.reason}), until {end}`poolkeeper thaw`"


class Ticket(Struct, omit_defaults=True):
    """A chain's right to advance some lanes through steps `step` to `end`. Without it, no commit counts."""

    id: str
    run: int
    phase: Phase
    stage: int
    step: int
    end: int
    hosts: list[str]
    claim: str = ""
    not_before: float | None = None


class Event(Struct, omit_defaults=True):
    kind: str
    text: str
    pool: str
    run: int | None = None
    hosts: list[str] = []
    step: str = ""
    by: str = ""
    time: float = field(default_factory=time.time)


class Presence(Struct):
    """A live worker. With a `problem` it takes no work."""

    name: str
    machine: str
    problem: str = ""
    denied: bool = False
    starts_at_boot: bool = False
    tickets: list[str] = []
    beats: int = 0
    format: int = 1  # Of the ledger that it reads and writes.
