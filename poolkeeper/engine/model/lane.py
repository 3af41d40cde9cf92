"""One host's way through one run."""

from typing import Literal

from msgspec import Struct, field

from poolkeeper.engine.model.notes import Notes

POOL = "(pool)"
"""The lane for steps that belong to no one host."""

LaneState = Literal["pending", "active", "waiting", "done", "failed", "skipped", "absent"]
"""A pending lane needs the loop's leave to go on, an active one is with a worker, and a waiting one is parked
until it is due."""

HostState = Literal[
    "in-service",  # The run has not touched it.
    "reserved-in-service",  # The run has it to itself while it takes jobs, as for a reconfig.
    "closed",  # The run holds it. Other runs may hold it too, or work on it.
    "reserved",  # The run holds it and has it to itself, and has changed nothing yet.
    "mid-change",  # It must finish its stage, even if the run is paused or cancelled.
    "changed",  # It waits for the run's next stage, and the run still has it to itself.
    "half-done",  # It failed or started over after a change. It stays closed, and others may work on it.
    "back",  # The run has changed it, and it is in service again.
]

OUT_OF_SERVICE = {"closed", "reserved", "mid-change", "changed", "half-done"}
TO_ITSELF = {"reserved-in-service", "reserved", "mid-change", "changed"}
CHANGED = {"mid-change", "changed", "half-done", "back"}

type Transitions = dict[HostState, HostState]
ON_CLOSING: Transitions = {"in-service": "closed", "reserved-in-service": "reserved", "back": "half-done"}
ON_RESERVING: Transitions = {
    "in-service": "reserved-in-service",
    "closed": "reserved",
    "half-done": "changed",
    "back": "changed",
}
ON_LETTING_GO: Transitions = {
    "reserved-in-service": "in-service",
    "reserved": "closed",
    "mid-change": "half-done",
    "changed": "half-done",
}


class Lane(Struct, omit_defaults=True):
    host: str
    stage: int = 0
    step: int = 0
    state: LaneState = "pending"
    host_state: HostState = "in-service"
    why: str = ""
    # A long wait, as for jobs to end, has no time limit. A deadlocked one may need the run's hosts open.
    wait: Literal["", "long", "deadlocked"] = ""
    turn: Literal["", "wanted", "held"] = ""
    due: float = 0
    since: float = 0  # When this step was first tried, or the lane ended.
    applied: float = 0  # When this step last acted.
    faults: int = 0
    faulting_since: float = 0
    fits_until: float = 0  # As it closes: jobs that end by then may still start.
    window_opens: float = 0  # It drains ahead of its window, and is not needed before then.
    due_by: float = 0  # Under --by: no eviction before then.
    failed_in_stage: int | None = None  # In mid-change. Cancelling the run leaves such a host closed.
    notes: Notes = field(default_factory=Notes)
    remarks: list[str] = []

    @property
    def open(self) -> bool:
        return self.state in ("pending", "active", "waiting")

    @property
    def is_out(self) -> bool:
        return self.host_state in OUT_OF_SERVICE

    @property
    def has_host(self) -> bool:
        """No other run may work on it."""
        return self.host_state in TO_ITSELF and self.open

    @property
    def was_changed(self) -> bool:
        return self.host_state in CHANGED

    @property
    def was_reconfigured(self) -> bool:
        return self.notes.reread is not None  # Putting the old file back clears it.

    @property
    def was_changed_or_reconfigured(self) -> bool:
        return self.was_changed or self.was_reconfigured

    @property
    def must_finish(self) -> bool:
        is_config_unproved = self.has_host and self.step > 0 and self.was_reconfigured
        return self.host_state == "mid-change" or is_config_unproved

    def close(self) -> None:
        self.host_state = ON_CLOSING.get(self.host_state, self.host_state)

    def reserve(self) -> None:
        self.host_state = ON_RESERVING.get(self.host_state, self.host_state)

    def let_go(self) -> None:
        """Let other runs work on the host. The run's hold stays."""
        self.host_state = ON_LETTING_GO.get(self.host_state, self.host_state)

    def reopen(self) -> None:
        self.host_state = "back" if self.was_changed else "in-service"

    def activate(self, disrupts: bool) -> None:
        self.state = "active"
        if disrupts:
            self.host_state = "mid-change"

    def end(self, state: LaneState, why: str, now: float) -> None:
        """Short of the plan's end."""
        self.state, self.why, self.since, self.turn = state, why, now, ""
        self.let_go()

    def forgive_delay(self, now: float) -> None:
        """Time in which nobody looked, in a pause or an outage, does not count against the host."""
        late = max(0, now - self.due) if self.due else 0
        # Nor does a clock that was stepped back lend it time.
        self.since = min(now, self.since + late) if self.since else now
        self.faulting_since = min(now, self.faulting_since + late) if self.faulting_since else 0
        self.due = 0

    def move(self, stage: int | None, step: int, now: float) -> None:
        """To a step, or with no stage to the end."""
        self.state, self.step, self.since = "pending", step, now if stage is None else 0
        self.why = self.turn = self.wait = ""
        self.due = self.applied = self.faulting_since = self.faults = 0
        if step == 0 and self.host_state == "mid-change":
            self.host_state = "changed"
        if stage is None:
            self.state = "done"
        else:
            self.stage = stage
