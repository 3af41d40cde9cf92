"""Small iCalendar files for tests."""

from datetime import UTC, datetime


def calendar(*events, head=""):
    """Each event is its lines, with spaces between them."""
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", *filter(None, head.split("\n"))]
    for number, event in enumerate(events):
        lines += ["BEGIN:VEVENT", *[f"UID:{number}"] * ("UID:" not in event), *event.split(), "END:VEVENT"]
    return "\n".join([*lines, "END:VCALENDAR", ""])


def write_spans(path, *spans):
    """Replace a calendar in one step, as a worker may be reading it."""
    stamps = ([f"{datetime.fromtimestamp(moment, UTC):%Y%m%dT%H%M%SZ}" for moment in span] for span in spans)
    draft = path.with_suffix(".draft")
    draft.write_text(calendar(*(f"DTSTART:{start} DTEND:{end}" for start, end in stamps)))
    draft.replace(path)
