"""Which run has each host, and where the host stands on its way out of service and back.

It is made afresh from the open runs' lanes, so it cannot disagree with them. Nothing else keeps a count.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from poolkeeper.engine.model.lane import Lane
from poolkeeper.engine.model.progress import Progress
from poolkeeper.engine.model.run import Run

Place = Literal["draining", "empty", "being worked on", "being proved", "failed", "reopening"]


class Row(NamedTuple):
    run: int
    place: Place


class HostTable:
    """Any number of runs may drain a host, and one works on it.

    rows: For each host, the run that works on it, or else one that has it out.
    out: The hosts that count against limits, each with a run that has it out.
    failed: Those of them that stay out until a person acts.
    reserved: The hosts that one run has to itself.
    vital: The access points and central managers among those.
    """

    def __init__(self, runs: Iterable[Progress] = (), reopening: Mapping[str, int] = {}) -> None:
        self.rows = {host: Row(run, "reopening") for host, run in reopening.items()}
        self.out = dict(reopening)
        self.failed: dict[str, int] = {}
        self.reserved: dict[str, Run] = {}
        self.vital: dict[str, Run] = {}
        self._in_mid_step = defaultdict[str, set[int]](set)
        for progress in runs:
            self.add(progress, progress.lanes.values())

    def add(self, progress: Progress, lanes: Iterable[Lane]) -> None:
        run = progress.run
        for lane in lanes:
            if lane.state == "active" and run.takes_hosts:
                self._in_mid_step[lane.host].add(run.id)
            if lane.host_state == "in-service" or (place := place_of(progress, lane)) is None:
                continue
            if lane.has_host:
                self.reserved[lane.host] = run
                if lane.host in progress.plan.vital:
                    self.vital[lane.host] = run
            if lane.has_host or lane.host not in self.rows:
                self.rows[lane.host] = Row(run.id, place)
            if place == "failed":
                self.failed[lane.host] = run.id
            if counts_against_limits(progress, lane):
                self.out[lane.host] = run.id

    def is_free_for(self, run: Run, host: str) -> bool:
        """Whether no other run works on the host, or is looking at it just now."""
        return self.reserved.get(host, run).id == run.id and self._in_mid_step.get(host, set()) <= {run.id}


def place_of(progress: Progress, lane: Lane) -> Place | None:
    if lane.state == "failed":
        return "failed" if lane.is_out else None
    is_only_announced = progress.run.has_fixed_times and not lane.notes.outage_is_near
    if progress.run.ended or not lane.open or is_only_announced:
        return None
    stage = progress.stage_of(lane)
    if lane.has_host:
        is_past_changes = stage.proves_from is not None and lane.step >= stage.proves_from
        return "being proved" if is_past_changes else "being worked on"
    if not lane.is_out:
        return None
    if lane.notes.outage_is_near and lane.was_changed:
        return "being worked on"
    is_drained = lane.step >= stage.rolling.drained_at if stage.rolling else stage.reserves_at(lane.step)
    return "empty" if is_drained and not lane.wait else "draining"


def counts_against_limits(progress: Progress, lane: Lane) -> bool:
    """Under --by all hosts drain at once and go on taking jobs, so those that only drain do not count."""
    rolling = progress.stage_of(lane).rolling
    if rolling and rolling.by is not None and lane.host_state == "closed" and lane.open:
        return progress.is_past_drain(lane)
    return lane.is_out
