"""A step names a state of one host. It can tell whether that state holds, and can move towards it."""

from typing import Any, ClassVar, Literal

from msgspec import Struct

from poolkeeper.errors import Failure, Trouble
from poolkeeper.values import as_typed, convert
lazy from poolkeeper.engine.host import Host
lazy from poolkeeper.engine.model.desired_state import DesiredState

STEPS: dict[str, type[Step]] = {}


class Done(Struct):
    pass


class Needed(Struct):
    """`apply` should run. `why` is shown if the state still does not hold after that."""

    why: str = "its change to take effect"


class Waiting(Struct):
    """`why` completes "waiting for". With `turn`, the host wants or keeps one of its stage's turns.

    A `watched` wait is woken when the host's jobs change, so it is polled rarely: at `until` at the latest.
    A `deadlocked` one may not end while the run's hosts are closed. A run that has no other starts over.
    With `gives_way`, other runs may work on the host meanwhile, even if this one has changed it.
    """

    why: str
    until: float | None = None
    turn: bool = False
    watched: bool = False
    deadlocked: bool = False
    gives_way: bool = False


class Leave(Struct):
    """The host takes no further part in the run."""

    state: Literal["done", "absent"]
    why: str


class Again(Trouble):
    """Raised when what earlier steps did no longer holds. The lane starts over."""


Need = Literal["nothing", "closed", "empty"]
Verdict = Done | Needed | Waiting | Leave


class Step(Struct, frozen=True, tag=True, tag_field="step"):
    """The class's name and fields are stored in plans, and its docstring's first line is shown to people.

    Any method may run twice, on any worker. Raise `Fault` to be tried again, and `Failure` to fail the host.
    """

    disrupts: ClassVar[bool] = False
    """From here on a lane finishes its stage even if the run is paused or cancelled, or its window closes."""

    shares_host: ClassVar[bool] = False
    """Its `apply` gets in no other run's way. Otherwise the run first waits to have the host to itself."""

    settles_in: ClassVar[float] = 5
    """Seconds before `apply` is repeated."""

    eager: ClassVar[bool] = False
    """A look costs the host next to nothing, so a wait is looked at more often."""

    def __init_subclass__(cls) -> None:
        STEPS[cls.__name__] = cls

    def describe(self) -> str:
        return (type(self).__doc__ or type(self).__name__).partition("\n")[0].rstrip(".")

    def needs(self) -> Need:
        """What the runner confirms with the host itself, right before each `apply`."""
        return "empty" if self.disrupts else "nothing"

    def reaches(self) -> Need:
        """The need of later steps that this one meets."""
        return "nothing"

    @property
    def reserves_host(self) -> bool:
        return self.disrupts or not (self.shares_host or type(self).apply is Step.apply)

    def before(self, desired: DesiredState, host: Host) -> None:
        """Change what the host should be like. This is stored before anything is done to it."""

    def check(self, host: Host) -> Verdict:
        """By default a step is applied once, and is done if that raises nothing."""
        return Done() if host.lane.applied else Needed()

    def prepare(self, host: Host) -> None:
        """Slow work for `apply`. It comes before the need is confirmed, so that nothing comes after."""

    def apply(self, host: Host) -> None:
        pass

    def after(self, desired: DesiredState, host: Host) -> None:
        """As `before`, once the step is done."""

    def after_failure(self, desired: DesiredState, host: Host) -> None:
        """As `before`, once the host has failed in this step."""

    def gave_up(self, host: Host) -> None:
        """Its patience has run out, and the host fails."""

    def was_done(self, host: Host, since: float) -> bool | None:
        """For a restore of a backup made at `since`: whether the host shows that the run has been here.

        None means that it does not matter. A step that needs a closed host and cannot tell is not done.
        """
        return None if self.needs() == "nothing" else False

    def patience(self, host: Host) -> float | None:
        """Seconds after which waiting becomes failure, or None."""
        return host.config.timeouts.start

    def fault_patience(self, host: Host) -> float:
        return host.longest_silence


def dump(step: Step) -> dict[str, Any]:
    return dict(as_typed(step))


def load(stored: dict[str, Any]) -> Step:
    if stored["step"] not in STEPS:
        raise Failure(f"this worker has no step named {stored['step']}")
    return convert(stored, STEPS[stored["step"]])
