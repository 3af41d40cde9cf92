"""The hand-over and the monthly figure: what ran, what it cost, what is held, and what needs a person."""

import time
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from poolkeeper.engine.model.desired_state import DesiredState
from poolkeeper.engine.model.idle_time import holder_of
from poolkeeper.engine.model.run import Run
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.ledger import Ledger, mention
from poolkeeper.errors import Refused
from poolkeeper.pool.selection import folded
from poolkeeper.requests import metering
from poolkeeper.requests.attention import concerns
from poolkeeper.requests.compliance import short
from poolkeeper.requests.evictions import StoppedJob, stopped_jobs
from poolkeeper.requests.questions import question
from poolkeeper.sections import Config
from poolkeeper.values import Time, clock, counted, iso, span

HOUR, DAY = 3600, 86400


class RunCost(Struct):
    """The figures are of the part of the run that lies in the report's span."""

    id: int
    title: str
    workflow: str
    state: str
    by: str
    reason: str
    started: str | None
    ended: str | None
    idle_core_hours: float
    jobs_vacated: int
    jobs_evicted: int
    core_hours_lost: float


class HeldHost(Struct):
    host: str
    owner: str
    reason: str
    since: str
    until: str | None
    hours: float


class Report(Struct, rename={"start": "from", "end": "to"}):
    """`holds` and `needs_a_person` are as things stand now, whatever the span."""

    start: str
    end: str
    idle_core_hours: float
    jobs_vacated: int
    jobs_evicted: int
    core_hours_lost: float
    idle_core_hours_by_holder: dict[str, float]
    runs: list[RunCost]
    holds: list[HeldHost]
    needs_a_person: list[str]
    warnings: list[str]

    def lines(self) -> Iterator[str]:
        yield f"From {clock(Time.parse(self.start))} to {clock(Time.parse(self.end))}"
        yield (
            f"{self.idle_core_hours:,.1f} core-hours idle, {self.core_hours_lost:,.1f} lost. "
            f"{counted(self.jobs_vacated, 'job')} vacated, {self.jobs_evicted} evicted."
        )
        yield from self.warnings
        yield from [f"Needs a person: {text}" for text in self.needs_a_person] or ["Nothing needs a person."]

    def tables(self) -> Iterator[list[tuple[object, ...]]]:
        if self.holds:
            yield [("HOSTS", "HELD FOR", "BY", "WHY"), *self.hold_rows()]
        if rows := list(self.cost_rows()):
            yield [("RUN", "STARTED", "STATE", "BY", "IDLE", "LOST", "VACATED", "EVICTED", "WHAT"), *rows]

    def hold_rows(self) -> Iterator[tuple[object, ...]]:
        """Hosts that were held together share a row."""
        alike = defaultdict(list)
        for hold in self.holds:
            alike[hold.owner, hold.reason, short(hold.since)].append(hold)
        for (owner, reason, _), same in alike.items():
            yield folded(hold.host for hold in same), span(same[0].hours * HOUR), owner, reason

    def cost_rows(self) -> Iterator[tuple[object, ...]]:
        others = dict(self.idle_core_hours_by_holder)
        for run in self.runs:
            others.pop(f"run {run.id}", None)
            hours = f"{run.idle_core_hours:,.1f}", f"{run.core_hours_lost:,.1f}"
            jobs = run.jobs_vacated, run.jobs_evicted
            yield run.id, short(run.started), run.state, run.by, *hours, *jobs, run.title
        for holder, idle in others.items():
            yield "", "", "", holder, f"{idle:,.1f}", "", "", "", "hosts kept out of service"


def moment(text: str) -> float:
    try:
        return Time.looking_back(text)
    except ValueError as error:
        raise Refused(f"{error}.") from None


def span_of(since: str | None, until: str | None) -> tuple[float, float | None]:
    """Read where it was typed, since a worker may be in another time zone. With no end, it is up to now."""
    end = None if until is None else moment(until)
    last = time.time() if end is None else min(end, time.time())
    start = last - DAY if since is None else moment(since)
    if start >= last:
        raise Refused(f"--from must be earlier than {Time(last)}.")
    return float(start), end and float(end)


@question
def report(pool: Pool, start: float, end: float | None) -> Report:
    reading = metering.last_reading(pool.ledger)
    if reading is None or end is None or end > reading.time:
        reading = metering.take_reading(pool)
    return report_up_to(pool.config, pool.ledger, reading, start, end)


