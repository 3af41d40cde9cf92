"""When windows are open: cron lines, calendars, and what is refused."""

from datetime import UTC, date, datetime, time, timedelta
from time import tzset
from zoneinfo import ZoneInfo

import icalendar
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolkeeper import windows
from poolkeeper.config import load
from poolkeeper.errors import Refused
from poolkeeper.sections import Config, Window
from poolkeeper.values import Duration
from tests.calendars import calendar

HOUR, DAY = 3600, 86400
ZONES = [
    "Europe/Amsterdam",
    "America/New_York",
    "Australia/Lord_Howe",
    "America/Santiago",
    "Asia/Kolkata",
    "UTC",
]
WEEKLY = "DTSTART;TZID=Europe/Berlin:20270320T220000 DTEND;TZID=Europe/Berlin:20270321T010000"
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def at(text):
    return datetime.fromisoformat(text).timestamp()


def cron(line, hours=1.0, zone="Europe/Amsterdam"):
    return Window(cron=line, timezone=zone, duration=Duration(hours * HOUR))


def listed(window, start="2027-01-01T00:00Z", end="2028-01-01T00:00Z"):
    found = windows.openings(Config(windows={"w": window}), at(start), at(end))
    return [(f"{datetime.fromtimestamp(o.start, UTC):%m-%d %H:%M}", (o.end - o.start) / HOUR) for o in found]


def is_open(window, moment):
    opening = windows.open_or_next("w", window, moment)
    return bool(opening and opening.start <= moment)


@pytest.fixture
def saved(tmp_path):
    def save(text, **settings):
        (tmp_path / "w.ics").write_bytes(text.encode())
        return Window(calendar=tmp_path / "w.ics", **settings)

    return save


def test_a_window_over_midnight_belongs_to_the_day_it_starts():
    """Scenario 28."""
    window = cron("0 22 * * sat", 6)
    assert is_open(window, at("2027-01-10T02:00+01:00"))
    assert not is_open(window, at("2027-01-09T02:00+01:00"))
    assert is_open(window, at("2027-01-09T22:00+01:00")) and not is_open(window, at("2027-01-10T04:00+01:00"))


def test_half_past_two_comes_once_when_the_clocks_change():
    """Scenario 29."""
    window = cron("30 2 * * *", 0.25)
    assert listed(window, "2027-03-27T12:00Z", "2027-03-28T12:00Z") == [("03-28 01:00", 0.25)]
    assert listed(window, "2027-10-30T12:00Z", "2027-10-31T12:00Z") == [("10-31 00:30", 0.25)]
    assert is_open(window, at("2027-03-28T03:10+02:00")) and not is_open(window, at("2027-10-31T02:35+01:00"))


@seeded
@given(st.sampled_from(ZONES), st.integers(0, 3), st.integers(0, 59))
def test_a_daily_window_opens_once_on_every_day_of_the_year(zone, hour, minute):
    days = [date(2027, 1, 1) + timedelta(days) for days in range(366)]
    start, end = (datetime.combine(day, time(), ZoneInfo(zone)).timestamp() for day in (days[0], days[-1]))
    found = windows.openings(Config(windows={"w": cron(f"{minute} {hour} * * *", 0.5, zone)}), start, end)
    assert [datetime.fromtimestamp(each.start, ZoneInfo(zone)).date() for each in found] == days[:-1]


@seeded
@given(
    st.sampled_from(["30 2 * * *", "*/20 * * * *", "0,30 1-3 * * sun", "0 0 L * *"]),
    st.sampled_from(ZONES),
    st.sampled_from([0.1, 1, 30]),
    st.sampled_from(["2027-03-28T01:00Z", "2027-10-31T01:00Z", "2027-11-07T06:00Z"]),
    st.integers(-3 * HOUR, 3 * HOUR),
)
def test_what_is_open_at_a_moment_agrees_with_the_listing(line, zone, hours, change, offset):
    window, now = cron(line, hours, zone), at(change) + offset
    every = windows.openings(Config(windows={"w": window}), at(change) - 3 * DAY, at(change) + 35 * DAY)
    current = [each for each in every if each.start <= now < each.end]
    expected = current[-1] if current else next(each for each in every if each.start > now)
    assert windows.open_or_next("w", window, now) == expected


@seeded
@given(
    spans=st.sets(st.tuples(st.integers(0, 2000), st.integers(1, 400)), max_size=6), now=st.integers(0, 2400)
)
def test_a_calendar_is_open_exactly_during_its_events(tmp_path_factory, spans, now):
    def stamp(hours):
        return f"{datetime(2027, 1, 1) + timedelta(hours=hours):%Y%m%dT%H%M%SZ}"

    path = tmp_path_factory.mktemp("calendar") / "w.ics"
    path.write_text(
        calendar(*(f"DTSTART:{stamp(start)} DTEND:{stamp(start + hours)}" for start, hours in spans))
    )
    window = Window(calendar=path)
    assert [hours for _, hours in listed(window)] == [hours for _, hours in sorted(spans)]
    expected = any(start <= now < start + hours for start, hours in spans)
    assert is_open(window, at("2027-01-01T00:00Z") + now * HOUR) == expected


