"""Planned downtime as an iCalendar feed, for the pool's users."""

from datetime import UTC, datetime

from poolkeeper.sections import Config
from poolkeeper.windows.schedule import YEAR, coming

LOOKS_BACK = 7 * 86400
MOST_OF_EACH = 400


def feed(config: Config, now: float) -> bytes:
    """Names and times only: what a window runs, and on which hosts, is not for everyone."""
    from icalendar import Calendar, Event

    calendar = Calendar()
    calendar.add("prodid", "-//poolkeeper//maintenance windows//EN")
    calendar.add("version", "2.0")
    calendar.add("x-wr-calname", "Pool maintenance")
    recent, ahead = (
        coming(config, *span, MOST_OF_EACH) for span in ((now - LOOKS_BACK, now), (now, now + YEAR))
    )
    for opening in dict.fromkeys(recent + ahead):
        event = Event()
        event.add("uid", f"{opening.name}-{opening.start:.0f}-{opening.end:.0f}@poolkeeper")
        event.add("summary", f"{'No maintenance' if opening.freeze else 'Maintenance'}: {opening.name}")
        for name, moment in {"dtstamp": now, "dtstart": opening.start, "dtend": opening.end}.items():
            event.add(name, datetime.fromtimestamp(int(moment), UTC))
        event.add("transp", "TRANSPARENT")
        calendar.add_component(event)
    return bytes(calendar.to_ical())
