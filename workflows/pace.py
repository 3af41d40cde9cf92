"""How fast a rolling run may go."""

import time
from collections.abc import Iterator

from msgspec import Struct

from poolkeeper.engine import admission
from poolkeeper.engine.plan import Limit, Rolling
from poolkeeper.engine.planner import Planner
from poolkeeper.errors import Refused
from poolkeeper.hosts.machine import Machine
from poolkeeper.steps.eviction import Eviction, listing
from poolkeeper.values import Share, Time, clock


class Pace(Struct, frozen=True):
    """How fast a run rolls, and over which hosts.

    max_out: How many hosts may be draining, down or failed, in all runs together. Under --by, how many may
        be down or failed.
    by: Be done by this time. Each host takes the jobs that end before its own due time.
    if_: Only the hosts where this named command succeeds. It must fail afterwards.
    allow_preemptable: Let jobs marked as preemptable fill a draining host, and evict them when it is empty.
    """

    max_out: Share = Share("10%")
    by: Time | None = None
    if_: str | None = None
    allow_preemptable: bool = False


def limits(plan: Planner, hosts: list[Machine], max_out: Share) -> list[Limit]:
    """A share holds for the hosts of the request, and for the pool as a whole."""
    if not max_out.of(len(plan.all_hosts)):
        raise Refused("--max-out must let at least one host out.")
    scopes = {"the request": (max_out, hosts)}
    for name, group in plan.config.groups.items():
        if group.max_out is not None:
            scopes[f"@{name}"] = group.max_out, [host for host in plan.all_hosts if name in host.groups]
    return [Limit("the pool", max_out.of(len(plan.all_hosts)))] + [
        Limit(name, max(1, share.of(len(members))), frozenset(host.name for host in members))
        for name, (share, members) in scopes.items()
    ]


def terms(
    plan: Planner, hosts: list[Machine], pace: Pace, eviction: Eviction, clearance: int, time_for_others: int
) -> Rolling:
    downtime = float(plan.config.rolling.downtime)
    if pace.by is not None and pace.by - (time_for_others + 1) * downtime <= time.time():
        plan.note(f"--by {pace.by} leaves too little time, so every host is due now.")
    return Rolling(
        limits(plan, hosts, pace.max_out),
        clearance,
        by=pace.by and pace.by - time_for_others * downtime,
        downtime=downtime,
        # A job that could be vacated gains nothing from starting on a closed host.
        longest_wait=0.0 if eviction.jobs != "wait" else eviction.evict_after and float(eviction.evict_after),
    )


def preview(plan: Planner, hosts: list[Machine], rolling: Rolling) -> Iterator[str]:
    now, jobs = time.time(), [job for job in plan.jobs_on(hosts) if not job.local]
    closings = admission.to_close(
        now, [host.name for host in hosts], admission.outlooks(jobs), set(), rolling
    )
    due = {job.id: min(closings[name].due for name in job.machines if name in closings) for job in jobs}
    if overrun := [job for job in jobs if job.ends is None or job.ends > due[job.id]]:
        yield f"May be late because of {listing(overrun)}."
    # Cores stand idle once nothing fits any more: for about half the shortest limit, or if jobs declare
    # none, for about as long as a job has run.
    declared = [job.limit for job in jobs if job.limit]
    gap = min(declared) / 2 if declared else max((job.age(now) for job in jobs), default=0)
    idle = sum(job.cpus for job in jobs) * (gap + rolling.downtime) / 3600
    last = max((closing.due for closing in closings.values()), default=now)
    yield f"Expect about {idle:.1f} idle core-hours. The last execute host is due at {clock(last)}."
