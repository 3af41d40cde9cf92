"""What the rolling workflows share: close, empty, act, prove that the host is back, reopen."""

from collections.abc import Iterator, Sequence

from poolkeeper.engine.plan import Rolling
from poolkeeper.engine.planner import Planner
from poolkeeper.engine.step import Step
from poolkeeper.errors import Refused
from poolkeeper.hosts.machine import Machine, Tiers
from poolkeeper.steps.checks import CoveredBy, Fit, Healthy, Needs, NeedsNoMore, Unhindered
from poolkeeper.steps.collector import Relisted
from poolkeeper.steps.daemons import Saved
from poolkeeper.steps.dependent import dependent_jobs_first
from poolkeeper.steps.emptying import Empty, QueueQuiet
from poolkeeper.steps.eviction import WAIT, Eviction
from poolkeeper.steps.flock import flock_covered
from poolkeeper.steps.gate import Closed, Reopened
from poolkeeper.steps.matching import Matching
from poolkeeper.steps.vacating import VacatedJobsChecked
from poolkeeper.workflows.pace import Pace, limits, preview, terms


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
    commands = list(filter(None, [command, pace.if_]))
    require_commands(plan, commands, hosts)
    picked, cured = ([step(pace.if_)] if pace.if_ else [] for step in (Needs, NeedsNoMore))
    plan.check(hosts, Fit([*commands, "health"]), *picked, *checks)
    fragile = [job for job in plan.jobs_from(hosts) if not job.survives_restart]
    eviction.forecast(plan, plan.jobs_on(hosts), elsewhere=fragile)
    first = dependent_jobs_first(plan, fragile, eviction, for_long=False)

    # A host drains, taking jobs that fit. Once it is cleared to go, it shuts and is acted on.
    unhindered, fillers = [Unhindered()] if plan.config.rolling.hold_back else [], pace.allow_preemptable
    drain = [
        *unhindered,
        Closed(backfill=True, preemptable=fillers),
        Empty(eviction, for_now=True, preemptable=fillers),
    ]
    shut = [*unhindered, Closed(), Empty(eviction, preemptable=fillers)]
    finish = [Saved(), *act, Healthy(), *cured, *reopen]
    if eviction != WAIT or fillers:
        finish.append(VacatedJobsChecked())

    execute, last = in_order(plan, hosts)
    rolling = terms(plan, execute, pace, eviction, clearance=len(drain), time_for_others=len(last))
    plan.each("Roll through the execute hosts", execute, *drain, *shut, *finish, rolling=rolling)
    if rolling.by is not None:
        plan.note(*preview(plan, execute, rolling))

    quiet = QueueQuiet(eviction, gives_back=bool(first))
    for host in last:
        until_cleared = [*flock_covered(plan), covered(plan), *drain] if host.central else drain
        if host.access_point:
            until_cleared = [*first, *until_cleared]
        alone = Rolling(
            limits(plan, hosts, pace.max_out), len(until_cleared), longest_wait=rolling.longest_wait
        )
        steps = *until_cleared, *shut, *last_moment(plan, host, quiet), *finish, *relisted(plan, host)
        role = "a central manager" if host.central else "an access point" if host.vital else "a worker's host"
        plan.each(f"Take {role}, alone", [host], *steps, rolling=alone)
    if any(host.vital for host in hosts):
        plan.once("Wait for the pool to match jobs", Matching())


def require_commands(plan: Planner, names: list[str], hosts: list[Machine]) -> None:
    if "install" in names and plan.pool.settings.install_once_on:
        raise Refused("This pool's binaries are shared, so they change on all hosts at once. Use upgrade.")
    for name in names:
        plan.require_command(name, hosts)


def in_order(plan: Planner, hosts: list[Machine]) -> tuple[list[Machine], list[Machine]]:
    """The execute hosts, and those that go one at a time afterwards. The worker's own are the very last."""
    own = [host for host in hosts if any(host.may_be(worker.machine) for worker in plan.workers)]
    tiers = Tiers.of([host for host in hosts if host not in own])
    return tiers.execute, tiers.access_points + tiers.central + own


def covered(plan: Planner) -> CoveredBy:
    return CoveredBy([host.name for host in plan.all_hosts if host.central])


def relisted(plan: Planner, host: Machine) -> list[Step]:
    return [Relisted(sorted(plan.inventory.missing))] if host.central else []


def last_moment(plan: Planner, host: Machine, quiet: QueueQuiet) -> Iterator[Step]:
    if host.access_point:
        # The queue stops only now, so that its users' jobs went on starting meanwhile.
        yield from (quiet, Closed(stops_queue=True), quiet)
    if host.central:
        yield covered(plan)
