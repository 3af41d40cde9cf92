import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from msgspec.structs import astuple

from poolkeeper.engine.model.outage import Outage, usual_margin
from poolkeeper.engine.planner import Planner
from poolkeeper.engine.step import Step
from poolkeeper.engine.workflow import Hosts, workflow
from poolkeeper.errors import Refused
from poolkeeper.pool.condor.job import Job
from poolkeeper.pool.machine import HostsByRole, Machine
from poolkeeper.pool.selection import folded
from poolkeeper.steps import outage as steps
from poolkeeper.steps.checks import Healthy
from poolkeeper.steps.collector import Advertised, Registered, Relisted
from poolkeeper.steps.daemons import On
from poolkeeper.steps.eviction import Eviction, listing, work_at_stake
from poolkeeper.steps.gate import Closed, HoldsInForce, Reopened
from poolkeeper.steps.matching import Matching
from poolkeeper.steps.power import (
    BackForOthers,
    LeftToOtherOutage,
    OneIsBack,
    OutageOver,
    PoweredOff,
    PoweredOn,
)
from poolkeeper.steps.vacating import VacatedJobsChecked
from poolkeeper.values import Duration, Time, clock

CHOICE = (
    "Some jobs may still be running when the power goes. Choose what happens to them: --jobs evict requeues "
    "them and shuts their hosts down, and --jobs checkpoint leaves them running, and their hosts on."
)


@workflow("outage")
def outage(
    plan: Planner,
    hosts: Hosts = [],  # noqa: B006
    *,
    from_: Time,
    until: Time,
    lead: Duration = Duration(86400),
    margin: Duration | None = None,
    jobs: Literal["wait", "checkpoint", "evict"] | None = None,
    max_loss: Duration = Duration(600),
) -> None:
    """Prepare hosts for a power cut, switch them off, and bring them back. By default, the whole pool.

    from: When the power goes.
    until: When it is back.
    lead: Jobs with no known limit go on starting until this long before.
    margin: The time kept for vacating jobs, and again for shutting down. By default 15m, or less at short
        notice.
    jobs: For jobs that would overrun. checkpoint vacates those that would lose less than --max-loss, and
        leaves the rest running; evict evicts those too; wait vacates none.
    max_loss: The most work that a vacated job may lose under --jobs checkpoint.
    """
    if not plan.request.reason.strip():
        raise Refused("outage needs --reason, so that users and colleagues know why.")
    if plan.request.is_scheduled:
        raise Refused("outage takes neither --at nor --window: --from says when.")
    require_in_order(from_, until)
    tiers = HostsByRole.of(hosts)
    execute, access_points, central = ([host.name for host in tier] for tier in astuple(tiers))
    spare = float(margin or usual_margin(from_ - time.time()))
    times = Outage(float(from_), float(until), float(lead), spare, (execute, access_points, central))
    plan.written.outage = times
    saving = Eviction("wait" if jobs == "wait" else "checkpoint", max_loss=max_loss)
    last = Eviction(jobs or "checkpoint", max_loss=max_loss)
    is_whole_pool = len(hosts) == len(plan.all_hosts)
    own = [host.name for host in hosts if any(host.may_be(worker.machine) for worker in plan.workers)]

    down = [
        steps.Announced(preemptable=jobs != "wait", stops_queue=not is_whole_pool),
        steps.NoticeInForce(),
        steps.DaemonsNoted(),
        steps.SavableJobsVacated(saving, leaves=True, preemptable=jobs != "wait"),
        steps.LastJobsDue(),
        steps.ClosedForOutage(stops_queue=True),
        steps.EmptyForOutage(last, preemptable=jobs != "wait"),
        steps.LowerTiersOff(),
        steps.QueueQuietForOutage(last, for_long=True),
        steps.OffForOutage(),
        PoweredOff(),
    ]
    # A collector that has restarted knows nothing of the hosts that stayed on.
    relisted = [] if is_whole_pool else [Relisted([*plan.inventory.missing, *(host.name for host in hosts)])]
    booted = LeftToOtherOutage(), PoweredOn()
    listed: list[Step] = [On(), HoldsInForce(), OneIsBack("central"), Registered(), Advertised(), *relisted]
    working = Closed(), BackForOthers(), OneIsBack("access_point"), Healthy()
    up = [*booted, *listed, *working, Reopened(), VacatedJobsChecked()]
    # One stage, so that a host which is late holds up no other. The steps keep the order among hosts.
    plan.each("Go through the outage", hosts, *down, OutageOver(), *up, on_failure="go on")
    if any(host.vital for host in hosts):
        plan.once("Wait for the pool to match jobs", Matching())

    back = *booted, On(), Advertised(), Healthy()
    plan.on_cancel("Switch on the central manager", tiers.central, *back)
    plan.on_cancel("Switch on the other hosts", tiers.access_points + tiers.execute, *back)
    # Even one that stayed on has stopped its queue, which the test jobs need.
    plan.each(
        "Let the access points start jobs", [h for h in hosts if h.access_point], Closed(), phase="undo"
    )

    overrunning = would_overrun(plan, hosts, times, saving)
    plan.note(*preview(plan, hosts, times, overrunning), *about_power(plan, hosts, own))
    if overrunning and jobs is None:
        plan.written.undecided = CHOICE
        plan.note(CHOICE)


