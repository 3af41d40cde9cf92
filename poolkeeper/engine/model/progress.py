"""A run with its plan and its lanes: all that is needed to decide what it does next."""

from poolkeeper.engine.model.lane import Lane, LaneState
from poolkeeper.engine.model.plan import Plan, Stage
from poolkeeper.engine.model.run import Run


class Progress:
    def __init__(self, run: Run, plan: Plan, lanes: dict[str, Lane]) -> None:
        """`lanes` are those of the run's present phase. It has none until it starts."""
        self.run, self.plan, self.lanes = run, plan, lanes

    def stage_of(self, lane: Lane) -> Stage:
        return self.plan.stages[lane.stage]

    def in_state(self, *states: LaneState) -> list[Lane]:
        return [lane for lane in self.lanes.values() if lane.state in states]

    @property
    def open_lanes(self) -> list[Lane]:
        return self.in_state("pending", "active", "waiting")

    @property
    def busy(self) -> list[Lane]:
        """Lanes that must be left to go on before the run can stop."""
        return [lane for lane in self.open_lanes if lane.state == "active" or lane.must_finish]

    @property
    def has_hosts(self) -> bool:
        return not self.run.ended and any(lane.has_host for lane in self.lanes.values())

    @property
    def is_proved(self) -> bool:
        """Whether some host has been changed, and has come back healthy."""
        return any(
            lane.was_changed if lane.state == "done" else lane.host_state == "back" and lane.open
            for lane in self.lanes.values()
        )

    def anyone_through(self, stage: int) -> bool:
        """Through this stage, or an earlier wave of the same work."""
        stages = self.plan.stages
        return any(
            lane.stage > index or (lane.stage == index and lane.state == "done")
            for index in range(stage + 1)
            if stages[index].first_alone and stages[index].steps[0] == stages[stage].steps[0]
            for lane in map(self.lanes.__getitem__, stages[index].hosts)
        )

    def is_past_drain(self, lane: Lane) -> bool:
        """Whether a rolling run has let the host go on from draining."""
        if (rolling := self.stage_of(lane).rolling) is None:
            return False
        return lane.step > rolling.drained_at or (lane.step == rolling.drained_at and lane.state != "pending")
