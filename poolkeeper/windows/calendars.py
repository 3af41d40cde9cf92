"""The openings in an iCalendar file. What cannot be understood is refused, since it may be a freeze."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import icalendar
import recurring_ical_events
from icalendar.timezone import tzp

from poolkeeper.errors import Refused
from poolkeeper.values import clocks_change_at, read_text
from poolkeeper.windows import recurrence
from poolkeeper.windows.entries import TIMES, Entry, calendars_in

LARGEST = 1_000_000
MOST_OCCURRENCES = 200_000
DAY = 86400
ONCE = ("DTSTART", "DTEND", "DURATION", "RECURRENCE-ID", "UID", "SEQUENCE", "STATUS")
ALL_DAY = re.compile(r"DTSTART.*:\d{8}")
MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError)
"""What the libraries raise for a file that is not as they expect."""


class Calendar:
    def __init__(self, path: Path, zone: str | None) -> None:
        self.path = path
        self.repeating: list[tuple[icalendar.vRecur, date]] = []
        self.starts: dict[tuple[str, ...], date] = {}
        try:
            parsed = self.parse(read_text(path), zone)
            self.query = recurring_ical_events.of(parsed)
            zone = zone or parsed.get("X-WR-TIMEZONE")
            self.zone: tzinfo | None = ZoneInfo(str(zone)) if zone else None
        except MALFORMED as error:
            raise Refused(f"{path}: {error}.") from None

    def parse(self, text: str, given_zone: str | None) -> icalendar.Component:
        calendars, parsed = calendars_in(text), icalendar.Calendar()
        own_zones = {
            tuple(entry.text[0] for entry in entries if entry.kind == "X-WR-TIMEZONE")[:1]
            for entries in calendars
        }
        if len(own_zones) > 1:
            raise ValueError("it holds calendars with different time zones. Give each a file")
        # Events come last, since they refer to the zones.
        for entry in sorted(chain(*calendars), key=lambda entry: entry.kind == "VEVENT"):
            try:
                if entry.kind == "X-WR-TIMEZONE":
                    parsed[entry.kind] = zone_key(entry.text[0])
                elif entry.kind == "VTIMEZONE":
                    parsed.add_component(zone_of(entry))
                else:
                    event = icalendar.Event.from_ical("\n".join(dict.fromkeys(entry.text)).encode())
                    self.admit(event)
                    mend(event, is_all_day=any(map(ALL_DAY.fullmatch, entry.text)))
                    if not (given_zone or parsed.get("X-WR-TIMEZONE") or "RRULE" in event):
                        require_one_meaning(event)
                    parsed.add_component(event)
            except MALFORMED as error:
                raise Refused(f"{self.path}, {entry}: {error}.") from None
        return parsed

    def admit(self, event: Any) -> None:
        require_readable(event)
        require_in_order(event)
        first = event["DTSTART"].dt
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


def zone_key(name: str) -> str:
    """Exchange gives zones their Windows names."""
    if not isinstance(zone := tzp.timezone(name), ZoneInfo):
        raise ValueError(f"there is no time zone {name}")
    return zone.key


def zone_of(entry: Entry) -> icalendar.Component:
    zone = icalendar.Timezone.from_ical("\n".join(entry.text).encode())
    for rule in (rule for part in zone.subcomponents for rule in each(part, "RRULE")):
        if rule.get("FREQ") != ["YEARLY"] or recurrence.a_day(rule) > 1:
            raise ValueError("it changes the clocks more often than yearly")
    return zone


def require_readable(event: Any) -> None:
    for name, problem in event.errors:
        raise ValueError(f"{name}: {problem}" if name else problem)
    if "DTSTART" not in event:
        raise ValueError("it has no DTSTART")
    for name in ONCE:
        if len(each(event, name)) > 1:
            raise ValueError(f"it has more than one {name}")
    if "DURATION" in event and not isinstance(event["DURATION"].dt, timedelta):
        raise ValueError("its DURATION is not a length such as PT6H")
    for name in TIMES:
        for value in each(event, name):
            for moment in (one.dt for one in getattr(value, "dts", [value])):
                if not (isinstance(moment, date) or (name == "RDATE" and isinstance(moment, tuple))):
                    raise ValueError(f"its {name} has no date")
                if "TZID" in value.params and isinstance(moment, datetime) and moment.tzinfo is None:
                    raise ValueError(f"there is no time zone {value.params['TZID']}")


def require_in_order(event: Any) -> None:
    first = event["DTSTART"].dt
    last = event["DTEND"].dt if "DTEND" in event else first
    if not (isinstance(first, datetime) and isinstance(last, datetime)):
        first, last = recurrence.day_of(first), recurrence.day_of(last)
    elif (first.tzinfo is None) != (last.tzinfo is None):
        raise ValueError("only one of its DTSTART and DTEND has a time zone")
    if last < first or ("DURATION" in event and event["DURATION"].dt < timedelta()):
        raise ValueError("it ends before it starts")


def mend(event: Any, is_all_day: bool) -> None:
    """Two common departures from the standard, which would each lose a day of a freeze."""
    first = event["DTSTART"].dt
    end = event["DTEND"].dt if "DTEND" in event else first + event.decoded("DURATION", timedelta())
    if is_all_day and end == first:
        event.pop("DURATION", None)
        event["DTEND"] = icalendar.vDDDTypes(first + timedelta(days=1))
    for rule in each(event, "RRULE") if isinstance(first, datetime) else ():
        # An UNTIL with no time takes in the whole of its day.
        if "UNTIL" in rule and not isinstance(day := rule["UNTIL"][0], datetime):
            last = datetime.combine(min(day, date(9999, 1, 1)), time(23, 59, 59), first.tzinfo)
            rule["UNTIL"] = [last.astimezone(UTC) if first.tzinfo else last]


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