@pytest.mark.parametrize(
    "resave",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", " \n\n"),
        lambda text: text.replace("Berlin:", "Berlin:\n "),
        lambda text: text.replace("Europe/Berlin", "W. Europe Standard Time"),
        lambda text: text + calendar(),
    ],
    ids=["clean", "windows", "spaces", "folded", "exchange", "joined"],
)
def test_deleted_moved_and_cancelled_occurrences(saved, resave):
    text = calendar(
        f"UID:a {WEEKLY} RRULE:FREQ=WEEKLY;COUNT=5 EXDATE:20270327T210000Z",
        "UID:a RECURRENCE-ID:20270410T200000Z DTSTART:20270411T080000Z DURATION:PT1H",
        "UID:a RECURRENCE-ID:20270417T200000Z DTSTART:20270417T200000Z DURATION:PT3H STATUS:CANCELLED",
    )
    assert listed(saved(resave(text))) == [("03-20 21:00", 3), ("04-03 20:00", 3), ("04-11 08:00", 1)]


@pytest.mark.parametrize(
    ("head", "zone", "expected"),
    [
        ("X-WR-TIMEZONE:America/New_York", None, ("03-28 04:00", 24)),
        ("", "Europe/Berlin", ("03-27 23:00", 23)),
    ],
)
def test_an_all_day_event_runs_from_midnight_to_midnight(saved, head, zone, expected):
    assert listed(saved(calendar("DTSTART;VALUE=DATE:20270328", head=head), timezone=zone)) == [expected]


@pytest.mark.parametrize(
    "event",
    [
        "DTSTART;VALUE=DATE:20270320 DTEND;VALUE=DATE:20270320",
        "DTSTART:20270320 DURATION:P0D",
        "DTSTART;TZID=Europe/Berlin:20270320 DTEND;TZID=Europe/Berlin:20270320",
    ],
)
def test_an_all_day_freeze_with_no_length_lasts_its_day(saved, event):
    assert listed(saved(calendar(event), timezone="Europe/Berlin", freeze=True)) == [("03-19 23:00", 24)]


@pytest.mark.parametrize(
    "text",
    [
        calendar(f"{WEEKLY} DESCRIPTION:runs on over lines"),
        calendar(f"{WEEKLY} BEGIN:VALARM TRIGGER:soon END:VALARM X-A;B:c SEQUENCE:"),
        calendar(f"{WEEKLY} {WEEKLY} RRULE: EXDATE:"),
        calendar(f"{WEEKLY} RRULE:FREQ=DAILY;COUNT=2;X-A=1 EXDATE:20270321T210000Z,"),
        calendar(f"{WEEKLY} RRULE:FREQ=DAILY;UNTIL=20270321 EXDATE:20270320T210000Z")
        .replace("0320", "0319")
        .replace("0321", "0320"),
        calendar(WEEKLY, head="X-WR-TIMEZONE:W. Europe Standard Time\nLAST-MODIFIED:never"),
        f"Exams\n{calendar(WEEKLY, head='X-WR-TIMEZONE:UTC')}-- \nSent by a phone",
    ],
    ids=["description", "alarm", "repeats", "rule", "until", "head", "mail"],
)
def test_a_harmless_quirk_is_read(saved, text):
    assert listed(saved(text)) == [("03-20 21:00", 3)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (calendar(f"{WEEKLY} SUMMARY:Exams DTSTART:20270101"), '"Exams" at line 3: .*more than one DTSTART'),
        (calendar(WEEKLY, WEEKLY).replace("END:VEVENT\n", "", 1), "event at line 3 has no END"),
        (calendar(WEEKLY).replace("DTEND", " DTEND"), "line 6 is indented"),
        (calendar("SUMMARY:Exams DTSTART:20270101 DTEND20270201"), 'line 7, in the event "Exams"'),
        (calendar(WEEKLY).replace("VEVENT", "VEVNT"), "line 3 has VEVNT"),
        (calendar(WEEKLY, head="X-WR-TIMEZONE:Nowhere"), "line 3: there is no time zone Nowhere"),
    ],
    ids=["two starts", "no end", "indented", "no colon", "misspelt", "zone"],
)
def test_a_broken_calendar_is_refused_by_its_line(saved, text, cause):
    with pytest.raises(Refused, match=cause):
        listed(saved(text))


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (f"{WEEKLY} RRULE:FREQ=SECONDLY", "the limit is once an hour"),
        (f"{WEEKLY} RRULE:FREQ=HOURLY;BYMINUTE=0,1,2;BYSECOND=0,1", "the limit is once an hour"),
        (f"{WEEKLY} RRULE:FREQ=DAILY;INTERVAL=0", "INTERVAL"),
        (f"{WEEKLY} RRULE:FREQ=DAILY;BYMONTH=2;BYMONTHDAY=30", "no date matches"),
        (f"{WEEKLY} RRULE:FREQ=DAILY;INTERVAL=7;BYDAY=MO", "no date matches"),
        (f"{WEEKLY} RRULE:FREQ=FORTNIGHTLY", "FORTNIGHTLY"),
        (f"{WEEKLY} EXDATE:tomorrow", "EXDATE"),
        (WEEKLY.replace("Berlin", "Berlim"), "no time zone Europe/Berlim"),
        (WEEKLY.replace("0321", "0319"), "ends before it starts"),
        (WEEKLY.replace("0320", "0230"), "DTSTART"),
        ("LOCATION:hall", "no DTSTART"),
        ("DTSTART:220000", "DTSTART has no date"),
        ("DTSTART:20270320T220000Z DTEND:20270320T230000", "only one of"),
        ("DTSTART:20270320T220000Z DTEND;VALUE=DATE:20270301", "ends before it starts"),
        ("DTSTART:20270320T220000Z DURATION:-PT1H", "ends before it starts"),
        ("UID:0 DTSTART:20270101T000000Z", "same UID"),
    ],
)
def test_a_bad_event_is_refused_by_its_line(saved, event, cause):
    with pytest.raises(Refused, match=f"w.ics, the event at line 8: .*{cause}"):
        listed(saved(calendar(WEEKLY, event)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not iCalendar"),
        ("<html>Sign in</html>", "not iCalendar"),
        (calendar(WEEKLY, WEEKLY)[:-40], "cut short"),
        (calendar(WEEKLY) + " " * 1_000_000, "over 1,000,000 bytes"),
        (calendar("DTSTART:16010101T000000Z DURATION:PT5M RRULE:FREQ=HOURLY"), "over 200,000 times"),
    ],
    ids=["empty", "html", "truncated", "large", "endless"],
)
def test_a_bad_file_is_refused(saved, text, cause):
    with pytest.raises(Refused, match=cause):
        listed(saved(text))


