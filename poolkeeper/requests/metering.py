"""Measures idle time as it passes, since a schedd's history is soon rotated away.

The ledger tells when each host was out, and the schedds when jobs ran on it. Both keep their own times, so
a reading that comes late, as after a worker's restart, gives the same figure.
"""

import time
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress

from msgspec import Struct
from msgspec.json import decode
from msgspec.structs import replace

from poolkeeper.engine.model.desired_state import DesiredState
from poolkeeper.engine.model.idle_time import HolderChange, IdlePeriod, idle_periods, times_out
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.ledger import Change, Ledger, mention
from poolkeeper.engine.store.transaction import encode
from poolkeeper.errors import Trouble
from poolkeeper.pool.condor.facts import Stay
from poolkeeper.requests.evictions import stopped_jobs

INTERVAL = 30
GATE_TAKES = 120  # A job may start between a hold and its gate.


class Reading(Struct):
    """Idle time is known from `began` to `time`, when these jobs were `running` on hosts that were out."""

    began: float
    time: float
    running: list[Stay] = []
    all_answered: bool = False


def last_reading(ledger: Ledger) -> Reading | None:
    text = ledger.redis.get(key(ledger.pool, "meter"))
    return decode(text, type=Reading) if text else None


def take_reading(pool: Pool) -> Reading:
    """Store the idle time since the last one. Of two that are taken at once, only one is stored."""
    ledger, change = pool.ledger, pool.ledger.change()
    meter, pending = key(pool.name, "meter"), key(pool.name, "holder-changes")
    stored, desired = ledger.redis.get(meter), ledger.desired()
    changes = [decode(text, type=HolderChange) for text in ledger.redis.lrange(pending, 0, -1)]
    began = changes[0].time if changes else time.time()
    last = decode(stored, type=Reading) if stored else Reading(began, began)
    now = max(time.time(), last.time)

    out = times_out(changes, desired, last.time, now)
    reading, stays = Reading(last.began, now, all_answered=True), list[Stay]()
    if out and (changes or may_have_jobs(last, (desired[host] for host in out if host in desired))):
        told, reading.all_answered = ask_schedds(pool, sorted(out), last.time)
        stopped = stays_cut_short(ledger, changes, out)
        # Each source knows better than the one before it.
        guessed = [*guess_ends(pool, last, told, now, reading.all_answered), *stopped]
        stays = list({(each.id, each.host): each for each in [*guessed, *told]}.values())
        reading.running = [each for each in stays if each.end is None and each.host in out]

    change.expect("GET", meter, gives=stored)
    change.write("SET", meter, encode(reading))
    change.write("LTRIM", pending, str(len(changes)), "-1")
    add_periods(ledger, change, idle_periods(out, ledger.cores(out), stays))
    change.commit()
    return reading


def may_have_jobs(last: Reading, desired: Iterable[DesiredState]) -> bool:
    """The schedds are not troubled for hosts that were empty, and have let nothing on since."""
    holds = (hold for each in desired for hold in each.holds if not hold.notice)
    return bool(last.running or not last.all_answered) or any(
        hold.preemptable or max(hold.fits_until, hold.since + GATE_TAKES) > last.time for hold in holds
    )


def ask_schedds(pool: Pool, hosts: list[str], since: float) -> tuple[list[Stay], bool]:
    """Also returns whether they all answered."""

    def ask(address: str) -> list[Stay] | None:
        with suppress(Trouble):
            return list(pool.condor.query("history.stays", address, hosts, since))
        return None

    try:
        answers = pool.each(ask, {ad.address for ad in pool.condor.ads("SCHEDD")})
    except Trouble:
        return [], False
    return [stay for stays in answers for stay in stays or ()], bool(answers) and None not in answers


def stays_cut_short(ledger: Ledger, changes: list[HolderChange], hosts: Container[str]) -> Iterator[Stay]:
    """A schedd forgets where a job was, once it has started again."""
    started = (run.id for run in ledger.read_open_runs() if run.started)
    runs = {*started, *(each.run for each in changes if each.run)}
    for lanes in ledger.lanes_mentioning(dict.fromkeys(runs, "work"), mention("vacate_sent")).values():
        for job, stopped, _ in stopped_jobs(lane for lane in lanes if lane.host in hosts):
            for host in job.machines:
                yield Stay(job.start, host, job.cpus, job.started - job.clock_ahead, stopped)


def guess_ends(pool: Pool, last: Reading, told: list[Stay], now: float, all_answered: bool) -> list[Stay]:
    """A job that no schedd tells of any more ended halfway, unless one is silent and its host still busy."""
    mentioned = {each.id for each in told}
    missing, busy = [each for each in last.running if each.id not in mentioned], set[str]()
    if missing and not all_answered:
        with suppress(Trouble):
            busy = {host for host, load in pool.condor.loads(pool.ledger.site).items() if load.claims}
    return [each if each.host in busy else replace(each, end=(last.time + now) / 2) for each in missing]


def add_periods(ledger: Ledger, change: Change, periods: Iterable[IdlePeriod]) -> None:
    """Periods that are alike are joined, so a host that is out for a month takes up one."""
    name = key(ledger.pool, "idle")
    joined = [decode(text, type=IdlePeriod) for text in ledger.redis.zrange(name, -1, -1)]
    change.write("ZREMRANGEBYRANK", name, "-1", "-1")
    for period in periods:
        if joined and (joined[-1].end, joined[-1].cores) == (period.start, period.cores):
            joined[-1].end = period.end
        else:
            joined.append(period)
    for period in joined:
        change.write("ZADD", name, repr(period.end), encode(period))


def periods_between(ledger: Ledger, start: float, end: float) -> list[IdlePeriod]:
    """Those that end in the span, and the next one, which may have begun in it."""
    name = key(ledger.pool, "idle")
    ending_inside = ledger.redis.zrangebyscore(name, start, end)
    texts = [*ending_inside, *ledger.redis.zrangebyscore(name, f"({end}", "+inf", start=0, num=1)]
    return [decode(text, type=IdlePeriod) for text in texts]


def idle_core_seconds(ledger: Ledger, start: float, end: float) -> dict[str, float]:
    """By holder."""
    found = dict[str, float]()
    for period in periods_between(ledger, start, end):
        for holder in period.cores:
            if seconds := period.core_seconds(holder, start, end):
                found[holder] = found.get(holder, 0) + seconds
    return found
