"""A plan as it is stored and previewed: stages in order, each some hosts going through the same steps."""

from functools import cached_property
from typing import Any

from msgspec import Struct

from poolkeeper.engine.records import POOL, Lane, Phase


class Limit(Struct, frozen=True):
    """At most `size` hosts out, among `hosts` or with None in the whole pool."""

    name: str
    size: int
    hosts: frozenset[str] | None = None

    def binds(self, host: str) -> bool:
        return self.hosts is None or host in self.hosts


class Rolling(Struct):
    """Hosts are let in under `limits`, and ask again before step `clearance`.

    `longest_wait` is how long a closed host waits before it evicts.
    """

    limits: list[Limit]
    clearance: int
    by: float | None = None
    downtime: float = 0
    longest_wait: float | None = None


class Stage(Struct, dict=True, omit_defaults=True):
    """`acts_from` is its first disruptive step. Any failure in a `vital` stage stops the run.

    With `first_alone`, one host must come through it before the rest enter, in the order of `hosts`.
    """

    title: str
    hosts: list[str]
    steps: list[dict[str, Any]]
    phase: Phase = "work"
    acts_from: int | None = None
    turns: int | None = None
    rolling: Rolling | None = None
    vital: bool = False
    first_alone: bool = False
    if_disturbed: bool = False

    @cached_property
    def members(self) -> frozenset[str]:
        return frozenset(self.hosts)

    def acts_at(self, step: int) -> bool:
        return self.acts_from is not None and step >= self.acts_from

    def chain_end(self, step: int) -> int:
        return self.rolling.clearance if self.rolling and step < self.rolling.clearance else len(self.steps)


class Plan(Struct, dict=True):
    """A failure on one of the `vital` hosts stops the run, and so do more than `max_failed` on the rest.

    `lead` is how long its hosts would take to empty, as far as that can be told.
    """

    made: float
    stages: list[Stage] = []
    notes: list[str] = []
    vital: list[str] = []
    max_failed: int | None = None
    lead: float = 0
    takes_over: bool = False

    @cached_property
    def hosts(self) -> frozenset[str]:
        return frozenset().union(*(stage.members for stage in self.stages)) - {POOL}

    def lanes(self, phase: Phase) -> list[str]:
        return list(dict.fromkeys(h for stage in self.stages if stage.phase == phase for h in stage.hosts))

    def next_stage(self, lane: Lane, phase: Phase, after: int = -1) -> int | None:
        for index in range(after + 1, len(self.stages)):
            stage = self.stages[index]
            if (
                stage.phase == phase
                and lane.host in stage.members
                and (lane.disturbed or not stage.if_disturbed)
            ):
                return index
        return None
