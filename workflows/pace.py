"""How fast a rolling run may go."""

import re
import time
from collections.abc import Iterator

from msgspec import Struct

from poolkeeper.engine.model.plan import Limit, Plan, Rolling
from poolkeeper.engine.planner import Planner
from poolkeeper.engine.schedule.limits import outlooks, to_close
from poolkeeper.errors import Fault, Refused
from poolkeeper.pool.machine import Machine
from poolkeeper.pool.selection import folded
from poolkeeper.steps.eviction import Eviction, listing
from poolkeeper.values import Duration, Share, Time, Waves, clock

THE_POOL, THE_REQUEST = "the pool", "the request"


class Pace(Struct, frozen=True):
    """How fast a run rolls, and over which hosts.

    max_out: How many hosts may be draining, down or failed, in all runs together. Under --by, how many may
        be down or failed.
    max_out_cores: How many cores those hosts may have between them.
    one_at_a_time: An attribute of the hosts, such as Rack. Only hosts with one value of it are out together.
    by: Be done by this time. Each host takes the jobs that end before its own due time.
    waves: Go in waves, such as 1,10%,100%. The first has one host of each kind.
    soak: Between waves, compare users' jobs on changed and unchanged hosts for this long.
    if_: Only the hosts where this named command succeeds. It must fail afterwards.
    allow_preemptable: Let jobs marked as preemptable fill a draining host, and evict them when it is empty.
    """

    max_out: Share = Share("10%")
    max_out_cores: Share | None = None
    one_at_a_time: str | None = None
    by: Time | None = None
    waves: Waves | None = None
    soak: Duration | None = None
    if_: str | None = None
    allow_preemptable: bool = False


def terms(plan: Planner, hosts: list[Machine], pace: Pace, eviction: Eviction, drained_at: int) -> Rolling:
    limits = limits_in_hosts(plan, hosts, pace.max_out)
    if pace.max_out_cores is not None:
        limits += limits_in_cores(plan, hosts, pace.max_out_cores)
    return Rolling(
        limits,
        drained_at,
        downtime=float(plan.config.rolling.downtime),
        longest_wait=longest_wait(eviction),
        racks=racks(plan, hosts, pace.one_at_a_time) if pace.one_at_a_time is not None else {},
    )


def set_deadline(plan: Plan, by: float) -> bool:
    """Share the time among the waves, by their size. Returns whether there is any to share.

    Time is kept back for the soaks, and for the hosts that go one at a time afterwards.
    """
    stages = [(len(stage.hosts), stage.rolling) for stage in plan.stages if stage.rolling]
    waves = [(size, rolling) for size, rolling in stages if not rolling.alone]
    end = by - sum(rolling.downtime for _, rolling in stages if rolling.alone)
    spare = end - time.time() - sum(rolling.soak + rolling.downtime for _, rolling in waves)
    for size, rolling in reversed(waves):
        rolling.by = end = end - rolling.soak
        end -= rolling.downtime + max(0, spare) * size / sum(size for size, _ in waves)
    return spare > 0


def longest_wait(eviction: Eviction) -> float | None:
    """A job that could be vacated gains nothing from starting on a closed host."""
    if eviction.jobs != "wait":
        return 0.0
    return None if eviction.evict_after is None else float(eviction.evict_after)


def require_room(max_out: Share) -> None:
    if not max_out.of(1):
        raise Refused("--max-out must let at least one host out.")


def limits_in_hosts(plan: Planner, hosts: list[Machine], max_out: Share) -> list[Limit]:
    """A share holds for the hosts of the request, and for the pool as a whole."""

    def limit(name: str, share: Share, members: list[Machine]) -> Limit:
        names = None if name == THE_POOL else frozenset(host.name for host in members)
        return Limit(name, max(1, share.of(len(members))), names, total=len(members))

    require_room(max_out)
    limits = [limit(THE_POOL, max_out, plan.all_hosts), limit(THE_REQUEST, max_out, hosts)]
    for name, group in plan.config.groups.items():
        if group.max_out is not None:
            limits.append(limit(f"@{name}", group.max_out, [h for h in plan.all_hosts if name in h.groups]))
    return limits


def limits_in_cores(plan: Planner, hosts: list[Machine], most: Share) -> list[Limit]:
    """A share is of the whole pool's cores. A host that the collector does not list counts as the largest."""
    listed = {name: int(text) for name, text in advertised(plan, "TotalCpus").items() if text.isdigit()}
    if not listed:
        raise Refused("--max-out-cores needs the hosts' cores, and the collector lists no startd.")
    largest = max(listed.values())
    cores = {host.name: listed.get(host.name, largest) for host in plan.all_hosts if "STARTD" in host.roles}
    size = most.of(sum(cores.values()))
    if too_large := [host.name for host in hosts if cores.get(host.name, 0) > size]:
        raise Refused(f"--max-out-cores {most} allows {size} cores, and {folded(too_large)} has more.")
    return [Limit("cores", size, cores=cores)]


def racks(plan: Planner, hosts: list[Machine], attribute: str) -> dict[str, str]:
    if not re.fullmatch(r"[A-Za-z_]\w*", attribute, re.ASCII):
        raise Refused(f"--one-at-a-time takes the name of an attribute, such as Rack, and not {attribute!r}.")
    values = advertised(plan, attribute)
    without = [host.name for host in hosts if host.name not in values]
    if len(without) == len(hosts):
        raise Refused(f"None of these hosts advertises {attribute}. Put it in their STARTD_ATTRS.")
    if execute := [host.name for host in hosts if host.name not in values and not host.vital]:
        plan.note(f"Taken one by one, since they advertise no {attribute}: {folded(execute)}.")
    return values | {name: name for name in without}


def advertised(plan: Planner, attribute: str) -> dict[str, str]:
    try:
        return plan.pool.condor.advertised(attribute)
    except Fault as fault:
        raise Refused(f"The hosts' {attribute} is not known, since {fault}.") from None


def preview(plan: Planner, hosts: list[Machine], rolling: Rolling) -> Iterator[str]:
    now, jobs = time.time(), [job for job in plan.jobs_on(hosts) if not job.local]
    closings = to_close(now, [host.name for host in hosts], outlooks(jobs, now), set(), rolling)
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
