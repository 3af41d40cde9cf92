"""Splits an iCalendar file into its events and zones, each with its line.

Only what bears on times is kept, so that a quirk in an alarm, a guest or a description refuses nothing.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches

from poolkeeper.values import printable

TIMES = ("DTSTART", "DTEND", "RECURRENCE-ID", "EXDATE", "RDATE")
TIMING = (*TIMES, "DURATION", "RRULE")
NEEDED = (*TIMING, "UID", "SEQUENCE", "STATUS", "TZID", "TZNAME", "TZOFFSETFROM", "TZOFFSETTO")
PROSE = ("SUMMARY", "DESCRIPTION", "LOCATION", "COMMENT", "X-")
PROPERTY = re.compile(r'(?P<name>[\w-]+) *(?P<parameters>;(?:"[^"]*"|[^:])*+)?:(?P<value>.*)')
INDENTED = re.compile(rf"\s+((BEGIN|END):V[A-Z]+$|({'|'.join(TIMING)})[:;])")
FOLDED_FROM = 60


@dataclass
class Entry:
    """`kind` is VEVENT, VTIMEZONE or X-WR-TIMEZONE."""

    kind: str
    line: int
    text: list[str] = field(default_factory=list)
    summary: str = ""

    def __str__(self) -> str:
        what = "the event" if self.kind == "VEVENT" else f"the {self.kind}"
        return " ".join(filter(None, [what, self.summary and f'"{self.summary}"', f"at line {self.line}"]))


def unfolded(text: str) -> Iterator[tuple[int, str]]:
    start, parts = 0, list[str]()
    # A byte-order mark is in mid-file if calendars were joined.
    for number, line in enumerate(text.replace("\ufeff", "").split("\n"), 1):
        if not line.strip():
            continue
        if parts and line[0] in " \t":
            if len(parts[-1]) < FOLDED_FROM and INDENTED.match(line):
                raise ValueError(f"line {number} is indented, which joins it to the line before")
            parts.append(line[1:].rstrip())
            continue
        if parts:
            yield start, "".join(parts)
        start, parts = number, [line.strip()]
    yield start, "".join(parts)


def calendars_in(text: str) -> list[list[Entry]]:
    calendars: list[list[Entry]] = []
    inside: list[Entry] = []
    last_name = ""
    for number, line in unfolded(text):
        found = PROPERTY.fullmatch(line)
        name, value = (found["name"].upper(), found["value"].strip()) if found else ("", "")
        if name == "BEGIN":
            inside.append(begin(inside, Entry(value.upper(), number)))
            if len(inside) == 1:
                calendars.append([])
        elif name == "END" and (not inside or value.upper() != inside[-1].kind):
            expected = f", but {inside[-1]} has not ended" if inside else " with no BEGIN"
            raise ValueError(f"line {number} has END:{printable(value)[:40]}{expected}")
        elif name == "X-WR-TIMEZONE" and len(inside) == 1 and value:
            calendars[-1].append(Entry(name, number, [value]))

        kinds = [each.kind for each in inside[1:]]
        if kinds == ["VEVENT"] or kinds[:1] == ["VTIMEZONE"]:
            entry = inside[1]
            if name in ("BEGIN", "END"):
                entry.text.append(f"{name}:{value.upper()}")
            elif name == "SUMMARY":
                entry.summary = printable(value)[:60]
            elif found and name in NEEDED and (value := tidied(name, value)):
                entry.text.append(f"{name}{found['parameters'] or ''}:{value}")
            elif name == "DTEND" or (not found and is_damaged(line, last_name)):
                raise ValueError(f"line {number}, in {entry}, is not NAME:VALUE")
            if name == "END" and len(kinds) == 1:
                calendars[-1].append(entry)
        if name == "END":
            inside.pop()
        last_name = name or last_name
    if inside:
        raise ValueError(f"it is cut short: {inside[-1]} has no END")
    if not calendars:
        raise ValueError("it has no BEGIN:VCALENDAR, so it is not iCalendar")
    return calendars


def begin(inside: list[Entry], entry: Entry) -> Entry:
    if entry.kind != "VEVENT" and get_close_matches(entry.kind, ["VEVENT"], cutoff=0.8):
        raise ValueError(f"line {entry.line} has {printable(entry.kind)} where VEVENT may be meant")
    if not inside and entry.kind != "VCALENDAR":
        raise ValueError(f"line {entry.line} has no BEGIN:VCALENDAR before it")
    if len(inside) > {"VCALENDAR": 0, "VEVENT": 1, "VTIMEZONE": 1}.get(entry.kind, len(inside)):
        raise ValueError(f"{inside[-1]} has no END before line {entry.line}")
    return entry


def is_damaged(line: str, last_name: str) -> bool:
    """Some programs let a description run on over several lines."""
    return line.startswith(NEEDED) or not last_name.startswith(PROSE)


def tidied(name: str, value: str) -> str:
    """Empty if it says nothing."""
    if name == "SEQUENCE":
        return value if value.isdecimal() else ""
    if name == "RRULE":
        parts = value.upper().replace(" ", "").split(";")
        return ";".join(part for part in parts if part and not part.startswith("X-") and part[-1] != "=")
    return value.upper().replace(" ", "").strip(",") if name in TIMING else value
