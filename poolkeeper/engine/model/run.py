"""A request, and the run that carries it out."""

from typing import Any, Literal

from msgspec import Struct

RunState = Literal["queued", "awaiting-approval", "running", "paused", "succeeded", "failed", "cancelled"]
Phase = Literal["work", "undo", "after"]
Scope = Literal["holds", "none", "outage", "pool", "hosts", "rolling"]
"""What a workflow works on, most urgent first. `holds` only takes or releases the requester's own holds."""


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

    @property
    def is_scheduled(self) -> bool:
        return self.at is not None or self.window is not None


class Order(Struct):
    """Left by a person or a rule for the loop, which alone moves lanes."""

    verb: Literal["retry", "skip", "amend", "withdraw"]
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
    needs_second_person: bool = False  # Its requester may not approve it.
    undo_due: bool = False  # It has failed under --undo-on-failure, and the undo is yet to be requested.
    evict_after_set: float = 0  # When `amend` set --evict-after, which counts from no earlier than that.

    @property
    def takes_hosts(self) -> bool:
        return self.scope not in ("holds", "none")

    @property
    def has_fixed_times(self) -> bool:
        """As a power cut has. Nothing can put it off, and its hosts stay in service until it is near."""
        return self.scope == "outage"

    @property
    def settled(self) -> bool:
        """Nothing more happens until a person acts."""
        return self.state in ("succeeded", "failed", "cancelled") and not (self.orders or self.undo_due)

    @property
    def halted(self) -> bool:
        """Only the hosts in mid-change go on."""
        winding_down = self.phase == "work" and bool(self.stopping or self.cancelled_by)
        being_amended = any(order.verb == "amend" for order in self.orders)
        return self.state == "paused" or winding_down or being_amended
