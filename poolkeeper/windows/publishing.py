"""Planned downtime as an iCalendar feed, for the pool's users."""

from collections.abc import Mapping
from datetime import UTC, datetime

lazy from icalendar import Calendar, Event

from poolkeeper.sections import Config
from poolkeeper.windows.schedule import YEAR, Opening, coming

LOOKS_BACK = 7 * 86400
MOST_OF_EACH = 400


def feed(config: Config, now: float, outages: Mapping[str, Opening] = {}) -> bytes:
    """Names and times only: what a window runs, and on which hosts, is not for everyone.

    `outages` are by their ids, which stay the same when their times are amended.
    """
    calendar = Calendar()
    calendar.add("prodid", "-//poolkeeper//maintenance windows//EN")
    calendar.add("version", "2.0")
    calendar.add("x-wr-calname", "Pool maintenance")
    recent, ahead = (
        coming(config, *span, MOST_OF_EACH) for span in ((now - LOOKS_BACK, now), (now, now + YEAR))
    )
    openings = {f"{each.name}-{each.start:.0f}-{each.end:.0f}": each for each in recent + ahead}
    for uid, opening in {**openings, **outages}.items():
        event = Event()
        event.add("uid", f"{uid}@poolkeeper")
        event.add("summary", f"{'No maintenance' if opening.freeze else 'Maintenance'}: {opening.name}")
        for name, moment in {"dtstamp": now, "dtstart": opening.start, "dtend": opening.end}.items():
            event.add(name, datetime.fromtimestamp(int(moment), UTC))
        event.add("transp", "TRANSPARENT")
        calendar.add_component(event)
    return bytes(calendar.to_ical())
