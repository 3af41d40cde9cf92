"""The openings of a cron line."""

from collections.abc import Iterator
from datetime import datetime
from itertools import groupby
from zoneinfo import ZoneInfo

from cronsim import CronSim

CLOCK_CHANGE = 2 * 3600


def spans(line: str, zone: str, duration: float, start: float, end: float) -> Iterator[tuple[float, float]]:
    """As in Debian's cron, a time that the clocks skip comes right after them, and a repeated one once."""
    since = datetime.fromtimestamp(start - duration - CLOCK_CHANGE, ZoneInfo(zone))
    for opens, _ in groupby(moment.timestamp() for moment in CronSim(line, since)):
        if opens >= end:
            return
        if opens + duration > start:
            yield opens, opens + duration
