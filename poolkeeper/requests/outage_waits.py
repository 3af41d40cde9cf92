"""Whether a coming outage keeps a job from starting, as the gate decides it, and what its owner can do."""

from collections.abc import Iterator

from poolkeeper.engine.model.outage import Outage
from poolkeeper.engine.model.run import Run
from poolkeeper.pool.condor.queued import OwnedJob
from poolkeeper.values import clock, span


def vacates_jobs(outage: Run) -> bool:
    return outage.request.arguments.get("jobs") != "wait"


def must_wait(job: OwnedJob, outage: Outage, now: float, vacates: bool = True) -> bool:
    if vacates and job.vacatable and now < outage.vacate_at:
        return False
    return now >= outage.unlimited_until if job.limit is None else now + job.limit > outage.close_at


def why_it_waits(job: OwnedJob, outage: Outage, limit: str, now: float) -> Iterator[str]:
    """`limit` is the expression by which the site's jobs declare one."""
    if now >= outage.close_at:
        yield "It can start there once the outage is over, and need not be submitted again."
        return
    deadline = f"{clock(outage.close_at)}, when jobs must have ended"
    if job.limit is None:
        yield f"It declares no time limit, so it might run past {deadline}."
    else:
        yield f"Its time limit of {span(job.limit)} would take it past {deadline}."
    yield (
        f"If it needs less than {span(outage.close_at - now)}, say so with condor_qedit. "
        f"A job's limit in seconds is read from: {limit}"
    )
    yield "Otherwise leave it in the queue, and it starts after the outage."