def test_a_coming_event_with_no_zone_is_refused_when_the_clocks_change(saved, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        tzset()
        past, coming = (f"DTSTART:{day}T023000 DURATION:PT1H" for day in ("20201025", "20991025"))
        with pytest.raises(Refused, match="line 8: the clocks change at 2099-10-25 02:30"):
            listed(saved(calendar(past, coming)))
    tzset()


def test_too_long_a_listing_is_refused():
    with pytest.raises(Refused, match="over 10,000 openings"):
        listed(cron("* * * * *"))


def test_the_feed_has_the_openings_and_nothing_of_their_runs(saved):
    night = Window(cron="0 22 * * sat", timezone="UTC", duration=Duration(HOUR), run="reboot secret-host")
    feed = windows.feed(Config(windows={"night": night}), at("2027-01-09T22:30Z"))
    events = icalendar.Calendar.from_ical(feed).walk("VEVENT")
    assert b"secret-host" not in feed and len({event["UID"] for event in events}) == len(events)
    assert listed(saved(feed.decode()), "2027-01-09T00:00Z") == listed(night, "2027-01-09T00:00Z")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("nigth", "Did you mean night"), ("exams", "is a freeze"), ("past", "does not open again")],
)
def test_a_request_cannot_wait_in_vain(saved, name, cause):
    past = saved(calendar("DTSTART:20200101T000000Z DURATION:PT1H"))
    exams = Window(calendar=past.calendar, freeze=True)
    with pytest.raises(Refused, match=cause):
        windows.require(Config(windows={"night": cron("0 22 * * *"), "exams": exams, "past": past}), name)


CRON = '[windows.w]\ncron = "0 22 * * sat"\ntimezone = "Europe/Amsterdam"\nduration = "6h"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CRON.replace("duration", "duraton"), "line 4: .*Did you mean duration"),
        (CRON.replace("Amsterdam", "Amsterdm"), "Did you mean Europe/Amsterdam"),
        (CRON.replace("0 22", "0 25"), "bad hour"),
        (CRON.replace("0 22", "* * *"), "five fields"),
        (CRON.replace("6h", "0"), "needs a timezone and a duration"),
        (CRON.replace("0 22", "* *").replace("6h", "9d"), "within its own duration"),
        (CRON + 'calendar = "w.ics"', "either cron or calendar"),
        (CRON + 'freeze = true\nrun = "upgrade"', "a freeze takes neither"),
        (CRON + 'pool = "mian"', "windows.w: there is no pool mian. Did you mean main"),
        (CRON + 'run = "upgrade"\n[pools.a]\n[pools.b]', "say which pool"),
        ('[chat.slack]\nbot_token_file = "t"', "signing_secret_file for HTTP"),
        ('[chat.slack]\nbot_tokn_file = "t"', "Did you mean bot_token_file"),
        ('[chat.mattermost]\ntoken_file = "t"\nurl = "https://chat.test"', "go together"),
        ('[notify]\nlong_wait = "0"', "a second or more"),
    ],
)
def test_a_bad_section_is_refused(tmp_path, text, cause):
    (path := tmp_path / "poolkeeper.toml").touch(mode=0o600)
    path.write_text(text)
    with pytest.raises(Refused, match=cause):
        load(path)