def require_in_order(start: float, end: float) -> None:
    if start <= time.time():
        raise Refused(f"--from {Time(start)} has passed. To stop the pool now, use shutdown.")
    if end <= start:
        raise Refused(f"--until must be later than {Time(start)}.")


def would_overrun(plan: Planner, hosts: list[Machine], times: Outage, saving: Eviction) -> list[Job]:
    """The running jobs that cannot be saved, and are not known to end in time."""
    jobs = {job.id: job for job in [*plan.jobs_on(hosts), *plan.jobs_from(hosts)]}.values()
    is_saved = saving.jobs != "wait"
    return [
        job
        for job in jobs
        if not (job.dagman or (is_saved and (job.preemptable or saving.allows(job, time.time()))))
        if job.ends is None or job.ends > times.close_at
    ]


def preview(plan: Planner, hosts: list[Machine], times: Outage, overrunning: list[Job]) -> Iterator[str]:
    now, by_owner = time.time(), defaultdict(list)
    yield (
        f"Jobs must end by {clock(times.close_at)}. Those with no known limit "
        + (
            f"start until {clock(times.unlimited_until)}."
            if times.unlimited_until > now
            else "no longer start."
        )
    )
    for job in overrunning:
        by_owner[job.owner].append(job)
    for owner, jobs in sorted(by_owner.items()):
        verb = "Would" if all(job.ends for job in jobs) else "May"
        yield f"{verb} overrun, of {owner}: {listing(jobs)}. Work at stake: {work_at_stake(jobs, now)}."
    running = [job for job in plan.jobs_on(hosts) if not job.local]
    before = sum(job.cpus * idle_before(job, times, now) for job in running) / 3600
    down = sum(job.cpus for job in running) * (times.end - times.start) / 3600
    yield f"At today's load, about {before:.1f} core-hours are idle before it, and {down:.1f} during it."


def idle_before(job: Job, times: Outage, now: float) -> float:
    """A core stands idle once nothing fits any more: for about half a job, or else from the lead on."""
    if job.limit:
        return min(times.start - now, times.margin + job.limit / 2)
    return max(times.margin, times.start - max(now, times.unlimited_until) - job.age(now))


def about_power(plan: Planner, hosts: list[Machine], own: list[str]) -> Iterator[str]:
    config = plan.config
    without = [host.name for host in hosts if not config.access(host.groups).commands.get("power_off")]
    if without:
        yield f"With no power_off under [commands], only the daemons are turned off on {folded(without)}."
    if without_ssh := [host.name for host in hosts if config.access(host.groups).gate != "ssh"]:
        yield f"For want of ssh, these stay on, or boot open for a moment: {folded(without_ssh)}."
    if not config.power.on:
        yield "With no `on` under [power], hosts that do not boot by themselves are waited for."
    if own:
        yield f"Left on, since it runs poolkeeper's worker: {folded(own)}."
    if not any(worker.starts_at_boot for worker in plan.workers):
        yield "If the admin host loses power too, the run goes on only when you start poolkeeper there."
