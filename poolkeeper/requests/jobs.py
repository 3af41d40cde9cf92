"""The jobs of all access points, and why one of them is not running."""

import time
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from poolkeeper.engine.model.desired_state import DesiredState, Hold
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.queues import JOB_ID, JobFilter, queues, require_unambiguous
from poolkeeper.errors import NotFound, Refused
from poolkeeper.pool.condor.job import Job
from poolkeeper.pool.condor.queued import Analysis, Prospect, QueuedJob
from poolkeeper.pool.selection import folded, select
from poolkeeper.requests.outage_waits import must_wait, vacates_jobs, why_it_waits
from poolkeeper.requests.outages import AnnouncedOutage, announced_outages
from poolkeeper.requests.questions import question
from poolkeeper.requests.status import NO_NEGOTIATOR
from poolkeeper.values import Time, clock, iso, span


class JobView(Struct):
    """`since` is when it entered its state."""

    id: str
    access_point: str
    owner: str
    state: str
    since: str
    host: str
    command: str


class JobList(Struct):
    """`warnings` name the access points whose jobs are missing."""

    jobs: list[JobView]
    warnings: list[str]

    def rows(self) -> list[tuple[str, ...]]:
        rows = (
            (f"{j.access_point}#{j.id}", j.owner, j.state, j.since[:16].replace("T", " "), j.host, j.command)
            for j in self.jobs
        )
        return [("JOB", "OWNER", "STATE", "SINCE", "HOST", "COMMAND"), *rows]


class RunningJob(Struct):
    """`ends` is when its declared limit runs out."""

    id: str
    owner: str
    host: str
    cpus: int
    started: str | None
    ends: str | None


class RunningJobs(Struct):
    """Those of an access point that does not answer are missing."""

    jobs: list[RunningJob]


class Explanation(Struct):
    job: JobView
    reasons: list[str]

    def lines(self) -> list[str]:
        job = self.job
        where = f" on {job.host}" if job.host else ""
        return [f"Job {job.access_point}#{job.id} ({job.owner}) is {job.state}{where}.", *self.reasons]


def view(job: QueuedJob) -> JobView:
    return JobView(
        job.id, job.access_point, job.owner, job.state, str(Time(job.since)), job.host, job.command
    )


@question
def jobs(pool: Pool, named: list[str], only: JobFilter = JobFilter()) -> JobList:
    found = queues(pool, named, only)
    return JobList(
        [view(job) for queue in found for job in queue.jobs], [each.warning for each in found if each.problem]
    )


def running_view(job: Job) -> RunningJob:
    return RunningJob(
        job.short_id,
        job.owner,
        job.machine,
        job.cpus,
        iso(job.started - job.clock_ahead),
        iso(job.ends),
    )


@question
def jobs_on_host(pool: Pool, host: str) -> RunningJobs:
    """It asks for no inventory, so that it is quick in a pool of any size."""
    machine, *others = select([host], pool.ledger.machines(), ())
    if others:
        raise Refused("This takes one host.")
    return RunningJobs(list(map(running_view, pool.jobs([machine.name]))))


@question
def why(pool: Pool, job: str) -> Explanation:
    """Of a cluster, the first job that is not running."""
    if not JOB_ID.fullmatch(job):
        raise Refused(f"{job[:80]!r} is not a job's id, such as 12.0 or ap#12.0.")
    found = queues(pool, [job], JobFilter())
    require_unambiguous([job], found)
    for queue in (queue for queue in found if queue.jobs):
        first = min(queue.jobs, key=lambda each: each.state == "running")
        if first.state != "idle":
            age = span(time.time() - first.since)
            reasons = [first.hold_reason] if first.state == "held" else []
            return Explanation(view(first), [f"It has been {first.state} for {age}.", *reasons])
        return Explanation(
            view(first), list(obstacles(pool, first, queue.schedd.machine, queue.schedd.address))
        )
    raise NotFound(" ".join([f"No queue has job {job}.", *(queue.warning for queue in found)]).strip())


def obstacles(pool: Pool, job: QueuedJob, access_point: str, schedd: str) -> Iterator[str]:
    desired = pool.ledger.desired()
    announced = {each.run.id: each for each in announced_outages(pool.ledger)}
    for hold in desired.get(access_point, DesiredState()).gate_holds:
        if hold.stops_queue or not (job.needs_slot or hold.notice):
            yield f"Its access point is {held_for(hold, announced.get(hold.run or 0))}"
    if not job.needs_slot:
        yield "It takes no slot: its schedd starts it."
        return
    site = pool.config.jobs
    analysis: Analysis = pool.condor.query("queues.analyse", pool.condor.collectors, schedd, job.id, site)
    outages = {
        number: each
        for number, each in announced.items()
        if must_wait(analysis.job, each.times, time.time(), vacates_jobs(each.run))
    }
    met: set[int | None] = set()
    suitable = {name: prospect for name, prospect in analysis.hosts.items() if prospect.suits}
    if analysis.hosts and not suitable:
        yield "No host in the collector meets its requirements."
        yield from (f"None has {term}" for term in analysis.unmet)
    unseen = [name for name, host in pool.ledger.machines().items() if "STARTD" in host.roles]
    alike = defaultdict(list)
    for name in sorted({*suitable, *unseen} - (analysis.hosts.keys() - suitable.keys())):
        prospect, holds = suitable.get(name), desired.get(name, DesiredState()).gate_holds
        # The notice of an outage is in the way only of the jobs that would not end before it.
        holds = [hold for hold in holds if hold.run in outages or not hold.notice]
        holds = [] if prospect and prospect.willing else holds
        met.update(hold.run for hold in holds)
        for standing in standings(prospect, holds, outages):
            alike[standing].append(name)
    yield from (standing.replace("{}", folded(names), 1) for standing, names in alike.items())
    if soonest := next((each for number, each in outages.items() if number in met), None):
        yield from why_it_waits(analysis.job, soonest.times, site.limit, time.time())
    if not pool.condor.ads("NEGOTIATOR"):
        yield NO_NEGOTIATOR
    if analysis.last_rejection and suitable:
        yield f"The negotiator last said: {analysis.last_rejection.strip()}"


def standings(prospect: Prospect | None, holds: list[Hold], outages: dict[int, AnnouncedOutage]) -> list[str]:
    """Sentences in which {} stands for the hosts."""
    if holds:
        subject = "Its hosts {} are" if prospect else "The collector has no slots of {}, which are"
        return [f"{subject} {held_for(hold, outages.get(hold.run or 0))}" for hold in holds]
    if prospect is None:
        return ["The collector has no slots of {}."]
    if not prospect.willing:
        return ["Its hosts {} refuse it, by their own START expression."]
    if not prospect.free:
        return ["Its hosts {} are busy with other jobs."]
    return [
        "Its hosts {} have room for it. It waits for the negotiator: `poolkeeper reschedule` prompts that."
    ]


def held_for(hold: Hold, outage: AnnouncedOutage | None) -> str:
    if outage is None:
        return f"held by {hold.owner}: {hold.reason}"
    when = f"from {clock(outage.times.start)} to {clock(outage.times.end)}"
    return f"kept for an outage {when} ({hold.owner}): {outage.run.request.reason}"
