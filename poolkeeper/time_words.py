"""Times in words, such as "friday 17:00".

dateparser finds a time in almost any text: 01/02, "friday 17" and "tomorrow 25:00" all give one. So it is
shown only the forms that have one meaning.
"""

import calendar
import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Literal

lazy import dateparser

WEEK = timedelta(days=7)
WEEKDAY = "|".join([*calendar.day_name, *calendar.day_abbr]).lower()
MONTH = "|".join([*calendar.month_name[1:], *calendar.month_abbr[1:]]).lower()
NUMBER = r"\d\d?(st|nd|rd|th)?"
DATE = rf"({NUMBER} ({MONTH})|({MONTH}) {NUMBER})( 2\d\d\d)?"
DAY = rf"today|tomorrow|yesterday|{WEEKDAY}|{DATE}"
# Midnight and 12am are left out, since people disagree on which day they belong to.
CLOCK = r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d)?|(?!12(:\d\d)? ?am)(0?[1-9]|1[0-2])(:[0-5]\d)? ?[ap]m|noon"
ZONE = r"[a-z]{3,4}|[+-][01]\d:?[0-5]\d"
FORMS = (
    rf"(?P<day>{DAY})( (at )?(?P<clock>{CLOCK})( ?(?P<zone>{ZONE}))?)?",
    rf"(?P<clock>{CLOCK})( (on )?(?P<day>{DAY}))?( ?(?P<zone>{ZONE}))?",
)
AMOUNT = r"\d{1,3} (second|minute|hour|day|week)s?"
SPAN = rf"now|(in )?{AMOUNT}( {AMOUNT})?|{AMOUNT}( {AMOUNT})? ago"

Direction = Literal["past", "future", "current_period"]


def read(text: str, back: bool) -> datetime | None:
    """It has no zone if it is by this machine's clocks. With `back`, "friday" is the last one."""
    words = " ".join(text.lower().replace(",", " ").split())
    direction: Direction = "past" if back else "future"
    if re.fullmatch(SPAN, words):
        return parse(words, UTC, direction)  # In UTC a day is 24 hours, as 1d is.
    if not (found := re.fullmatch(FORMS[0], words) or re.fullmatch(FORMS[1], words)):
        return None
    if not (found["clock"] or back):
        raise ValueError(f"{text!r} needs a time of day, such as 17:00")
    day, zone = found["day"] or "", zone_named(found["zone"], text)
    if re.fullmatch(DATE, day):
        direction = "current_period"  # A date that has just passed is a slip, and not next year's.
    moment = parse(f"{day} {found['clock'] or '00:00'}", zone, direction)
    if moment and re.fullmatch(WEEKDAY, day) and abs(moment - datetime.now(zone)) > WEEK:
        moment += WEEK if back else -WEEK  # dateparser never takes a weekday for today.
    return moment


def zone_named(name: str | None, text: str) -> tzinfo | None:
    """Other abbreviations name several zones, as IST and CST do, or are used all year by mistake."""
    if name is None:
        return None
    if name[0] in "+-":
        return datetime.strptime(name, "%z").tzinfo
    if name == "utc":
        return UTC
    raise ValueError(f"{text!r} must give its zone as UTC or an offset such as +01:00, or not at all")


def parse(words: str, zone: tzinfo | None, direction: Direction) -> datetime | None:
    # It is given only what the clocks of `zone` show, and so has no zone to convert.
    now = datetime.now(zone).replace(tzinfo=None)
    moment: datetime | None = dateparser.parse(
        words,
        languages=["en"],
        settings={"RELATIVE_BASE": now, "PREFER_DATES_FROM": direction, "TIMEZONE": "UTC"},
    )
    return moment and moment.replace(tzinfo=zone)
