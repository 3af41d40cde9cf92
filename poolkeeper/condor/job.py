"""A running job, as its schedd or its slot reports it."""

from msgspec import Struct


class Job(Struct, frozen=True):
    """A running job. `id` is its GlobalJobId, and `schedd` the address of its queue, if that is known."""

    id: str
    owner: str
    started: float
    machine: str = ""
    slot: str = ""
    schedd: str = ""
    cpus: int = 1
    limit: float | None = None
    sends_files_on_evict: bool = False
    self_checkpoints: bool = False
    checkpointed: float = 0
    saves_state: bool = False
    preemptable: bool = False
    local: bool = False
    dagman: bool = False
    has_lease: bool = True  # One long enough for its access point to restart in.
    completions: int = 0  # How often it has run to its end before, and been queued to run again.

    @property
    def access_point(self) -> str:
        return self.id.partition("#")[0]

    @property
    def label(self) -> str:
        return f"{self.id.rpartition('#')[0] or self.id} ({self.owner})"

    @property
    def ends(self) -> float | None:
        return None if self.limit is None else self.started + self.limit

    @property
    def checkpoints(self) -> bool:
        return self.saves_state or self.self_checkpoints or self.sends_files_on_evict

    def at_stake(self, now: float) -> float:
        """The most seconds of work that vacating it could lose."""
        return 0 if self.saves_state else max(0, now - max(self.started, self.checkpointed))
