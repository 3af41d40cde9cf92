"""What a rule knows of one host, and what it has done about it."""

from typing import Literal, NamedTuple

from msgspec import Struct

State = Literal["suspected", "waiting", "mending", "needs-a-person"]
Action = Literal["hold", "remedy", "prove", "release"]


class Observation(NamedTuple):
    """Whether a rule's condition holds on a host. With None it is unknown, and `detail` says why."""

    applies: bool | None
    at: float
    detail: str = ""


class Try(Struct, frozen=True):
    """A remedy that was tried. One that could not be planned has no run."""

    remedy: str
    run: int | None
    failure: str = ""

    def __str__(self) -> str:
        how = [f"run {self.run}"] * bool(self.run) + [self.failure or "to no effect"]
        return f"{self.remedy} ({': '.join(how)})"


class Case(Struct, omit_defaults=True):
    """It is open from `since`. A closed one is kept while the host is unknown, or could relapse."""

    since: float = 0
    confirmed: bool = False  # The condition has held for the rule's `for`.

    # The latest observation, and since when the answer has been the same.
    applies: bool | None = False
    observed_at: float = 0
    detail: str = ""
    steady_since: float = 0

    # The request that is under way.
    action: Action | None = None
    run: int | None = None
    remedy: str = ""
    withdrawn: bool = False

    # What has been done.
    held: bool = False
    counts_as_held: bool = False  # Under max_held.
    tried: tuple[Try, ...] = ()
    remedy_ended_at: float = 0
    proved: bool = False
    failed_proof: str = ""
    setback: str = ""  # Why a request came to nothing. It is made again at `not_before`.
    setbacks: int = 0
    not_before: float = 0
    called_off: str = ""  # By a person, so the rule leaves the host alone until the condition clears.
    given_up: str = ""  # It keeps coming back, so it stays as it is until a person acts.
    closed_at: float = 0
    relapses: int = 0

    # What people see, and what they have been told.
    state: State = "suspected"
    why: str = ""
    told: frozenset[str] = frozenset()

    def close(self, now: float) -> None:
        """What was tried is remembered, so that a relapse moves on to the next remedy."""
        if self.confirmed:
            self.closed_at = now
        self.since = self.not_before = self.setbacks = 0
        self.confirmed = self.held = self.counts_as_held = self.proved = False
        self.failed_proof = self.setback = self.called_off = self.given_up = self.why = ""
        self.state, self.told = "suspected", frozenset()

    def rearm(self) -> None:
        self.tried, self.told, self.state, self.why = (
            (),
            frozenset(),
            "waiting" if self.confirmed else "suspected",
            "",
        )
        self.called_off = self.given_up = self.setback = self.failed_proof = ""
        self.relapses = self.setbacks = self.not_before = 0


class RuleStatus(Struct, omit_defaults=True):
    """How a whole rule stands.

    problem: Why it does not work, as people were last told.
    halted: Why it starts no remedy until a person rearms it.
    last_undo: The newest `undo` run that it has taken into account.
    tripped: Hosts wait for a place under max_held, and people have been told.
    """

    problem: str = ""
    halted: str = ""
    last_undo: int = 0
    tripped: bool = False
