"""What the clock permits a run."""

import pytest

from poolkeeper.engine.model.plan import Plan
from poolkeeper.engine.model.run import Request, Run
from poolkeeper.engine.schedule.timing import permit
from poolkeeper.sections import Config, Window
from poolkeeper.values import Duration
from tests.calendars import write_spans

HOUR, MIDNIGHT = 3600, 20_000 * 86400


@pytest.fixture
def ask(tmp_path):
    """The window is open from 10:00 to 12:00. Times are hours after a midnight."""

    def ask(hour, freeze=None, scope="rolling", workflow="reboot", lead=None, pool=None, **request):
        known = {"day": Window(cron="0 10 * * *", timezone="UTC", duration=Duration(2 * HOUR), lead=lead)}
        if freeze is not None:
            path = tmp_path / f"{freeze}.ics"
            if freeze:
                write_spans(path, [MIDNIGHT + each * HOUR for each in freeze])
            known["exams"] = Window(calendar=path, freeze=True, pool=pool)
        run = Run(1, "main", Request(workflow, {}, "ada", **request), "", scope, "queued", 0)
        config = Config(windows=known, pools=dict.fromkeys(["main", "other"]))
        plan = Plan(0, lead=HOUR, turns_pool="on" if workflow == "start" else "")
        return permit(config, run, plan, MIDNIGHT + hour * HOUR)

    return ask


def may(permit):
    return "act" if permit.act and permit.drain else "drain" if permit.drain else "wait"


def test_hosts_drain_ahead_of_the_window_and_are_acted_on_within_it(ask):
    assert [may(ask(hour, window="day")) for hour in (8.9, 9, 10, 11.9, 12)] == [
        "wait",
        "drain",
        "act",
        "act",
        "wait",
    ]
    assert ask(9, window="day").opens == MIDNIGHT + 10 * HOUR
    assert ask(12, window="day").opens == MIDNIGHT + 34 * HOUR


def test_a_windows_own_lead_overrides_the_plans(ask):
    assert may(ask(7, window="day", lead=Duration(3 * HOUR))) == "drain"
    assert may(ask(9.5, window="day", lead=Duration(0))) == "wait"


def test_neither_a_hold_nor_a_set_time_comes_early(ask):
    assert may(ask(9.5, window="day", scope="none")) == "wait"
    assert may(ask(10.5, window="day", at=MIDNIGHT + 11 * HOUR)) == "wait"


def test_nothing_drains_for_an_opening_that_a_freeze_covers(ask):
    """Scenario 31."""
    for hour in (9.5, 11):
        permit = ask(hour, freeze=(10, 13), window="day")
        assert may(permit) == "wait" and "freeze exams" in permit.why
    assert [may(ask(hour, freeze=(10, 11), window="day")) for hour in (9.5, 10.5, 11)] == [
        "wait",
        "wait",
        "act",
    ]


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        ({}, "wait"),
        ({"scope": "pool", "workflow": "upgrade"}, "wait"),
        ({"scope": "none", "at": MIDNIGHT}, "wait"),
        ({"scope": "none", "window": "day"}, "wait"),
        ({"scope": "pool", "workflow": "start", "at": MIDNIGHT}, "wait"),
        ({"scope": "none"}, "act"),
        ({"scope": "pool", "workflow": "start"}, "act"),
        ({"override_freeze": True, "window": "day"}, "act"),
        ({"pool": "other"}, "act"),
    ],
)
def test_whom_a_freeze_stops(ask, run, expected):
    assert may(ask(11, freeze=(0, 24), **run)) == expected


def test_a_freeze_that_cannot_be_read_is_in_force(ask):
    assert may(permit := ask(11, freeze=())) == "wait" and "Cannot read" in permit.why
    assert may(ask(11, freeze=(), override_freeze=True)) == "act"


def test_a_window_that_left_the_config_never_opens(ask):
    assert may(permit := ask(11, window="night")) == "wait" and "no longer in the config" in permit.why