def report_up_to(
    config: Config, ledger: Ledger, reading: metering.Reading, start: float, end: float | None
) -> Report:
    """From the ledger alone, so it ends no later than `reading`."""
    end = max(start, reading.time if end is None else min(end, reading.time))
    idle, desired = metering.idle_core_seconds(ledger, start, end), ledger.desired()
    during = runs_during(ledger, start, end)
    stopped = jobs_stopped_by(ledger, during, max(start, reading.began), end)
    runs = [cost_of(run, idle, stopped.get(run.id, [])) for run in during]
    return Report(
        str(Time(start)),
        str(Time(end)),
        idle_core_hours=hours(sum(idle.values())),
        jobs_vacated=sum(run.jobs_vacated for run in runs),
        jobs_evicted=sum(run.jobs_evicted for run in runs),
        core_hours_lost=round(sum(run.core_hours_lost for run in runs), 5),
        idle_core_hours_by_holder={holder: hours(seconds) for holder, seconds in idle.items()},
        runs=runs,
        holds=held_hosts(ledger, desired),
        needs_a_person=list(map(str, concerns(config, ledger))),
        warnings=list(gaps(config, ledger, start, reading.began, desired)),
    )


def hours(seconds: float) -> float:
    return round(seconds / HOUR, 5)


def runs_during(ledger: Ledger, start: float, end: float) -> list[Run]:
    """The oldest first. All the runs are quicker to read than a busy day's events."""
    runs = [run for run in ledger.runs() if run.pool == ledger.pool][::-1]
    return [run for run in runs if run.started and run.started <= end and (run.ended or end) >= start]


def jobs_stopped_by(ledger: Ledger, runs: list[Run], start: float, end: float) -> dict[int, list[StoppedJob]]:
    vacated = ledger.lanes_mentioning(
        {run.id: "work" for run in runs if run.takes_hosts}, mention("vacate_sent")
    )
    return {
        run: [each for each in stopped_jobs(lanes) if start <= each.time < end]
        for run, lanes in vacated.items()
    }


def cost_of(run: Run, idle: dict[str, float], stopped: list[StoppedJob]) -> RunCost:
    return RunCost(
        run.id,
        run.title,
        run.request.workflow,
        run.state,
        run.request.by,
        run.request.reason,
        iso(run.started),
        iso(run.ended),
        idle_core_hours=hours(idle.get(f"run {run.id}", 0)),
        jobs_vacated=sum(each.resumes for each in stopped),
        jobs_evicted=sum(not each.resumes for each in stopped),
        core_hours_lost=hours(sum(each.core_seconds_lost for each in stopped)),
    )


def held_hosts(ledger: Ledger, desired: dict[str, DesiredState]) -> list[HeldHost]:
    """The longest held first. An outage's hold counts from when it closed the host, not from its notice."""
    holds = [(host, hold) for host, each in desired.items() for hold in each.holds if not hold.notice]
    runs = ledger.records(Run, key("runs"), {str(hold.run) for _, hold in holds}).values()
    outages = {run.id: ledger.plan(run.id).outage for run in runs if run.scope == "outage"}
    now, found = time.time(), []
    for host, hold in holds:
        outage = outages.get(hold.run or 0)
        since = min(now, max(hold.since, outage.close_at if outage else 0))
        found.append(
            HeldHost(host, hold.owner, hold.reason, str(Time(since)), iso(hold.until), hours(now - since))
        )
    return sorted(found, key=lambda held: (-held.hours, held.host))


def gaps(
    config: Config, ledger: Ledger, start: float, began: float, desired: dict[str, DesiredState]
) -> Iterator[str]:
    kept_from = time.time() - config.keep_history
    if start < kept_from and began < kept_from:
        yield f"Nothing from before {clock(kept_from)} is kept: see keep_history."
    elif start < began:
        yield f"Idle time and stopped jobs have been counted only since {clock(began)}."
    out = {host for host, each in desired.items() if holder_of(each)}
    machines = ledger.machines(out - ledger.cores(out).keys())
    if unknown := sorted(name for name, each in machines.items() if "STARTD" in each.roles):
        yield f"The idle time of {folded(unknown)} is left out, since their cores were never seen."
