"""The openings in an iCalendar file. What cannot be understood is refused, since it may be a freeze."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, tzinfo
from functools import lru_cache
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import icalendar
import recurring_ical_events

from poolkeeper.errors import Refused
from poolkeeper.values import clocks_change_at, read_text
from poolkeeper.windows import recurrence

LARGEST = 1_000_000
MOST_OCCURRENCES = 200_000
DAY = 86400
TIMES = ("DTSTART", "DTEND", "RECURRENCE-ID", "EXDATE", "RDATE")
MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError)
"""What the libraries raise for a file that is not as they expect."""


class Calendar:
    def __init__(self, path: Path, zone: str | None) -> None:
        self.path = path
        self.repeating: list[tuple[icalendar.vRecur, date]] = []
        self.starts: dict[tuple[str, ...], date] = {}
        text = "\n".join(map(str.rstrip, read_text(path).rstrip().split("\n")))
        try:
            parsed = self.parse(text, zone)
            self.query = recurring_ical_events.of(parsed)
            zone = zone or parsed.get("X-WR-TIMEZONE")
            self.zone: tzinfo | None = ZoneInfo(str(zone)) if zone else None
        except MALFORMED as error:
            raise Refused(f"{path}: {error}.") from None

    def parse(self, text: str, given_zone: str | None) -> icalendar.Component:
        if not text.upper().endswith("END:VCALENDAR"):
            raise ValueError("it does not end with END:VCALENDAR, so it is cut short or is not iCalendar")
        parsed, *others = icalendar.Calendar.from_ical(text.lstrip().encode(), multiple=True)
        for other in others:
            if other.get("X-WR-TIMEZONE") != parsed.get("X-WR-TIMEZONE"):
                raise ValueError("it holds calendars with different time zones. Give each a file")
            parsed.subcomponents += other.subcomponents
        for zone in parsed.walk("STANDARD") + parsed.walk("DAYLIGHT"):
            if any(
                rule.get("FREQ") != ["YEARLY"] or recurrence.a_day(rule) > 1 for rule in each(zone, "RRULE")
            ):
                raise ValueError("a VTIMEZONE in it changes the clocks more often than yearly")
        lines = [n for n, line in enumerate(text.split("\n"), 1) if line.upper() == "BEGIN:VEVENT"]
        for line, event in zip(lines, parsed.walk("VEVENT"), strict=True):
            try:
                self.admit(event)
                if not (given_zone or parsed.get("X-WR-TIMEZONE") or "RRULE" in event):
                    require_one_meaning(event)
            except MALFORMED as error:
                raise Refused(f"{self.path}, the event at line {line}: {error}.") from None
        return parsed

    def admit(self, event: Any) -> None:
        for name, problem in event.errors:
            if name in (None, "RRULE", "DURATION", *TIMES):
                raise ValueError(f"{name}: {problem}" if name else problem)
        if "DTSTART" not in event:
            raise ValueError("it has no DTSTART")
        for value in (value for name in TIMES for value in each(event, name)):
            for moment in (one.dt for one in getattr(value, "dts", [value])):
                if "TZID" in value.params and isinstance(moment, datetime) and moment.tzinfo is None:
                    raise ValueError(f"there is no time zone {value.params['TZID']}")
        first = event["DTSTART"].dt
        if "DTEND" in event and type(last := event["DTEND"].dt) is type(first) and last < first:
            raise ValueError("it ends before it starts")
        identity = tuple(str(event.get(name)) for name in ("UID", "SEQUENCE", "RECURRENCE-ID"))
        if "UID" in event and self.starts.setdefault(identity, first) != first:
            raise ValueError("an earlier event has the same UID, so one of them would be lost")
        for rule in each(event, "RRULE"):
            recurrence.check(rule, first)
            self.repeating.append((rule, first))

    def spans(self, start: float, end: float) -> Iterator[tuple[float, float]]:
        """In order, and in ever longer stretches, since most callers want only the first few."""
        since, stretch, first = start, 7 * DAY, True
        while since < end:
            until = min(end, since + stretch)
            for opens, closes in sorted(self.near(since, until)):
                if closes > max(opens, start) and opens < until and (first or opens >= since):
                    yield opens, closes
            since, stretch, first = until, stretch * 2, False

    def near(self, start: float, end: float) -> set[tuple[float, float]]:
        # A day either side, for events that have no zone yet.
        since, until = datetime.fromtimestamp(start - DAY, UTC), datetime.fromtimestamp(end + DAY, UTC)
        if sum(recurrence.occurrences(*rule, until.date()) for rule in self.repeating) > MOST_OCCURRENCES:
            raise Refused(
                f"{self.path}: its events repeat over {MOST_OCCURRENCES:,} times by {until.date()}."
            )
        try:
            return {
                (self.moment(event["DTSTART"].dt), self.moment(event["DTEND"].dt))
                for event in self.query.between(since, until)
                if str(event.get("STATUS")).strip().upper() != "CANCELLED"
            }
        except MALFORMED as error:
            raise Refused(f"{self.path}: {error}.") from None

    def moment(self, given: date) -> float:
        full = given if isinstance(given, datetime) else datetime.combine(given, time())
        return full.replace(tzinfo=full.tzinfo or self.zone).timestamp()


def require_one_meaning(event: Any) -> None:
    """A past event does no harm, and a rule's occurrences have their meaning from the standard."""
    for moment in (event[name].dt for name in ("DTSTART", "DTEND") if name in event):
        is_to_come = isinstance(moment, datetime) and not moment.tzinfo and moment > datetime.now()
        if is_to_come and clocks_change_at(moment):
            raise ValueError(f"the clocks change at {moment:%F %R}, so that time needs a zone, or UTC")


def each(component: icalendar.Component, name: str) -> list[Any]:
    found = component.get(name, [])
    return found if isinstance(found, list) else [found]


def version(path: Path) -> tuple[int, int]:
    try:
        status = path.stat()
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}.") from None
    if status.st_size > LARGEST:
        raise Refused(f"{path} is over {LARGEST:,} bytes. Export only the events that matter.")
    return status.st_mtime_ns, status.st_size


@lru_cache(64)
def _read(path: Path, zone: str | None, version: tuple[int, int]) -> Calendar | str:
    """A refusal is remembered too, since the loop asks on every pass."""
    try:
        return Calendar(path, zone)
    except Refused as refusal:
        return str(refusal)


def read(path: Path, zone: str | None) -> Calendar:
    if isinstance(calendar := _read(path, zone, version(path)), str):
        raise Refused(calendar)
    return calendar
