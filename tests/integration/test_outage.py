"""Planned outages, on the simulated pool."""

import threading
import time
from contextlib import suppress

import pytest
from icalendar import Calendar

from poolkeeper.errors import Refused
from poolkeeper.requests import tokens
from sandbox import until
from sandbox.serving import Served
from sandbox.simulated.site import ADMIN
from tests.standins import PATIENCE

CONFIG = """
commands.power_off = "poweroff"
power = {on = 'touch "$POOLKEEPER_SHORT_NAME.on"', apart = "0.3s"}
people.vic = {}
"""


@pytest.fixture
def site(new_site):
    """Its hosts boot when the power command leaves a file, unless they are among `site.dead`."""
    site, over = new_site(config=CONFIG), threading.Event()
    site.dead = set()

    def switch_on():
        while not over.wait(0.05):
            for file in site.folder.glob("*.on"):
                with site.pool.lock, suppress(FileNotFoundError):
                    file.unlink()
                    if file.stem not in site.dead and not site.pool[file.stem].up:
                        site.pool[file.stem].boot()

    threading.Thread(target=switch_on, daemon=True).start()
    yield site
    over.set()


def announce(site, hosts="", start="8s", end="1h", options=""):
    return site.submit(f"outage {hosts} --from {start} --until {end} --margin 3s --reason cut {options}")


def end_now(site, run):
    times = site.ledger.plan(run).outage
    time.sleep(max(0, times.start - time.time()))
    site.cli("amend", str(run), "--until", "1s")


def await_off(site, *names):
    until(lambda: not any(site.pool[name].up for name in names), PATIENCE, f"{names} to be off")


def told(site):
    return {
        (e.hosts[0].partition(".")[0], e.text) for e in site.ledger.events() if e.kind == "needs-a-person"
    }


def test_the_pool_goes_off_and_comes_back_in_order_though_the_admin_host_restarts(site):
    pool = site.pool
    pool["wn001"].add_job(self_checkpoints=True)
    pool["wn003"].breaks_jobs = "no scratch"
    site.dead.add("wn002")
    run = announce(site)
    await_off(site, "cm")
    assert pool.hosts_that("down")[3:] == ["ap", "cm"] and len(pool.hosts_that("vacating")) == 1

    site.workers[0].kill()
    site.start_worker()
    before = len(pool.log)
    end_now(site, run)
    until(
        lambda: pool["wn001"].as_found and site.lane(run, "wn003").state == "failed", PATIENCE, "the return"
    )
    ups = [each for each in pool.log[before:] if each.what == "up"]
    assert [each.host for each in ups[:2]] == ["cm.sim.test", "ap.sim.test"]
    assert pool["wn003"].closed and "wn003" not in pool.hosts_that("opened")

    site.await_waiting(run, "wn002", "overdue")
    assert [host for host, text in told(site) if "not come back" in text] == ["wn002"]
    assert site.cli("notice").stdout == ""
    site.dead.clear()
    assert "Not done on wn003." in site.settled(run).status and pool["wn002"].as_found


def test_an_announced_outage_lets_jobs_and_other_runs_go_on_and_can_be_moved_and_cancelled(site):
    run, host = announce(site, start="2h", end="3h"), site.pool["wn001"]
    until(lambda: host.closed, PATIENCE, "the notice")
    assert host.admits(3600) and not host.admits(7300)
    site.cli("freeze", "--reason", "incident")
    site.cli("amend", str(run), "--from", "5h", "--until", "6h")
    until(lambda: host.admits(4 * 3600), PATIENCE, "the new time")
    site.cli("thaw")
    assert site.run("reboot wn[001-002] --max-out 1").state == "succeeded" and not host.admits(6 * 3600)

    with Served(site.spawn("serve", "--port", "0")) as server:
        feed = server.client(tokens.issue(site.ledger, "vic", "test")).get("/windows.ics").content
    (event,) = Calendar.from_ical(feed).events
    assert event.start.timestamp() == pytest.approx(time.time() + 5 * 3600, abs=90)

    site.command("cancel", run)
    assert site.settled(run).state == "cancelled" and all(each.as_found for each in site.pool.hosts.values())


def test_a_person_must_choose_for_jobs_that_would_overrun_and_none_is_evicted_unasked(site):
    job = site.pool["wn001"].add_job(owner="zoe", limit=7200)
    arguments = "outage", "wn[001-002]", "--from", "1h", "--until", "2h", "--reason", "cut"
    assert "Would overrun, of zoe" in site.cli(*arguments, "--dry-run").stdout
    assert "--jobs evict" in site.cli(*arguments, "--yes", status=2).stderr
    with pytest.raises(Refused, match="later than"):
        announce(site, start="2h", end="1h")

    run = announce(site, "wn[001-002]", options="--jobs checkpoint")
    await_off(site, "wn002")
    until(lambda: any(host == "wn001" and "zoe" in text for host, text in told(site)), PATIENCE, "a warning")
    assert job.id in site.pool["wn001"].jobs
    assert site.ledger.desired()["wn001.sim.test"].pilot_notice().cut_off == int(
        site.ledger.plan(run).outage.close_at
    )
    end_now(site, run)
    assert site.settled(run).state == "succeeded" and job.id in site.pool["wn001"].jobs

    announce(site, "wn001", options="--jobs evict")
    await_off(site, "wn001")
    assert site.pool.hosts_that("vacating") == ["wn001"]


