"""Takes hosts out of service a few at a time: close, drain, confirm, act, prove, reopen."""

from collections.abc import Sequence

from msgspec.structs import replace

from poolkeeper.engine.planner import Planner
from poolkeeper.engine.step import Step
from poolkeeper.errors import Refused
from poolkeeper.pool.machine import HostsByRole, Machine
from poolkeeper.steps.checks import (
    ConditionCleared,
    Fit,
    Healthy,
    LeftOut,
    Needs,
    NotHeldBack,
    OtherCollectorsUp,
)
from poolkeeper.steps.collector import Advertised, Registered, Relisted
from poolkeeper.steps.commands import Rebooted
from poolkeeper.steps.daemons import Off, On, Saved
from poolkeeper.steps.dependent import dependent_jobs_first
from poolkeeper.steps.emptying import Empty, QueueQuiet
from poolkeeper.steps.eviction import Eviction
from poolkeeper.steps.flock import flock_covered
from poolkeeper.steps.gate import Closed, HoldsInForce, Reopened
from poolkeeper.steps.matching import Matching
from poolkeeper.steps.soak import OnSoakedBuild
from poolkeeper.steps.vacating import VacatedJobsChecked
from poolkeeper.workflows.pace import Pace, preview, set_deadline, terms
from poolkeeper.workflows.waves import USUAL_WAVES, add_soak, one_of_each_kind, split

NO_WAY_BACK = (
    "it runs poolkeeper's worker, and nothing would start that again. Run the worker as a service, "
    "with redis_url and worker_starts_at_boot = true in the config"
)


def roll(
    plan: Planner,
    hosts: list[Machine],
    pace: Pace,
    eviction: Eviction,
    command: str | None,
    act: Sequence[Step],
    checks: Sequence[Step] = (),
) -> None:
    """`act` is what is done to each host while it is empty, and `command` the site's command that it runs."""
    if has(act, Rebooted):
        hosts = leave_out_last_worker(plan, hosts)
    check(plan, hosts, pace, command, checks)
    fragile = [job for job in plan.jobs_from(hosts) if not job.survives_restart]
    eviction.forecast(plan, plan.jobs_on(hosts), elsewhere=fragile)
    dependent_jobs = dependent_jobs_first(plan, fragile, eviction, for_long=False)

    # While it drains, a host takes the jobs that fit. Once it is its turn, it takes none.
    go_ahead, preemptable = [NotHeldBack()] if plan.config.rolling.hold_back else [], pace.allow_preemptable
    drain = [
        *go_ahead,
        Closed(backfill=True, preemptable=preemptable),
        Empty(eviction, for_now=True, preemptable=preemptable, backfill=True),
    ]
    confirm = [*go_ahead, Closed(), Empty(eviction, preemptable=preemptable)]
    work = [Saved(), *act, *proof(act, pace), Reopened(), VacatedJobsChecked()]

    execute, alone = in_order(plan, hosts)
    rolling = terms(plan, hosts, pace, eviction, drained_at=len(drain))
    if pace.waves or pace.soak:
        work.insert(work.index(Reopened()), OnSoakedBuild())
        waves = split(execute, pace.waves or USUAL_WAVES, one_of_each_kind(plan, execute))
        for number, wave in enumerate(waves, 1):
            soak = pace.soak if number < len(waves) else None
            its_terms, on_failure = (
                replace(rolling, soak=float(soak or 0)),
                "stop" if number == 1 else "count",
            )
            plan.each(
                f"Wave {number}", wave, *drain, *confirm, *work, rolling=its_terms, on_failure=on_failure
            )
            add_soak(plan, number, wave, soak)
    else:
        plan.each("Roll through the execute hosts", execute, *drain, *confirm, *work, rolling=rolling)

    central = [host.name for host in plan.all_hosts if host.central]
    quiet = QueueQuiet(eviction, gives_back=bool(dependent_jobs))
    for host in alone:
        before: list[Step] = []
        last_moment: list[Step] = []
        after: list[Step] = []
        if host.access_point:
            before += dependent_jobs
            # The queue stops only now, so that its users' jobs went on starting meanwhile.
            last_moment += quiet, Closed(stops_queue=True), quiet
        if host.central:
            before += *flock_covered(plan), OtherCollectorsUp(central)
            last_moment.append(OtherCollectorsUp(central, last_look=True))
            after.append(Relisted(sorted(plan.inventory.missing)))
        its_terms = replace(rolling, drained_at=len(before) + len(drain), alone=True)
        role = "a central manager" if host.central else "an access point" if host.vital else "a worker's host"
        steps = *before, *drain, *confirm, *last_moment, *work, *after
        plan.each(f"Take {role}, alone", [host], *steps, rolling=its_terms)
    if plan.written.undoes:
        # In the reverse order, since the change may have broken the access point that test jobs need.
        stages, first = plan.written.stages, plan.checks
        stages[first:] = sorted(stages[first:], key=lambda stage: stage.hosts[0] not in plan.written.vital)
    if pace.by is not None:
        if not set_deadline(plan.written, pace.by):
            plan.note(f"--by {pace.by} leaves too little time, so every host is due now.")
        plan.note(*preview(plan, execute, replace(rolling, by=pace.by - len(alone) * rolling.downtime)))
    if any(host.vital for host in hosts):
        plan.once("Wait for the pool to match jobs", Matching())
    if has(act, Off):
        plan.on_cancel("Turn the daemons on again", hosts, On())


def has(steps: Sequence[Step], kind: type[Step]) -> bool:
    return any(isinstance(step, kind) for step in steps)


def check(
    plan: Planner, hosts: list[Machine], pace: Pace, command: str | None, checks: Sequence[Step]
) -> None:
    commands = [name for name in (command, pace.if_) if name]
    if "install" in commands and plan.pool.settings.install_once_on:
        raise Refused("This pool's binaries are shared, so they change on all hosts at once. Use upgrade.")
    for name in commands:
        plan.require_command(name, hosts)
    picked = [Needs(pace.if_)] if pace.if_ else []
    plan.check(hosts, Fit([*commands, "health"]), *picked, *checks)


def proof(act: Sequence[Step], pace: Pace) -> list[Step]:
    """That the host is back, as far as the workflow's own steps do not show it."""
    # A diskless host boots without its gate.
    closed_again = [HoldsInForce()] if has(act, Rebooted) else []
    back = On(), *closed_again, Registered(), Advertised(), Healthy()
    steps: list[Step] = [step for step in back if step not in act]
    if pace.if_:
        steps.append(ConditionCleared(pace.if_))
    return steps


def leave_out_last_worker(plan: Planner, hosts: list[Machine]) -> list[Machine]:
    """Returns the other hosts. To reboot the only host with a worker could strand the run."""

    def would_strand_the_run(host: Machine) -> bool:
        return bool(plan.workers) and all(
            host.may_be(worker.machine) and not worker.starts_at_boot for worker in plan.workers
        )

    refused = list(filter(would_strand_the_run, hosts))
    if refused == hosts:
        raise Refused(f"{hosts[0].name} cannot be rebooted: {NO_WAY_BACK}.")
    plan.each("Leave out the worker's own host", refused, LeftOut(NO_WAY_BACK))
    return [host for host in hosts if host not in refused]


def in_order(plan: Planner, hosts: list[Machine]) -> tuple[list[Machine], list[Machine]]:
    """The execute hosts, and those that go one at a time afterwards. The worker's own are the very last."""
    own = [host for host in hosts if any(host.may_be(worker.machine) for worker in plan.workers)]
    tiers = HostsByRole.of([host for host in hosts if host not in own])
    return tiers.execute, tiers.access_points + tiers.central + own
