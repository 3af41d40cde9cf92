"""What the rolling workflows share: close, empty, act, prove that the host is back, reopen."""

import time
from collections.abc import Iterator, Sequence

from msgspec import Struct

from poolkeeper.engine import admission
from poolkeeper.engine.plan import Limit, Rolling
from poolkeeper.engine.planner import Planner
from poolkeeper.engine.step import Step
from poolkeeper.errors import Refused
from poolkeeper.hosts.machine import Machine, Tiers
from poolkeeper.steps.checks import CoveredBy, Fit, Healthy, Needs, NeedsNoMore, Unhindered
from poolkeeper.steps.daemons import Saved
from poolkeeper.steps.emptying import Empty, QueueQuiet
from poolkeeper.steps.eviction import Eviction, listing
from poolkeeper.steps.flock import flock_covered
from poolkeeper.steps.gate import Closed, Reopened
from poolkeeper.values import Share, Time, clock

WAIT = Eviction(jobs="wait")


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


def roll(
    plan: Planner,
    hosts: list[Machine],
    pace: Pace,
    eviction: Eviction,
    command: str | None,
    act: Sequence[Step],
    checks: Sequence[Step] = (),
    reopen: Sequence[Step] = (Reopened(),),
) -> None:
    if command == "install" and plan.pool.settings.install_once_on:
        raise Refused("This pool's binaries are shared, so they change on all hosts at once. Use upgrade.")
    commands = list(filter(None, [command, pace.if_]))
    for name in commands:
        plan.require_command(name, hosts)
    picked, cured = ([step(pace.if_)] if pace.if_ else [] for step in (Needs, NeedsNoMore))
    plan.check(hosts, Fit([*commands, "health"]), *picked, *checks)
    eviction.forecast(plan, plan.jobs_on(hosts))

    own = [host for host in hosts if any(host.may_be(worker.machine) for worker in plan.workers)]
    tiers = Tiers.of([host for host in hosts if host not in own])
    unhindered = [Unhindered()] * bool(plan.config.rolling.hold_back)
    fillers = pace.allow_preemptable
    drain = [
        *unhindered,
        Closed(backfill=True, preemptable=fillers),
        Empty(eviction, for_now=True, preemptable=fillers),
    ]
    shut = [*unhindered, Closed(), Empty(eviction, preemptable=fillers)]
    finish = [Saved(), *act, Healthy(), *cured, *reopen]

    last = tiers.access_points + tiers.central + own
    rolling = terms(plan, tiers.execute, pace, eviction, len(drain), time_for_others=len(last))
    plan.each("Roll through the execute hosts", tiers.execute, *drain, *shut, *finish, rolling=rolling)
    if rolling.by is not None:
        plan.note(*preview(plan, tiers.execute, rolling))

    covered = CoveredBy([host.name for host in plan.all_hosts if host.central])
    for host in last:
        first = [*flock_covered(plan), covered] if host.central else []
        # The queue stops only for the last moment, so that its users' jobs go on starting meanwhile.
        quiet = [QueueQuiet(eviction), Closed(stops_queue=True), QueueQuiet(eviction)] * host.access_point
        steps = [*first, *drain, *shut, *quiet, *[covered] * host.central, *finish]
        alone = Rolling(
            limits(plan, hosts, pace.max_out), len(first) + len(drain), longest_wait=rolling.longest_wait
        )
        plan.each("Then, alone", [host], *steps, rolling=alone)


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
    now, jobs = time.time(), plan.jobs_on(hosts)
    closings = admission.to_close(
        now, [host.name for host in hosts], admission.outlooks(jobs), set(), rolling
    )
    if overrun := [job for job in jobs if job.ends is None or job.ends > closings[job.machine].due]:
        yield f"May be late because of {listing(overrun)}."
    # Cores stand idle once nothing fits any more: for about half the shortest limit, or if jobs declare
    # none, for about as long as a job has run.
    declared = [job.limit for job in jobs if job.limit]
    gap = min(declared) / 2 if declared else max((now - job.started for job in jobs), default=0)
    idle = sum(job.cpus for job in jobs) * (gap + rolling.downtime) / 3600
    last = max((closing.due for closing in closings.values()), default=now)
    yield f"Expect about {idle:.1f} idle core-hours. The last execute host is due at {clock(last)}."
