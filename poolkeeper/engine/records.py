"""What the ledger stores. Later releases must read these, so add fields with defaults and rename none."""

import time
from typing import Any, Literal

from msgspec import Struct, field

POOL = "(pool)"
"""The lane for steps that belong to no one host."""

HOOKED = "hooked"
"""The note of a lane that is owed the site's commands for afterwards."""

SILENT = "silent"
"""The note of an absent lane whose host is not known to be dead."""

RunState = Literal["queued", "awaiting-approval", "running", "paused", "succeeded", "failed", "cancelled"]
LaneState = Literal["pending", "active", "waiting", "done", "failed", "skipped", "absent"]
Phase = Literal["work", "undo", "after"]
Scope = Literal["none", "hosts", "rolling", "pool"]


class Request(Struct, omit_defaults=True):
    """`arguments` are the workflow's own, as a person would type them."""

    workflow: str
    arguments: dict[str, Any]
    by: str
    via: str = "cli"
    reason: str = ""
    at: float | None = None
    window: str | None = None
    override_freeze: bool = False


class Order(Struct):
    """Left by a person for the loop, which alone moves lanes."""

    verb: Literal["retry", "skip"]
    host: str = ""


class Run(Struct, omit_defaults=True):
    """A failed run with no `ended` has stopped halfway, and waits for retry, skip or cancel."""

    id: int
    pool: str
    request: Request
    title: str
    scope: Scope
    state: RunState
    created: float
    status: str = ""
    started: float | None = None
    ended: float | None = None
    phase: Phase = "work"
    round: int = 0
    plan_version: int = 0
    approved_by: str | None = None
    expires: float | None = None
    stopping: str = ""
    cancelled_by: str | None = None
    orders: list[Order] = []
    has_turn: bool = False  # No conflicting run was ahead of it, when the loop last looked.

    @property
    def settled(self) -> bool:
        """Nothing more happens until a person acts."""
        return self.state in ("succeeded", "failed", "cancelled") and not self.orders

    @property
    def halted(self) -> bool:
        winding_down = self.phase == "work" and bool(self.stopping or self.cancelled_by)
        return self.state == "paused" or winding_down


class Lane(Struct, omit_defaults=True):
    """One host's way through a run.

    A pending lane needs the loop's leave to go on, an active one is on a ticket, and a waiting one is
    parked until `due`.
    """

    host: str
    stage: int = 0
    step: int = 0
    state: LaneState = "pending"
    why: str = ""
    due: float = 0
    since: float = 0  # When this step was first tried, or the lane ended.
    applied: float = 0  # When this step last acted.
    faults: int = 0
    faulting_since: float = 0
    turn: Literal["", "wanted", "held"] = ""
    fits_until: float = 0  # Jobs that end by then may still start.
    due_by: float = 0  # Under --by: no eviction before then.
    placed: bool = False  # Let into a rolling stage.
    cleared: bool = False  # Let go on to the disruptive part of it.
    acting: bool = False  # Past the point from which it must finish its stage.
    held: bool = False
    disturbed: bool = False
    broken_at: int | None = None  # The stage in which it was left half done.
    notes: dict[str, Any] = {}
    remarks: list[str] = []
    deadlocked: bool = False  # Its wait may not end while the run keeps its hosts closed.

    @property
    def open(self) -> bool:
        return self.state in ("pending", "active", "waiting")

    def forgive_delay(self, now: float) -> None:
        """Time in which nobody looked, in a pause or an outage, does not count against the host."""
        late = max(0, now - self.due) if self.due else 0
        # Nor does a clock that was stepped back lend it time.
        self.since = min(now, self.since + late) if self.since else now
        self.faulting_since = min(now, self.faulting_since + late) if self.faulting_since else 0
        self.due = 0

    def activate(self, acting: bool) -> None:
        self.state = "active"
        self.acting |= acting
        self.disturbed |= acting

    def move(self, stage: int | None, step: int, now: float) -> None:
        """To a step, or with no stage to the end."""
        self.state, self.step, self.since = "pending", step, now if stage is None else 0
        self.why = self.turn = ""
        self.deadlocked = False
        self.due = self.applied = self.faulting_since = self.faults = 0
        if step == 0:
            self.placed = self.cleared = self.acting = False
        if stage is None:
            self.state = "done"
        else:
            self.stage = stage


class Reopening(Struct):
    """A host that a run has given back. It counts as out until its gate is gone, within reason."""

    run: int
    serial: int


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