def test_an_access_point_stays_on_for_a_job_that_is_left_running(site):
    job = site.pool["wn001"].add_job(owner="zoe")
    run = announce(site, options="--jobs checkpoint")
    await_off(site, "cm")
    site.await_waiting(run, "ap", "zoe")
    assert "SCHEDD" in site.pool["ap"].running
    site.pool["wn001"].end_job(job)
    await_off(site, "wn001", "ap")
    site.command("cancel", run)
    site.settled(run)
    assert not site.pool.hosts_that("evicted") and len(site.pool.hosts_that("tested")) == 3


def test_a_host_that_stays_on_or_boots_too_soon_is_named_and_stays_closed(site):
    site.pool["wn001"].failing.add("poweroff")
    run = announce(site, "wn[001-002]")
    site.await_waiting(run, "wn002", "the end of the outage")
    site.pool["wn002"].boot()
    until(lambda: {host for host, _ in told(site)} == {"wn001", "wn002"}, PATIENCE, "both to be named")
    assert site.pool.hosts_that("ran").count("wn001") == 3 and not site.pool["wn002"].admits(1)
    site.command("cancel", run)
    assert site.settled(run).state == "cancelled" and all(each.as_found for each in site.pool.execute)


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_a_host_in_two_outages_stays_off_until_both_are_over(site, first_to_end):
    runs = [announce(site, "wn[001-002]"), announce(site, "wn[002-003]", start="12s")]
    for run in runs:
        site.await_waiting(run, "wn002", "the end of the outage")
    reboot = site.submit("reboot wn002 --max-out 100%")
    if first_to_end:
        site.command("cancel", runs[1])
    else:
        end_now(site, runs[0])
    site.settled(runs[first_to_end])
    assert [host.up for host in site.pool.execute] == [not first_to_end, False, bool(first_to_end)]

    end_now(site, runs[1 - first_to_end])
    assert site.settled(runs[1 - first_to_end]).state == site.settled(reboot).state == "succeeded"
    assert all(host.as_found for host in site.pool.execute)


def test_hosts_that_return_before_their_access_point_wait_for_it_and_are_proved(site):
    site.dead.add("ap")
    run = announce(site, options="--prove first")
    await_off(site, "cm")
    end_now(site, run)
    site.await_waiting(run, "wn003", "^ap to be back$")
    assert site.pool["wn003"].up and site.pool["wn003"].closed
    site.dead.clear()
    assert site.settled(run).status == "Done on 5 hosts." and site.pool.hosts_that("tested")


def test_a_host_that_was_skipped_while_off_takes_part_in_the_next_outage(site):
    first = announce(site, "wn001")
    site.await_waiting(first, "wn001", "the end of the outage")
    site.command("skip", first, "wn001")
    site.settled(first)
    site.pool["wn001"].boot()
    site.run("online wn001 --force")
    second = announce(site, "wn001", start="5s")
    await_off(site, "wn001")
    end_now(site, second)
    assert site.settled(second).state == "succeeded" and site.pool["wn001"].as_found


def test_the_workers_own_host_is_left_on(new_site):
    site = new_site(workers=0, config=CONFIG)
    site.start_worker(machine="wn001.sim.test")
    run = announce(site, "wn[001-002]")
    for host in ("wn001", "wn002"):
        site.await_waiting(run, host, "the end of the outage")
    assert site.pool.hosts_that("down") == ["wn002"] and not site.pool["wn001"].running


def test_a_restored_notice_goes_on_letting_short_jobs_start(site):
    run, host = announce(site, start="2h", end="3h"), site.pool["wn001"]
    for name in site.pool.hosts:
        site.await_waiting(run, name, "the outage, at")
    path = site.back_up()
    site.lose_ledger()

    for each in site.pool.hosts.values():
        each.cut = True
    assert "No master" in site.cli("restore", path, status=2).stderr
    for each in site.pool.hosts.values():
        each.cut = False
    _, said = site.restore(path).splitlines()
    assert f"poolkeeper resume {run}" in said
    site.command("resume", run)
    site.cli("amend", str(run), "--from", "5h", "--until", "6h")

    until(lambda: host.admits(4 * 3600), PATIENCE, "the new time")
    assert all([hold.run for hold in each.holds] == [run] for each in site.ledger.desired().values())


@pytest.mark.parametrize(("since", "verb"), [("begun", "resume"), ("begun", "cancel"), ("ended", None)])
def test_a_restored_outage_brings_back_the_hosts_that_went_off_after_the_backup(site, since, verb):
    run = announce(site, "wn[001-002]", start="1h", end="2h")
    for name in ("wn001", "wn002"):
        site.await_waiting(run, name, "the outage, at")
    site.command("pause", run)
    site.handler.amend(run, {"from": "8s"}, ADMIN)
    path = site.back_up()
    site.command("resume", run)
    await_off(site, "wn001", "wn002")
    if since == "ended":
        end_now(site, run)
        site.settled(run)
    site.lose_ledger()

    site.restore(path)
    if verb:  # With nothing left to do, it ends by itself.
        site.command(verb, run)
    if verb == "resume":
        end_now(site, run)

    assert site.settled(run).state == ("cancelled" if verb == "cancel" else "succeeded")
    assert all(host.as_found for host in site.pool.execute) and len(site.pool.hosts_that("down")) == 2
