"""Windows and freezes, with real workers."""

import time

import pytest

from poolkeeper.errors import Forbidden
from poolkeeper.requests.rights import Caller
from sandbox import until
from tests.calendars import write_spans

PATIENCE, HOUR = 90, 3600
WINDOW = '[windows.night]\ncalendar = "night.ics"\n'
FREEZE = '[windows.exams]\ncalendar = "exams.ics"\nfreeze = true\n'
TICKS = 2.5  # Long enough for the clock to have done what it should not.


def schedule(site, name, *spans):
    """Spans are in seconds from now."""
    now = time.time()
    write_spans(site.folder / f"{name}.ics", *((now + start, now + end) for start, end in spans))


def runs(site):
    return list(site.ledger.runs())


def says(site, number, text):
    until(
        lambda: runs(site) and text in site.ledger.run(number).status, PATIENCE, f"run {number} to say {text}"
    )


def test_each_opening_fires_once_whichever_workers_come_and_go(new_site):
    """Scenario 30."""
    site = new_site(workers=0)
    schedule(site, "night", (-60, HOUR))
    schedule(site, "missed", (-HOUR, -1))
    site.configure(
        WINDOW + 'run = "reboot wn001 --yes"\n[windows.missed]\ncalendar = "missed.ics"\nrun = "reboot wn002"'
    )
    first = [site.start_worker(wait=False) for _ in range(2)]
    until(lambda: runs(site), PATIENCE, "the window's run")
    run = site.settled(1)
    assert (run.state, run.request.by, run.request.via) == ("succeeded", "window:night", "window")

    for worker in first:
        worker.kill()
    late = site.start_worker()
    until(
        lambda: f":{late.pid}:" in (site.ledger.redis.get("poolkeeper:main:loop") or ""),
        PATIENCE,
        "the lease",
    )
    time.sleep(TICKS)
    assert len(runs(site)) == 1 and site.pool.hosts_that("rebooted") == ["wn001"]

    schedule(site, "night", (1, HOUR))
    until(lambda: len(runs(site)) == 2, PATIENCE, "the next opening's run")
    assert site.settled(2).state == "succeeded" and site.pool.hosts_that("rebooted") == ["wn001"] * 2


def test_hosts_drain_ahead_reopen_at_the_close_and_go_on_at_the_next_opening(site):
    slow = site.pool["wn002"]
    job = slow.add_job(limit=HOUR)
    schedule(site, "night", (HOUR / 2, HOUR))
    site.configure(WINDOW + 'run = "reboot wn[001-002] --max-out 2"')
    until(lambda: site.pool["wn001"].closed and slow.closed, PATIENCE, "the hosts to drain")
    says(site, 1, "draining for window night")
    assert slow.admits(limit=600) and not site.pool.hosts_that("rebooted")

    schedule(site, "night", (-1, HOUR))
    until(
        lambda: site.pool.hosts_that("rebooted") and not site.pool["wn001"].closed, PATIENCE, "the empty host"
    )
    schedule(site, "night", (-60, -1), (24 * HOUR, 25 * HOUR))
    until(lambda: not slow.closed, PATIENCE, "the draining host to reopen")
    slow.end_job(job)
    says(site, 1, "waiting for window night")
    time.sleep(TICKS)
    assert site.pool.hosts_that("rebooted") == ["wn001"]

    schedule(site, "night", (0, HOUR))
    assert site.settled(1).state == "succeeded"
    time.sleep(TICKS)
    assert site.pool.hosts_that("rebooted") == ["wn001", "wn002"] and len(runs(site)) == 1
    assert not site.pool.hosts_that("evicted")


