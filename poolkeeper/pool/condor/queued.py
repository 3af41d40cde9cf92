"""What schedds report of the jobs in their queues, as plain values. The strings are users' own."""

from typing import Literal

from msgspec import Struct

JobState = Literal["idle", "running", "removed", "completed", "held", "transferring", "suspended"]
"""In the order of JobStatus, from 1."""


class QueuedJob(Struct, frozen=True):
    """`id` is cluster.proc. `host` is where it runs, and `since` when it entered its state."""

    id: str
    access_point: str
    owner: str
    state: JobState
    since: float
    submitted: float
    host: str = ""
    command: str = ""
    hold_reason: str = ""
    needs_slot: bool = True

    @property
    def cluster(self) -> str:
        return self.id.partition(".")[0]


class OwnedJob(Struct, frozen=True):
    """A job that runs on `host`, or with none waits for one, as far as maintenance matters to it.

    vacatable: It is known to lose nothing when vacated, so it may start shortly before an outage.
    """

    id: str
    owner: str
    host: str = ""
    started: float = 0
    limit: float | None = None
    checkpoints: bool = False
    vacatable: bool = False


class Prospect(Struct, frozen=True):
    """How one host stands towards an idle job, on the best of its slots. Sorts the worst first."""

    suits: bool  # The job's requirements would be met if the host were empty.
    willing: bool  # Its policy lets the job in.
    free: bool  # It has the room now.


class Analysis(Struct, frozen=True):
    """`unmet` are the terms of the job's requirements that no slot meets."""

    hosts: dict[str, Prospect]
    unmet: list[str]
    last_rejection: str
    job: OwnedJob
