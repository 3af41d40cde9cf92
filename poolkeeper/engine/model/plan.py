"""A plan as it is stored and previewed: stages in order, each some hosts going through the same steps."""

from functools import cached_property
from typing import Any, Literal

from msgspec import Struct

from poolkeeper.engine.model.lane import POOL, Lane
from poolkeeper.engine.model.outage import Outage
from poolkeeper.engine.model.run import Phase, Scope
from poolkeeper.pool.machine import Machine


class Limit(Struct, frozen=True, omit_defaults=True):
    """At most `size` hosts out, among `hosts` or with None in the whole pool.

    With `cores`, which has each host's, `size` is a number of cores. `total` is what a share is taken of.
    """

    name: str
    size: int
    hosts: frozenset[str] | None = None
    cores: dict[str, int] | None = None
    total: int = 0

    def cost(self, host: str) -> int:
        if self.hosts is not None and host not in self.hosts:
            return 0
        return 1 if self.cores is None else self.cores.get(host, 0)


class Rolling(Struct, omit_defaults=True):
    """Hosts start to drain under `limits`, and ask again before step `drained_at`.

    longest_wait: How long a closed host waits before it evicts.
    racks: Each host's value of --one-at-a-time. Only hosts with the same value are out together.
    soak: How long the run waits after this wave.
    alone: The stage is for one access point, central manager or worker's host.
    """

    limits: list[Limit]
    drained_at: int
    by: float | None = None
    downtime: float = 0
    longest_wait: float | None = None
    racks: dict[str, str] = {}
    soak: float = 0
    alone: bool = False


class Stage(Struct, dict=True, omit_defaults=True):
    """Some hosts going through the same steps.

    reserves_from: The first step for which the run must have the host to itself.
    acts_from, proves_from: The first disruptive step, and the one after the last.
    vital: Any failure in it stops the run, once every host has been through it.
    on_failure: Whether a failure counts towards stopping the run, stops it at once, or never does.
    first_alone: One host must come through it before the rest enter, in the order of `hosts`.
    """

    title: str
    hosts: list[str]
    steps: list[dict[str, Any]]
    phase: Phase = "work"
    reserves_from: int | None = None
    acts_from: int | None = None
    proves_from: int | None = None
    turns: int | None = None
    rolling: Rolling | None = None
    vital: bool = False
    on_failure: Literal["count", "stop", "go on"] = "count"
    first_alone: bool = False
    only_if_changed: bool = False

    @cached_property
    def members(self) -> frozenset[str]:
        return frozenset(self.hosts)

    def acts_at(self, step: int) -> bool:
        return self.acts_from is not None and step >= self.acts_from

    def reserves_at(self, step: int) -> bool:
        return self.reserves_from is not None and step >= self.reserves_from

    def chain_end(self, step: int) -> int:
        """The next step that a lane may take only with the loop's leave."""
        stops = self.reserves_from, self.rolling and self.rolling.drained_at, len(self.steps)
        return min(stop for stop in stops if stop and stop > step)


class JobInTheWay(Struct):
    """A job that ran when the plan was made. The run would vacate it, or else wait for it or leave it."""

    id: str
    owner: str
    host: str
    vacated: bool


class Plan(Struct, dict=True):
    """A failure on one of the `vital` hosts stops the run, and so do more than `max_failed` on the rest.

    selected: The hosts that the request named, even those that had nothing to do when it was planned.
    lead: How long its hosts would take to empty, as far as that can be told.
    turns_pool: Whether it leaves the pool off, or does nothing but turn it on.
    urgent: It goes before other whole-pool runs.
    undoes: The run that this one reverses. If that has failed, it is cancelled first.
    scope: What it works on, which for `undo` depends on that run.
    undecided: What its requester must choose. Until then it can only be previewed.
    machines: What the request told about hosts. It is remembered with the run, and not by a preview.
    """

    made: float
    stages: list[Stage] = []
    notes: list[str] = []
    selected: list[str] = []
    vital: list[str] = []
    max_failed: int | None = None
    lead: float = 0
    turns_pool: Literal["", "on", "off"] = ""
    urgent: bool = False
    undoes: int | None = None
    scope: Scope | None = None
    outage: Outage | None = None
    undecided: str = ""
    machines: list[Machine] = []

    @property
    def takes_over(self) -> bool:
        """It cancels the runs in its way that have stopped halfway."""
        return self.urgent or self.turns_pool == "on"

    @property
    def confirmed_hosts(self) -> frozenset[str]:
        """Whoever confirms or approves the plan agrees to these, and planning it again adds none."""
        return self.hosts.union(self.selected)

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
                and (lane.was_changed or not stage.only_if_changed)
            ):
                return index
        return None