def test_a_host_in_mid_step_finishes_after_the_close_and_no_other_starts(site):
    schedule(site, "night", (-1, HOUR))
    site.configure(WINDOW + 'lead = "0"')
    for name in ("wn001", "wn002"):
        site.pool[name].seconds["install"] = 5
    number = site.submit("roll install wn[001-002] --max-out 1 --window night")
    [first] = until(lambda: site.pool.hosts_that("ran", "install"), PATIENCE, "the first install")
    schedule(site, "night", (HOUR, 2 * HOUR))
    until(lambda: site.pool.hosts_that("opened"), PATIENCE, "the first host to come back")
    says(site, number, "waiting for window night")
    assert site.pool.hosts_that("closed") == site.pool.hosts_that("ran", "install") == [first]


def test_a_freeze_stops_a_window_and_says_so_until_an_admin_overrides_it(site):
    """Scenario 31."""
    schedule(site, "night", (-1, HOUR))
    schedule(site, "exams", (-60, 2 * HOUR))
    site.configure(WINDOW + 'run = "reboot wn001"\n' + FREEZE)
    says(site, 1, "freeze exams")
    says(site, site.submit("reboot wn002"), "freeze exams")
    assert "freeze exams" in site.cli("show", "1").stdout
    listed = site.json("windows")["windows"]
    assert [(each["name"], each["frozen_by"]) for each in listed] == [("exams", []), ("night", ["exams"])]
    assert not site.pool.hosts_that("closed")

    with pytest.raises(Forbidden):
        site.submit("reboot wn003 --override-freeze", Caller("olu", "operator", "api"))
    overridden = site.run("reboot wn003 --override-freeze")
    assert overridden.state == "succeeded" and site.pool.hosts_that("rebooted") == ["wn003"]
    assert any("--override-freeze" in event.text and event.by == "root" for event in site.ledger.events())
    assert site.run("offline wn003 --reason disk").state == "succeeded"


def test_a_declared_freeze_is_listed_and_the_windows_even_without_redis(site):
    schedule(site, "night", (HOUR, 2 * HOUR))
    site.configure(WINDOW)
    assert site.json("windows")["freeze"] is None
    site.cli("freeze", "--reason", "cooling")
    assert site.json("windows")["freeze"]["reason"] == "cooling"
    assert "Pool main is frozen by" in site.cli("windows").stdout
    site.redis.kill()
    site.redis.wait()
    listed = site.cli("windows")
    assert "night" in listed.stdout and "no telling" in listed.stderr


def test_mistakes_are_reported(site):
    schedule(site, "night", (-1, HOUR))
    site.configure(WINDOW + 'run = "rebot wn001"')
    assert "Did you mean reboot" in site.cli("windows").stderr
    assert "Did you mean night" in site.cli("reboot", "wn001", "--window", "nigth", "--yes", status=2).stderr
    assert "must be later" in site.cli("windows", "--from", "2h", "--to", "1h", status=2).stderr
    events = until(
        lambda: [e for e in site.ledger.events() if e.kind == "window-failed"], PATIENCE, "a complaint"
    )
    assert len(events) == 1 and "Did you mean reboot" in events[0].text and not runs(site)


def test_a_run_that_stopped_keeps_its_window_from_starting_another(site):
    site.pool["wn001"].failing.add("install")
    site.pool["wn002"].add_job()
    schedule(site, "night", (-60, HOUR))
    site.configure(WINDOW + 'run = "roll install wn[001-002] --max-out 1"')
    says(site, 1, "Stopped")
    schedule(site, "night", (0, HOUR))
    until(lambda: any("run 1 has stopped" in e.text for e in site.ledger.events()), PATIENCE, "a complaint")
    assert len(runs(site)) == 1


def test_hosts_close_ahead_of_a_window_only_for_as_long_as_their_jobs_are_waited_for(new_site):
    site = new_site(workers=0)
    site.pool["wn001"].add_job(limit=HOUR)
    lines = "reboot wn001", "reboot wn001 --evict-after 10m", "reboot wn001 --evict-after 0"
    assert [site.handler.preview(site.request(line)).lead for line in lines] == [HOUR, 600, 0]
