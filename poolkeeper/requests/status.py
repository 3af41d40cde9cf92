"""The state of hosts, from the hosts themselves where there are few enough to ask."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Literal

from msgspec import Struct

from poolkeeper.engine.host import Batch, Host
from poolkeeper.engine.model.lane import Lane
from poolkeeper.engine.model.progress import Progress
from poolkeeper.engine.pool import Inventory, Pool
from poolkeeper.engine.schedule.host_table import HostTable, Place, Row
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import Failure, Fault, Refused, Trouble
from poolkeeper.pool.condor.backlog import Backlog
from poolkeeper.pool.condor.facts import Load, short_build
from poolkeeper.pool.condor.job import Job
from poolkeeper.requests.questions import question
from poolkeeper.steps.enforcing import has_refusal
from poolkeeper.steps.eviction import last_end
from poolkeeper.steps.submissions import backlog_of
from poolkeeper.values import Time, printable

MOST_ASKED_DIRECTLY = 128
NOT_IN_FORCE = "its hold is not in force"
NO_NEGOTIATOR = "The collector lists no negotiator, so no job is matched."
State = Literal["online", "draining", "offline", "off", "unreachable", "unknown"]


class HoldView(Struct):
    owner: str
    reason: str
    since: str
    until: str | None


class HostStatus(Struct):
    """`ends` is when its last job is due to end, if it is held and they all declare a limit.

    `run` is the run that has it out of service or is working on it, and `maintenance` how far that has come.
    Under `drain-queue`, `queue` says what is left there, and `ends` is the forecast for that.
    """

    name: str
    state: State
    running_jobs: int
    holds: list[HoldView]
    version: str
    roles: list[str]
    ends: str | None = None
    problem: str = ""
    glidein_ends: str | None = None
    run: int | None = None
    maintenance: Place | None = None
    queue: str = ""


class Status(Struct):
    hosts: list[HostStatus]
    warnings: list[str]


class Seen(Struct):
    """`load` is None for a host with no startd running."""

    on: bool
    load: Load | None = None


class QueueSeen(Struct):
    """A queue that should refuse submissions."""

    refuses: bool
    backlog: Backlog


def iso(moment: float | None) -> str | None:
    return None if moment is None else str(Time(moment))


@question
def status(pool: Pool, hosts: list[str], constraint: str | None = None) -> Status:
    # On a large pool the collector is slow to tell, so all that can be is done meanwhile.
    with ThreadPoolExecutor(1) as aside:
        poll = cache(lambda: aside.submit(pool.condor.loads, pool.ledger.site))
        if not hosts:
            poll()
        inventory = pool.inventory()
        machines = pool.select(inventory, hosts or ["all"], constraint)
        if not hosts and not constraint:
            machines += [machine for machine in inventory.machines.values() if machine.glidein]
        polled = poll() if len(machines) > MOST_ASKED_DIRECTLY else None
        warnings = [*inventory.warnings, *([] if hosts else negotiator_warnings(pool, inventory))]
        batch = Batch(pool, [Lane(machine.name) for machine in machines], machines=machines)
    loads = polled.result() if polled and not polled.exception() else {}
    seen = {name: Seen(True, load) for name, load in loads.items() if name not in inventory.missing}
    # Those that the collector cannot vouch for come first.
    doubtful = sorted(
        (host for host in batch.hosts if host.name not in seen), key=lambda h: not h.machine.vital
    )
    asked, unasked = doubtful[:MOST_ASKED_DIRECTLY], {host.name for host in doubtful[MOST_ASKED_DIRECTLY:]}
    # A silent collector says nothing about a host, for good or ill.
    unknown = unasked if polled and (polled.exception() or not inventory.collector_answered) else set()
    seen |= {name: Seen(False) for name in unasked - unknown - inventory.missing}
    seen |= {host.name: found for host, found in zip(asked, pool.each(look, asked), strict=True) if found}

    jobs = defaultdict(list)
    if held := [host.name for host in batch.hosts if host.desired.holds]:
        for job in pool.jobs(held):
            for name in job.machines:
                jobs[name].append(job)
    rows = host_table(pool.ledger).rows
    described = [describe(h, seen.get(h.name), jobs[h.name], rows.get(h.name)) for h in batch.hosts]
    retiring = [host for host in batch.hosts if host.desired.submissions_refused() and host.name in seen]
    queues = dict(zip((host.name for host in retiring), pool.each(look_at_queue, retiring), strict=True))
    for host, each in zip(batch.hosts, described, strict=True):
        if host.name in unknown:
            each.state, each.problem = "unknown", "the collector does not answer"
        elif queue := queues.get(host.name):
            add_queue(each, host, queue)
    frozen = [f"The pool is {freeze}."] if (freeze := pool.ledger.freeze()) else []
    return Status(described, [*warnings, *frozen])


def negotiator_warnings(pool: Pool, inventory: Inventory) -> list[str]:
    with suppress(Fault):
        if inventory.collector_answered and not pool.condor.ads("NEGOTIATOR"):
            return [NO_NEGOTIATOR]
    return []


def host_table(ledger: Ledger) -> HostTable:
    runs = [run for run in map(ledger.run, ledger.open_runs()) if run.started and run.takes_hosts]
    return HostTable(Progress(run, ledger.plan(run.id), ledger.lanes(run.id, run.phase)) for run in runs)


def look(host: Host) -> Seen | None:
    try:
        running = host.running()
        startds = list(host.startds(running).values())
    except Trouble:
        return None
    if not startds:
        return Seen(bool(running))
    jobs = sum(bool(slot.job) for startd in startds for slot in startd.claimed)
    stamp = min(startd.in_force for startd in startds)
    return Seen(True, Load(jobs, 0, stamp, max(startd.drained_for for startd in startds)))


def look_at_queue(host: Host) -> QueueSeen | None:
    try:
        return QueueSeen(refuses_submissions(host), backlog_of(host))
    except Trouble:
        return None


def refuses_submissions(host: Host) -> bool:
    try:
        return all(has_refusal(host, schedd.address) for schedd in host.running("SCHEDD").values())
    except Failure:
        return False


def add_queue(described: HostStatus, host: Host, queue: QueueSeen) -> None:
    backlog = queue.backlog
    described.queue = str(backlog)
    if not queue.refuses:
        described.problem = NOT_IN_FORCE
    elif not backlog.is_empty:
        described.state, described.ends = "draining", iso(backlog.ends)
    elif "STARTD" not in host.machine.roles:
        described.state = "offline"


def describe(host: Host, seen: Seen | None, jobs: list[Job], row: Row | None) -> HostStatus:
    holds, load = host.desired.holds, seen and seen.load
    running = load.claims if load else 0
    in_force = bool(load.stamp) if load else host.applied == host.desired.serial
    closes = any(not hold.notice for hold in host.desired.gate_holds)
    drained_for = load.drained_for if load else ""
    takes_jobs = not (closes and in_force) and not drained_for
    problems = [NOT_IN_FORCE] if host.desired.gate_holds and not in_force else []
    problems += [f"drained by hand: {printable(drained_for)}"] if drained_for else []
    drained_for = load.drained_for if load else ""
    takes_jobs = not (closes and in_force) and not drained_for
    problems = [NOT_IN_FORCE] if host.desired.gate_holds and not in_force else []
    problems += [f"drained by hand: {printable(drained_for)}"] if drained_for else []
    state: State
    if seen is None or not seen.on:
        state = "off" if seen else "unreachable"
    else:
        state = "online" if takes_jobs else "draining" if running else "offline"
    return HostStatus(
        host.name,
        state,
        running,
        [HoldView(hold.owner, hold.reason, str(Time(hold.since)), iso(hold.until)) for hold in holds],
        short_build(host.machine.build),
        host.machine.roles,
        ends=iso(last_end(jobs)) if running and closes else None,
        glidein_ends=iso(host.machine.ends),
        run=row.run if row else None,
        maintenance=row.place if row else None,
        problem="; ".join(problems),
    )


@question
def addresses(pool: Pool) -> list[str]:
    inventory = pool.inventory()
    if inventory.doubt:  # They are saved in order to start the pool with.
        raise Refused(inventory.doubt)
    return [machine.address for machine in pool.select(inventory, ["all"]) if machine.address]
