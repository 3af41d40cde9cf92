"""What one run's lanes do next, given the time, the table of hosts and the runs that are ahead."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from poolkeeper.engine.model.lane import POOL, Lane
from poolkeeper.engine.model.plan import Rolling
from poolkeeper.engine.model.progress import Progress
from poolkeeper.engine.model.run import Run
from poolkeeper.engine.schedule import limits
from poolkeeper.engine.schedule.host_table import HostTable, counts_against_limits
from poolkeeper.engine.schedule.limits import DrainDeadlines, DrainEstimate
from poolkeeper.engine.schedule.order import behind
from poolkeeper.engine.schedule.timing import Permit
from poolkeeper.pool.selection import folded

LONGEST_PARK = 301


class Situation(NamedTuple):
    """`woken` are the hosts whose jobs have changed. `outlook` gives None until it has been looked up."""

    now: float
    table: HostTable
    woken: Container[str]
    outlook: Callable[[], Mapping[str, DrainEstimate] | None]


class Moves(Struct):
    """Lanes are named by their hosts."""

    go: list[str] = []  # These go to a worker.
    close: dict[str, DrainDeadlines] = {}  # Those of them that start to drain.
    turns: list[str] = []  # Those of them that get a turn to vacate.
    reserve: list[str] = []
    wanted: list[str] = []  # To be reserved as soon as they are free.
    let_go: list[str] = []
    reopen: list[str] = []  # They only drain, and start over later.
    start_over: list[str] = []  # Another run works on them, so what was noted of them is out of date.
    waits: dict[str, str] = {}
    deadlock: str = ""  # The wait that its hosts are reopened for.
    status: str = ""


def next_moves(
    progress: Progress, situation: Situation, permit: Permit, to_leave: Sequence[Mapping[str, Run]] = ()
) -> Moves:
    """`to_leave` are the hosts that runs ahead of it want."""
    return Decision(progress, situation, permit, to_leave).make()


def only_draining(progress: Progress) -> list[str]:
    lanes = progress.in_state("pending", "waiting")
    return [lane.host for lane in lanes if lane.is_out and not lane.was_changed_or_reconfigured]


class Decision:
    def __init__(
        self, progress: Progress, situation: Situation, permit: Permit, to_leave: Sequence[Mapping[str, Run]]
    ) -> None:
        self.progress, self.run, self.permit = progress, progress.run, permit
        self.situation, self.table, self.moves = situation, situation.table, Moves()
        self.lanes = progress.open_lanes
        self.in_the_way = self.runs_in_the_way([self.table.reserved] * self.run.takes_hosts + [*to_leave])
        self.stage = self.current_stage()

    def runs_in_the_way(self, claims: list[Mapping[str, Run]]) -> dict[str, Run]:
        return {
            lane.host: other
            for hosts in reversed(claims)
            for lane in (self.lanes if hosts else ())
            if (other := hosts.get(lane.host)) and other.id != self.run.id and not lane.has_host
        }

    def current_stage(self) -> int:
        """No host enters a stage until all are through those before.

        A whole-pool run does close and drain the pool without the hosts that others are working on.
        """
        first = min(lane.stage for lane in self.lanes)
        if self.run.scope != "pool" or not self.in_the_way:
            return first
        rest = min((lane.stage for lane in self.lanes if lane.host not in self.in_the_way), default=first)
        so_far = (stage for stage in self.progress.plan.stages[: rest + 1] if stage.phase == self.run.phase)
        return rest if all(stage.reserves_from is None for stage in so_far) else first

    def make(self) -> Moves:
        moves, permit, stage = self.moves, self.permit, self.progress.plan.stages[self.stage]
        if self.is_deadlocked():
            why = next(lane.why for lane in self.lanes if lane.stage == self.stage)
            return Moves(reopen=only_draining(self.progress), deadlock=why, status=stage.title)
        if not permit.drain:
            moves.reopen = only_draining(self.progress)
        elif permit.act and not self.run.halted:
            self.grant_turns()
        entering, drained, ready = self.sort_lanes()
        obstacle = ""
        if drained and permit.act:
            ready += self.pass_drained(drained)
        if not stage.rolling:
            ready += self.first_alone(entering) if stage.first_alone else entering
        elif entering and permit.close:
            obstacle = self.start_draining(entering, stage.rolling)
        self.send(ready)
        if self.in_the_way and not moves.go and not self.progress.in_state("active"):
            obstacle = obstacle or behind(next(iter(self.in_the_way.values())))
        moves.status = permit.why or obstacle or stage.title
        return moves

    def is_deadlocked(self) -> bool:
        """Whether all that the run waits for is itself waiting for the run's hosts."""
        foremost = (lane for lane in self.lanes if lane.stage == self.stage)
        return all(lane.wait == "deadlocked" and not lane.was_changed for lane in foremost) and not (
            self.progress.busy
        )

    def grant_turns(self) -> None:
        wanting = [lane for lane in self.lanes if lane.turn == "wanted" and lane.state == "waiting"]
        taken = sum(lane.turn == "held" for lane in self.lanes) if wanting else 0
        for lane in sorted(wanting, key=lambda lane: lane.host):
            turns = self.progress.stage_of(lane).turns
            if lane.host not in self.in_the_way and (turns is None or taken < turns):
                self.moves.turns.append(lane.host)
                taken += 1

    def sort_lanes(self) -> tuple[list[Lane], list[Lane], list[Lane]]:
        """Those that would enter the current stage, those that have drained, and the rest that can go on."""
        entering, drained, ready = [], [], []
        halted, turns = self.run.halted or not self.permit.drain, set(self.moves.turns)
        for lane in self.lanes:
            if lane.state == "active":
                continue
            stage = self.progress.stage_of(lane)
            if lane.host in self.in_the_way:
                self.stand_by(lane)
            elif not lane.must_finish and (halted or (not self.permit.act and self.is_about_to_act(lane))):
                if lane.has_host and not lane.was_changed:
                    self.moves.let_go.append(lane.host)
            elif lane.state == "waiting":
                # A due time far ahead means that the clock was stepped back.
                is_due = not 0 < lane.due - self.situation.now < LONGEST_PARK
                if is_due or lane.host in self.situation.woken or lane.host in turns:
                    ready.append(lane)
            elif lane.step == 0:
                if lane.stage == self.stage:
                    entering.append(lane)
                elif lane.is_out and stage.rolling and self.progress.plan.stages[self.stage].rolling:
                    ready.append(lane)  # Otherwise it would keep a place that an earlier wave needs.
            elif stage.rolling and lane.step == stage.rolling.drained_at:
                drained.append(lane)
            else:
                ready.append(lane)
        return entering, drained, ready

    def is_about_to_act(self, lane: Lane) -> bool:
        return self.progress.stage_of(lane).reserves_at(lane.step) or self.progress.is_past_drain(lane)

    def stand_by(self, lane: Lane) -> None:
        other = self.in_the_way[lane.host]
        is_worked_on = lane.host in self.table.reserved
        if is_worked_on and lane.notes.found and not lane.was_changed and self.run.phase == "work":
            self.moves.start_over.append(lane.host)
        elif is_worked_on and lane.state == "pending":
            self.moves.waits[lane.host] = f"run {other.id} to finish with it"

    def first_alone(self, entering: list[Lane]) -> list[Lane]:
        if not entering or self.progress.anyone_through(self.stage):
            return entering
        if any(lane.stage == self.stage and (lane.step or lane.state != "pending") for lane in self.lanes):
            return []
        hosts = self.progress.plan.stages[self.stage].hosts
        candidates = {lane.host for lane in self.lanes if lane.stage == self.stage}
        first = next(host for host in hosts if host in candidates)
        return [lane for lane in entering if lane.host == first]

    def own_places(self, lanes: list[Lane]) -> set[str]:
        return {lane.host for lane in lanes if lane.is_out and counts_against_limits(self.progress, lane)}

    def start_draining(self, lanes: list[Lane], rolling: Rolling) -> str:
        """Close as many hosts as the limits allow. Returns what is in the way, if the run can do nothing."""
        hosts, out, own = [lane.host for lane in lanes], self.table.out, self.own_places(lanes)
        if rolling.by is not None or limits.within_limits(hosts, out, rolling, own):
            if (outlook := self.situation.outlook()) is None:
                return ""
            self.moves.close = limits.to_close(self.situation.now, hosts, outlook, out, rolling, own)
            self.moves.go += self.moves.close
        if self.moves.close or any(lane.is_out for lane in self.lanes):
            return ""
        others = {host: run for host, run in out.items() if run != self.run.id}
        runs = ", ".join(map(str, sorted(set(others.values()))))
        return f"waiting behind run {runs}, which has {folded(sorted(others))} out" if others else ""

    def pass_drained(self, lanes: list[Lane]) -> list[Lane]:
        """The empty hosts that may be acted on: one alone, until it is back."""
        rolling = self.progress.stage_of(lanes[0]).rolling
        assert rolling
        hosts = [lane.host for lane in sorted(lanes, key=lambda lane: (lane.due_by, lane.host))]
        chosen = limits.within_limits(hosts, self.table.out, rolling, self.own_places(lanes))
        why = "a place under --max-out"
        if not self.progress.is_proved:
            first_is_out = any(map(self.progress.is_past_drain, self.lanes))
            chosen, why = chosen[: not first_is_out], "the first host to come back healthy"
        self.moves.waits |= dict.fromkeys(set(hosts).difference(chosen), why)
        return [self.progress.lanes[host] for host in chosen]

    def send(self, lanes: list[Lane]) -> None:
        """Hand them to the workers, those that need their hosts to themselves once they have them."""
        asking = []
        for lane in lanes:
            if self.progress.stage_of(lane).reserves_at(lane.step) and not lane.has_host:
                asking.append(lane)
            else:
                self.moves.go.append(lane.host)
        if any(map(self.keeps_host_for_later, asking)):
            # All at once, or two runs could each wait for a host that the other keeps.
            rest = [lane for lane in self.lanes if lane.host != POOL and not lane.has_host]
            self.reserve(asking, [lane for lane in rest if lane.host_state != "back" or lane in asking])
        else:
            for lane in asking:
                self.reserve([lane], [lane])

    def keeps_host_for_later(self, lane: Lane) -> bool:
        has_later_stage = self.progress.plan.next_stage(lane, self.run.phase, after=lane.stage) is not None
        return has_later_stage and not self.progress.stage_of(lane).rolling

    def reserve(self, going: list[Lane], lanes: list[Lane]) -> None:
        hosts, vital = [lane.host for lane in lanes], self.table.vital
        # Access points and central managers go one at a time, whichever run takes them.
        if vital and self.progress.stage_of(going[0]).rolling and hosts[0] in self.progress.plan.vital:
            other = next(iter(vital))
            self.moves.waits[hosts[0]] = f"run {vital[other].id} to finish with {other}"
        elif all(self.table.is_free_for(self.run, host) and host not in self.in_the_way for host in hosts):
            self.moves.reserve += [lane.host for lane in lanes if lane.state != "active"]
            self.moves.go += [lane.host for lane in going]
        else:
            self.moves.wanted += hosts
