"""From what a person typed to jobs, across all of a pool's access points."""

import re

from msgspec import Struct

from poolkeeper.engine.pool import Pool
from poolkeeper.errors import Fault, Refused, Trouble, suggestion
from poolkeeper.pool.condor.facts import Ad
from poolkeeper.pool.condor.queued import JobState, QueuedJob
from poolkeeper.pool.selection import words
from poolkeeper.values import some

MOST_JOBS = 100_000
MOST_IDS = 1000
SCHEDD_BLOCKS_FOR = 20  # If it and the negotiator start to authenticate to each other at the same moment.
JOB_ID = re.compile(r"(?:(?P<schedd>[^#]+)#)?(?P<id>\d{1,9}(\.\d{1,9})?)(#\d+)?", re.ASCII)


class JobFilter(Struct, frozen=True):
    """Which jobs. A job must meet all that is given.

    owner: Only this user's jobs.
    state: Only the jobs in this state.
    where: Only the jobs that meet this ClassAd expression.
    """

    owner: str | None = None
    state: JobState | None = None
    where: str | None = None


class Queue(Struct):
    """One schedd's selected jobs, or with `problem` why they are not known."""

    schedd: Ad
    jobs: list[QueuedJob] = []
    whole_clusters: set[str] = set()
    problem: str = ""

    @property
    def ids(self) -> list[str]:
        """A cluster's own id takes in the jobs that it has yet to materialize."""
        ids = (job.cluster if job.cluster in self.whole_clusters else job.id for job in self.jobs)
        return list(dict.fromkeys(ids))

    @property
    def warning(self) -> str:
        return self.problem and f"The jobs of {self.schedd.name} are not known: {self.problem}."


def queues(pool: Pool, typed: list[str], only: JobFilter) -> list[Queue]:
    """A typed word is a job's id, a host that runs jobs, or an access point. No words mean every job."""
    named = [word for word in words(typed) if word]
    if typed and not named:
        raise Refused("An empty word names no job.")
    if any(word.startswith("!") for word in named):
        raise Refused("Jobs cannot be left out with !. Narrow them with --owner, --state or --where.")
    ids = [found for word in named if (found := JOB_ID.fullmatch(word))]
    if len(ids) > MOST_IDS:
        raise Refused(f"More than {MOST_IDS} jobs are named. Use --owner or --where.")
    inventory, places = pool.inventory(), [word for word in named if not JOB_ID.fullmatch(word)]
    hosts = [host.name for host in pool.select(inventory, places)] if places else []
    schedds = sorted(pool.condor.ads("SCHEDD"), key=lambda ad: ad.name)
    # The collector forgets an access point that is down, and its jobs must not pass for none.
    forgotten = {name for name, host in inventory.machines.items() if host.access_point}
    schedds += [Ad(name, "", "", 0, name) for name in sorted(forgotten - {ad.machine for ad in schedds})]
    for name in {each["schedd"] for each in ids} - {None}:
        if not any(is_called(ad, name) for ad in schedds):
            raise Refused(f"No access point is named {name}.{suggestion(name, (a.name for a in schedds))}")

    def ask(schedd: Ad) -> Queue | None:
        own = [each["id"] for each in ids if not each["schedd"] or is_called(schedd, each["schedd"])]
        whole = not typed or schedd.machine in hosts
        elsewhere = [name for name in hosts if inventory.machines[name].roles != ["SCHEDD"]]
        if not (whole or own or elsewhere):
            return None
        chosen = (None, None) if whole else (own, elsewhere)
        wanted = pool.condor.call("queues.constraint", *chosen, only.owner, only.state, only.where)
        try:
            jobs = listing(pool, schedd, wanted)
        except Refused:
            raise
        except Trouble as trouble:
            return Queue(schedd, problem=str(trouble))
        clusters = {job.cluster for job in jobs if whole or job.cluster in own}
        return Queue(schedd, jobs, clusters if only.state is None and only.where is None else set())

    return [queue for queue in pool.each(ask, schedds) if queue]


def listing(pool: Pool, schedd: Ad, wanted: str) -> list[QueuedJob]:
    if not schedd.address:
        raise Fault("the collector does not list its schedd")
    # A dead one must not take a long query's time.
    pool.condor.call("queues.answers", schedd.address, extra_time=SCHEDD_BLOCKS_FOR)
    jobs: list[QueuedJob] = pool.condor.query(
        "queues.listing", schedd.address, schedd.name, wanted, MOST_JOBS + 1
    )
    if len(jobs) > MOST_JOBS:
        raise Refused(f"More than {MOST_JOBS} jobs of {schedd.name} are selected. Narrow the selection.")
    return jobs


def is_called(schedd: Ad, name: str) -> bool:
    return name.lower() in (schedd.name.lower(), schedd.name.lower().partition(".")[0])


def require_unambiguous(typed: list[str], found: list[Queue]) -> None:
    """Every access point numbers its jobs from 1."""
    for word in words(typed):
        if (named := JOB_ID.fullmatch(word)) and not named["schedd"]:
            candidates = [
                f"{queue.schedd.name}#{word}"
                for queue in found
                if any(word in (job.id, job.cluster) for job in queue.jobs)
            ]
            if len(candidates) > 1:
                raise Refused(f"{word} could be {some(candidates)}. Give one of those.")
