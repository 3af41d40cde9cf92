"""Limits on recurrence rules, which are expanded from their first day however long that takes."""

import math
from datetime import date, datetime, time

from dateutil.rrule import rrulestr
from icalendar import vRecur

MOST_A_DAY = 24
DAYS = {"HOURLY": 1 / 24, "DAILY": 1, "WEEKLY": 7, "MONTHLY": 28, "YEARLY": 365}
ENDS = ("UNTIL", "COUNT")


def day_of(moment: date) -> date:
    return moment.date() if isinstance(moment, datetime) else moment


def check(rule: vRecur, first: date) -> None:
    if "FREQ" not in rule:
        raise ValueError("its RRULE has no FREQ")
    if rule.get("INTERVAL", [1])[0] < 1:
        raise ValueError("its RRULE has an INTERVAL below 1")
    if rule["FREQ"][0] not in DAYS or a_day(rule) > MOST_A_DAY:
        raise ValueError("it repeats by the second or minute, and the limit is once an hour")
    if not ever_matches(rule, day_of(first)):
        raise ValueError("no date matches its RRULE")


def a_day(rule: vRecur) -> float:
    """At most how many times it falls on one day."""
    hours = len(rule.get("BYHOUR", [])) or (24 if rule["FREQ"][0] == "HOURLY" else 1)
    return hours * math.prod(len(rule.get(part, [0])) for part in ("BYMINUTE", "BYSECOND"))


def ever_matches(rule: vRecur, first: date) -> bool:
    """dateutil seeks 30 February until the year 9999, so this asks it from a like day shortly before then."""
    endless = vRecur({part: value for part, value in rule.items() if part not in ENDS})
    years = (year for year in range(9960, 0, -1) if year % 4 == first.year % 4 and year % 100)
    like = next(day for year in years if (day := first.replace(year=year)).weekday() == first.weekday())
    text = endless.to_ical().decode()  # type: ignore[no-untyped-call]
    return any(rrulestr(text, dtstart=datetime.combine(like, time())))


def occurrences(rule: vRecur, first: date, last: date) -> float:
    """About how many it has up to `last`."""
    days = (min([last, *map(day_of, rule.get("UNTIL", []))]) - day_of(first)).days
    picked = max(len(rule.get(part, [])) for part in ("BYDAY", "BYMONTHDAY", "BYYEARDAY"))
    apart = max(1, DAYS[rule["FREQ"][0]] if not picked else min(7, DAYS[rule["FREQ"][0]]) / picked)
    return min([max(0, days) * a_day(rule) / apart, *(n for n in rule.get("COUNT", []) if n >= 0)])
