"""A running job, as its schedd or its slot reports it."""

from msgspec import Struct

EVICTED = "was evicted"
"""The fate of a job that lost its start, and is queued to run again."""


class Job(Struct, frozen=True):
    """A running job. `id` is its GlobalJobId, and `schedd` the address of its queue, if that is known.

    `started` and `checkpointed` are by its access point's clock. The methods take and give times by ours.
    """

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
    ordinary: bool = True  # A vanilla or Java job that is not interactive.
    other_machines: tuple[str, ...] = ()  # Those of a parallel job's further nodes.
    vacate_risk: str = ""  # Why it might not run again after a vacate. Told only of a job that checkpoints.
    dependent: bool = False  # It may not end until other jobs have run.
    upsets_recovery: bool = False  # It may be a service node that its DAGMan would miscount on recovering.
    clock_ahead: float = 0  # By how much its access point's clock is ahead of ours.

    @property
    def access_point(self) -> str:
        return self.id.partition("#")[0]

    @property
    def machines(self) -> tuple[str, ...]:
        return self.machine, *self.other_machines

    @property
    def short_id(self) -> str:
        return self.id.rpartition("#")[0] or self.id

    @property
    def label(self) -> str:
        return f"{self.short_id} ({self.owner})"

    @property
    def constraint(self) -> str:
        """Finds it in its queue."""
        cluster, proc = map(int, self.id.split("#")[-2].split("."))
        return f"ClusterId == {cluster} && ProcId == {proc}"

    @property
    def start(self) -> str:
        """Tells this start of the job from any later one."""
        return f"{self.id} {self.started:.0f}"

    @property
    def this_start(self) -> str:
        """As `constraint`, but not once it has started again elsewhere."""
        return f"{self.constraint} && JobCurrentStartDate == {int(self.started)}"

    @property
    def ends(self) -> float | None:
        return None if self.limit is None else self.started - self.clock_ahead + self.limit

    @property
    def checkpoints(self) -> bool:
        return self.saves_state or self.self_checkpoints or self.sends_files_on_evict

    @property
    def survives_vacate(self) -> bool:
        """It is known to run again afterwards, from a checkpoint."""
        return self.checkpoints and self.ordinary and not self.local and not self.vacate_risk

    @property
    def survives_restart(self) -> bool:
        """It is known to reconnect, or to recover, after a restart of its access point.

        If a job's own checkpoint finds no shadow, its starter runs it to the end and then drops its result.
        """
        reconnects = self.ordinary and self.has_lease and not self.local
        return self.dagman or (reconnects and not self.self_checkpoints and not self.upsets_recovery)

    def age(self, now: float) -> float:
        return max(0, now + self.clock_ahead - self.started)

    def at_stake(self, now: float) -> float:
        """The most seconds of work that vacating it could lose."""
        return (
            0 if self.saves_state else max(0, now + self.clock_ahead - max(self.started, self.checkpointed))
        )


class JobStart(Struct, frozen=True):
    """One start of a job on a host. `trouble` says how it ended badly, if it did.

    Jobs with other `requirements`, which is a digest of theirs, may be meant for other hosts.
    """

    owner: str
    program: str
    machine: str
    started: float
    seconds: float
    running: bool = False
    trouble: str = ""
    id: str = ""
    requirements: int = 0

    @property
    def cluster(self) -> str:
        return self.id.rpartition(".")[0]
