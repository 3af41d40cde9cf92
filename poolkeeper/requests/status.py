"""The state of hosts: what is seen of each, with its holds, its jobs and its place in a run."""

import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Literal

from msgspec import Struct

from poolkeeper.engine.host import Batch, Host
from poolkeeper.engine.model.lane import Lane
from poolkeeper.engine.model.notes import Notes
from poolkeeper.engine.model.progress import Progress
from poolkeeper.engine.pool import Inventory, Pool
from poolkeeper.engine.schedule.host_table import HostTable, Place, Row
from poolkeeper.engine.store.ledger import Ledger, mention
from poolkeeper.errors import Failure, Fault, Refused, Trouble
from poolkeeper.pool.condor.backlog import Backlog
from poolkeeper.pool.condor.facts import short_build
from poolkeeper.pool.condor.job import Job
from poolkeeper.requests.questions import question
from poolkeeper.requests.survey import MOST_ASKED_DIRECTLY, CollectorPoll, Listing, Seen, Survey, survey
from poolkeeper.steps.enforcing import has_refusal
from poolkeeper.steps.eviction import last_end
from poolkeeper.steps.submissions import backlog_of
from poolkeeper.values import Time, counted, iso, printable, span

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

    def staleness(self) -> Iterator[str]:
        """A sentence, if some hosts were not themselves asked."""
        if unasked := [host.as_of for host in self.hosts if host.as_of]:
            age = max(map(self.age_of, set(unasked)))
            yield (
                f"The collector's word is taken for {counted(len(unasked), 'host')}, "
                f"and is up to {span(age)} old. A host that was cut off since still looks as it did."
            )

    def age_of(self, moment: str) -> float:
        return (datetime.fromisoformat(self.as_of) - datetime.fromisoformat(moment)).total_seconds()


class Collectors(Struct):
    """`silent` are those that gave no answer within `timeouts.call`."""

    collectors: list[str]
    silent: list[str]


class QueueSeen(Struct):
    """A queue that should refuse submissions."""

    refuses: bool
    backlog: Backlog


@question
def status(pool: Pool, hosts: list[str], constraint: str | None = None) -> Status:
    now = time.time()
    with ThreadPoolExecutor(2) as aside:
        poll = CollectorPoll(pool, aside)
        if not hosts:
            poll.begin()
        inventory = pool.inventory()
        chosen = chosen_hosts(pool, inventory, hosts, constraint)
        listing = poll.listing(inventory) if len(chosen) > MOST_ASKED_DIRECTLY else Listing()
    warnings = [*inventory.warnings, *([] if hosts else negotiator_warnings(pool, inventory))]
    described = describe_all(pool, chosen, survey(pool, chosen, inventory.missing, listing, now))
    frozen = [f"The pool is {freeze}."] if (freeze := pool.ledger.freeze()) else []
    return Status(described, [*warnings, *frozen], str(Time(now)))


def chosen_hosts(pool: Pool, inventory: Inventory, named: list[str], constraint: str | None) -> list[Host]:
    machines = pool.select(inventory, named or ["all"], constraint)
    if not named and not constraint:
        machines += [machine for machine in inventory.machines.values() if machine.glidein]
    no_notes = Notes()  # They are slow to make, and a read takes none.
    return Batch(pool, [Lane(machine.name, notes=no_notes) for machine in machines], machines=machines).hosts


def describe_all(pool: Pool, hosts: list[Host], found: Survey) -> list[HostStatus]:
    jobs, rows = jobs_on_held(pool, hosts), places_in_runs(pool.ledger)
    retiring = [host for host in hosts if host.desired.submissions_refused() and found.seen.get(host.name)]
    queues = dict(zip((host.name for host in retiring), pool.each(look_at_queue, retiring), strict=True))
    as_of, described = cache(iso), []
    for host in hosts:
        each = describe(host, found.seen.get(host.name), jobs.get(host.name, []), rows.get(host.name))
        each.as_of = as_of(found.heard.get(host.name))
        if why := found.unknown.get(host.name):
            each.state, each.problem = "unknown", why
        elif queue := queues.get(host.name):
            add_queue(each, host, queue)
        described.append(each)
    return described


def jobs_on_held(pool: Pool, hosts: list[Host]) -> dict[str, list[Job]]:
    jobs = defaultdict(list)
    if held := [host.name for host in hosts if host.desired.holds]:
        for job in pool.jobs(held):
            for name in job.machines:
                jobs[name].append(job)
    return jobs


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


def places_in_runs(ledger: Ledger) -> dict[str, Row]:
    """Only the hosts that a run has touched have a place, and only their lanes have a `host_state`."""
    runs = {run.id: run for run in ledger.read_open_runs() if run.started and run.takes_hosts}
    touched = ledger.lanes_mentioning({run.id: run.phase for run in runs.values()}, mention("host_state"))
    return HostTable(
        Progress(runs[number], plan, {lane.host: lane for lane in touched[number]})
        for number, plan in ledger.plans(touched)
    ).rows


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
