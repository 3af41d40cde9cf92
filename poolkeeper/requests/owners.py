"""Whose jobs some maintenance delays or evicts."""

import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from poolkeeper.engine.pool import Pool
from poolkeeper.engine.queues import MOST_JOBS
from poolkeeper.errors import Trouble
from poolkeeper.pool.condor.facts import Ad
from poolkeeper.pool.condor.queued import OwnedJob
from poolkeeper.requests.maintenance import Maintenance
from poolkeeper.requests.outage_waits import must_wait
from poolkeeper.requests.questions import question
from poolkeeper.values import counted, some

Effect = Literal["evicted", "vacated", "delayed"]
Affected = dict[Effect, list[str]]
"""One owner's jobs, by what may happen to them."""

SENTENCES: dict[Effect, str] = {
    "evicted": "{} of yours may be stopped, and would start again from the beginning",
    "vacated": "{} of yours may be stopped, and would go on from a checkpoint",
    "delayed": "{} of yours may have to wait until it is over",
}


class Queues(Struct):
    """The jobs of each access point. Unless it is `complete`, some did not answer."""

    jobs: list[tuple[Ad, list[OwnedJob]]]
    complete: bool


def read_queues(pool: Pool, owner: str | None = None) -> Queues:
    # Someone who is logging in must not wait long for a silent schedd.
    call = pool.condor.call if owner else pool.condor.query

    def ask(schedd: Ad) -> tuple[Ad, list[OwnedJob]] | None:
        try:
            jobs = call("queues.owned_jobs", schedd.address, pool.config.jobs, owner, MOST_JOBS)
        except Trouble:
            return None
        return schedd, jobs

    try:
        answers = pool.each(ask, pool.condor.ads("SCHEDD"))
    except Trouble:
        answers = []
    return Queues(list(filter(None, answers)), bool(answers) and all(answers))


def effect_on(job: OwnedJob, access_point: str, work: Maintenance, now: float) -> Effect | None:
    if not job.host:
        return "delayed" if is_delayed(job, access_point, work, now) else None
    deadline = work.outage.close_at if work.outage else work.start or 0
    ends_in_time = job.limit is not None and job.started + job.limit <= deadline
    # An access point that stays off takes its jobs with it, wherever they run.
    loses_queue = (work.outage or work.stops_pool) and access_point in work.hosts
    if ends_in_time or not (job.host in work.hosts or loses_queue):
        return None
    if job.checkpoints and work.evicts != "none":
        return "vacated"
    is_waited_for = job.limit is not None and job.limit <= work.waits_for
    return "evicted" if work.outage or (work.evicts == "all" and not is_waited_for) else None


def is_delayed(job: OwnedJob, access_point: str, work: Maintenance, now: float) -> bool:
    """Where only some hosts are out, an idle job is taken to find another."""
    if work.outage is None:
        return work.stops_pool and work.start is None
    if work.stops_pool:
        return must_wait(job, work.outage, now, vacates=work.evicts != "none")
    return access_point in work.hosts and now >= work.outage.unlimited_until


def affected_by(work: Maintenance, queues: Queues) -> dict[str, Affected]:
    """By owner."""
    found, now = defaultdict[str, Affected](dict), time.time()
    for schedd, jobs in queues.jobs:
        for job in jobs:
            if effect := effect_on(job, schedd.machine, work, now):
                name = f"{schedd.name}#{job.id}" if len(queues.jobs) > 1 else job.id
                found[job.owner].setdefault(effect, []).append(name)
    return dict(found)


def sentences(affected: Affected) -> Iterator[str]:
    for effect, sentence in SENTENCES.items():
        if jobs := affected.get(effect):
            yield f"{sentence.format(counted(len(jobs), 'job'))}: {some(jobs)}."


@question
def effects_on_owner(pool: Pool, owner: str, works: list[Maintenance]) -> list[list[str]]:
    """Some sentences for each."""
    queues = read_queues(pool, owner)
    unaffected = ["None of your present jobs is affected."] if queues.complete else []
    unknown = [] if queues.complete else ["Not all of your jobs could be looked up just now."]
    return [
        (list(sentences(affected_by(work, queues).get(owner, {}))) or unaffected) + unknown for work in works
    ]
