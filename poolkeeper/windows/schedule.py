"""Openings, whether they come from a cron line or from a calendar."""

import time
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from poolkeeper.errors import Refused, suggestion
from poolkeeper.sections import Config, Window
lazy from poolkeeper.windows import calendars, cron

MOST_LISTED = 10_000
HOUR = 3600
YEAR = 366 * 86400
HORIZON = 5 * YEAR


class Opening(NamedTuple):
    """Open from `start`, and closed again at `end`."""

    name: str
    start: float
    end: float
    freeze: bool = False


def between(name: str, window: Window, start: float, end: float) -> Iterator[Opening]:
    """Those that are open at any moment of the span, in order."""
    if window.calendar:
        spans = calendars.read(window.calendar, window.timezone).spans(start, end)
    else:
        assert window.cron and window.timezone and window.duration
        spans = cron.spans(window.cron, window.timezone, window.duration, start, end)
    return (Opening(name, opens, closes, window.freeze) for opens, closes in spans)


def of_pool(config: Config, pool: str | None) -> dict[str, Window]:
    return {name: each for name, each in config.windows.items() if pool is None or each.pool in (None, pool)}


def coming(config: Config, start: float, end: float, each: int, pool: str | None = None) -> list[Opening]:
    """The first few openings of each window and freeze."""
    found = (
        opening
        for name, window in of_pool(config, pool).items()
        for opening in islice(between(name, window, start, end), each)
    )
    return sorted(found, key=lambda opening: (opening.start, opening.name))


def openings(config: Config, start: float, end: float, pool: str | None = None) -> list[Opening]:
    """Every opening in a span."""
    if len(found := coming(config, start, end, MOST_LISTED + 1, pool)) > MOST_LISTED:
        raise Refused(f"That span has over {MOST_LISTED:,} openings. Ask for a shorter one.")
    return found


def open_or_next(name: str, window: Window, now: float) -> Opening | None:
    """The opening that holds `now`, the latest if several do, or else the next. Cheap to ask often."""
    version = None
    if window.calendar:
        version = calendars.version(window.calendar)
    near = _around(name, window, int(now // HOUR), version)
    begun = bisect_right(near, now, key=lambda opening: opening.start)
    open_now = (near[index] for index in reversed(range(begun)) if near[index].end > now)
    return next(open_now, near[begun] if begun < len(near) else None)


@lru_cache(1024)
def _around(name: str, window: Window, hour: int, version: object) -> list[Opening]:
    """The openings of one hour, and the first after it."""
    near: list[Opening] = []
    for opening in between(name, window, hour * HOUR, hour * HOUR + HORIZON):
        if (
            near
            and near[-1].start <= hour * HOUR
            and opening.start <= hour * HOUR
            and opening.end >= near[-1].end
        ):
            near.pop()  # A later opening outlasts it.
        near.append(opening)
        if opening.start >= (hour + 1) * HOUR:
            break
    return near


def require(config: Config, name: str, pool: str | None = None) -> Opening:
    """Refuse a window that a request could wait for in vain."""
    windows = of_pool(config, pool)
    if name not in windows:
        raise Refused(f"There is no window named {name}.{suggestion(name, windows)}")
    if windows[name].freeze:
        raise Refused(f"{name} is a freeze, not a window to work in.")
    if (opening := open_or_next(name, windows[name], time.time())) is None:
        raise Refused(f"Window {name} does not open again.")
    return opening
