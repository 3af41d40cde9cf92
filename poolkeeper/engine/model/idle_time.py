"""Idle time: the cores of hosts that are out of service, less those that jobs still use."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec import Struct

from poolkeeper.engine.model.desired_state import DesiredState
from poolkeeper.pool.condor.facts import Stay

TURNED_OFF = "shutdown"
"""The holder of a host whose startd poolkeeper has left off, with no hold."""
LONGEST_PERIOD = 300


class HolderChange(Struct, omit_defaults=True):
    """Until `time`, the hosts' holder `was` this one. With none they were in service."""

    time: float
    hosts: list[str]
    was: str = ""
    run: int | None = None


class TimeOut(NamedTuple):
    holder: str
    start: float
    end: float


class IdlePeriod(Struct):
    """How many cores each holder kept idle, on average."""

    start: float
    end: float
    cores: dict[str, float]

    def core_seconds(self, holder: str, start: float, end: float) -> float:
        return self.cores[holder] * overlap(self.start, self.end, start, end)


def overlap(start: float, end: float, other_start: float, other_end: float) -> float:
    return max(0.0, min(end, other_end) - max(start, other_start))


def holder_of(desired: DesiredState) -> str:
    """The owner of the oldest hold, so that no time counts twice. An outage's notice takes no host out."""
    owners = (hold.owner for hold in desired.gate_holds if not hold.notice)
    return next(owners, TURNED_OFF if "STARTD" in (desired.resume or ()) else "")


def times_out(
    changes: Iterable[HolderChange], desired: Mapping[str, DesiredState], start: float, end: float
) -> dict[str, list[TimeOut]]:
    """When each host was out of service, from the changes since `start` and how things stand at `end`."""
    found, since = defaultdict[str, list[TimeOut]](list), dict[str, float]()

    def add(host: str, holder: str, until: float) -> None:
        began = since.get(host, start)
        since[host] = until = min(end, max(began, until))
        if holder and until > began:
            found[host].append(TimeOut(holder, began, until))

    for change in changes:
        for host in change.hosts:
            add(host, change.was, change.time)
    for host, each in desired.items():
        add(host, holder_of(each), end)
    return dict(found)


def idle_periods(
    out: Mapping[str, list[TimeOut]], cores: Mapping[str, int], stays: Iterable[Stay]
) -> Iterator[IdlePeriod]:
    """In order. They are short, so that a report's span can begin and end anywhere."""
    if not (times := [each for its_times in out.values() for each in its_times]):
        return
    on_host = defaultdict(list)
    for stay in stays:
        on_host[stay.host].append(stay)
    first, last = min(each.start for each in times), max(each.end for each in times)
    for number in range(math.ceil((last - first) / LONGEST_PERIOD)):
        start, end = first + number * LONGEST_PERIOD, min(last, first + (number + 1) * LONGEST_PERIOD)
        idle = defaultdict[str, float](float)
        for host, its_times in out.items():
            for holder, began, ended in its_times:
                since, until = max(start, began), min(end, ended)
                if since < until:
                    used = sum(s.cpus * overlap(s.start, s.end or until, since, until) for s in on_host[host])
                    idle[holder] += max(0, cores.get(host, 0) * (until - since) - used) / (end - start)
        if averages := {holder: round(each, 3) for holder, each in idle.items() if each}:
            yield IdlePeriod(start, end, averages)
