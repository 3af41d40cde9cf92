"""The state of hosts, from the hosts themselves where there are few enough to ask."""

import time
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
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
from poolkeeper.values import Time, printable, span

MOST_ASKED_DIRECTLY = 128
OVERDUE = 360  # By default a startd reports every 300 s, and the collector drops it only after 900 s.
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
    `as_of` is when the collector last heard from it, if the host itself was not asked.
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
    groups: list[str] = []
    as_of: str | None = None


class Status(Struct):
    hosts: list[HostStatus]
    warnings: list[str]
    as_of: str


class Collectors(Struct):
    """`silent` are those that gave no answer within `timeouts.call`."""

    collectors: list[str]
    silent: list[str]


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
    now = time.time()
    with ThreadPoolExecutor(2) as aside:
        poll = cache(lambda: aside.submit(pool.condor.loads, pool.ledger.site))
        if not hosts:
            poll()
        inventory = pool.inventory()
        machines = pool.select(inventory, hosts or ["all"], constraint)
        if not hosts and not constraint:
            machines += [machine for machine in inventory.machines.values() if machine.glidein]
        polled = poll() if len(machines) > MOST_ASKED_DIRECTLY else None
        times = aside.submit(last_heard, pool) if polled and inventory.collector_answered else None
        warnings = [*inventory.warnings, *([] if hosts else negotiator_warnings(pool, inventory))]
        batch = Batch(pool, [Lane(machine.name) for machine in machines], machines=machines)
    loads, heard = answer_of(polled), answer_of(times)
    seen: dict[str, Seen | None]
    seen = {name: Seen(True, load) for name, load in loads.items() if name not in inventory.missing}
    # Those that the collector cannot vouch for come first.
    doubtful = sorted(
        (host for host in batch.hosts if host.name not in seen), key=lambda h: not h.machine.vital
    )
    overdue = [
        host for host in batch.hosts if host.name in seen and heard.get(host.name, now) < now - OVERDUE
    ]
    overdue.sort(key=lambda host: heard[host.name])
    asked = [*doubtful, *overdue][:MOST_ASKED_DIRECTLY]
    unasked = {host.name for host in doubtful[MOST_ASKED_DIRECTLY:]}
    # A silent collector says nothing about a host, for good or ill.
    unknown = unasked if polled and (polled.exception() or not inventory.collector_answered) else set()
    seen |= {name: Seen(False) for name in unasked - unknown - inventory.missing}
    for host, found in zip(asked, pool.each(look, asked), strict=True):
        seen[host.name] = found
        heard.pop(host.name, None)
    # If the overdue hosts that were asked do answer, the site's startds merely report less often.
    tried = [seen[host.name] for host in overdue if host.name not in heard]
    unheard = {host.name for host in overdue if host.name in heard} if tried and not any(tried) else set()

    jobs = defaultdict(list)
    if held := [host.name for host in batch.hosts if host.desired.holds]:
        for job in pool.jobs(held):
            for name in job.machines:
                jobs[name].append(job)
    rows = host_table(pool.ledger).rows
    described = [describe(h, seen.get(h.name), jobs[h.name], rows.get(h.name)) for h in batch.hosts]
    retiring = [host for host in batch.hosts if host.desired.submissions_refused() and seen.get(host.name)]
    queues = dict(zip((host.name for host in retiring), pool.each(look_at_queue, retiring), strict=True))
    as_of = {moment: iso(moment) for moment in {*heard.values(), None}}
    for host, each in zip(batch.hosts, described, strict=True):
        each.as_of = as_of[heard.get(host.name)]
        if host.name in unknown:
            each.state, each.problem = "unknown", "the collector does not answer"
        elif host.name in unheard:
            each.state, each.problem = "unknown", f"not heard from for {span(now - heard[host.name])}"
        elif queue := queues.get(host.name):
            add_queue(each, host, queue)
    frozen = [f"The pool is {freeze}."] if (freeze := pool.ledger.freeze()) else []
    return Status(described, [*warnings, *frozen], str(Time(now)))


def answer_of[T](asked: Future[dict[str, T]] | None) -> dict[str, T]:
    return asked.result() if asked and not asked.exception() else {}


def last_heard(pool: Pool) -> dict[str, float]:
    told = pool.condor.advertised("LastHeardFrom")
    return {name: float(text) for name, text in told.items() if text.isdigit()}


@question
def collectors(pool: Pool) -> Collectors:
    """A frozen collector takes a connection and says nothing, so other reads learn of it only much later."""

    def is_silent(collector: str) -> bool:
        try:
            pool.condor.call("ads", [collector], "COLLECTOR", None)
        except Fault:
            return True
        return False

    names = pool.condor.collectors
    return Collectors(
        names, [name for name, silent in zip(names, pool.each(is_silent, names), strict=True) if silent]
    )


def negotiator_warnings(pool: Pool, inventory: Inventory) -> list[str]:
    with suppress(Fault):
        if inventory.collector_answered and not pool.condor.ads("NEGOTIATOR"):
            return [NO_NEGOTIATOR]
    return []


def host_table(ledger: Ledger) -> HostTable:
    runs = [run for run in ledger.read_open_runs() if run.started and run.takes_hosts]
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
        groups=host.machine.groups,
    )


@question
def addresses(pool: Pool) -> list[str]:
    inventory = pool.inventory()
    if inventory.doubt:  # They are saved in order to start the pool with.
        raise Refused(inventory.doubt)
    return [machine.address for machine in pool.select(inventory, ["all"]) if machine.address]
