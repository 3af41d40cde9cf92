"""When the site's hooks run in a rolling run, and when a hold ends by itself."""

import time

import pytest

from sandbox import until
from tests.calendars import write_spans

PUPPET = 'hooks.puppet = { on = "hosts", before = "touch paused", after = "rm paused" }\n'
BEFORE, AFTER, HOUR = "touch paused", "rm paused", 3600


def story(site, host):
    """What was run on the host, and when its gate moved."""
    told = (each for each in site.pool.log if each.host == site.pool[host].name)
    return [
        each.detail if each.what == "ran" else each.what
        for each in told
        if each.what in ("ran", "closed", "opened")
    ]


def paused(site):
    return [host.name.partition(".")[0] for host in site.pool.execute if "paused" in host.files]


def test_puppet_is_off_only_on_the_host_whose_turn_it_is(new_site):
    site = new_site(config=PUPPET)
    jobs = {host: site.pool[host].add_job() for host in ("wn002", "wn003")}
    run = site.submit("reboot all --max-out 1")
    for host, job in jobs.items():
        site.await_waiting(run, host, "1 job")
        assert paused(site) == [host]
        site.pool[host].end_job(job)

    assert site.settled(run).state == "succeeded"
    for host in ("wn001", "wn002", "wn003"):
        told = story(site, host)
        assert told[:2] == [BEFORE, "closed"] and told[-2:] == ["opened", AFTER]
    assert sorted(site.pool.hosts_that("ran", AFTER)) == ["ap", "cm", "wn001", "wn002", "wn003"]


def test_under_a_deadline_puppet_runs_on_a_host_that_is_only_draining(new_site):
    site = new_site(config=PUPPET)
    job = site.pool["wn002"].add_job()
    run = site.submit("reboot wn001 wn002 --by 1m")
    until(lambda: AFTER in story(site, "wn001"), 60, "the first host")
    site.await_waiting(run, "wn002", "1 job")
    assert story(site, "wn002") == ["closed"]

    site.pool["wn002"].end_job(job)
    assert site.settled(run).state == "succeeded"
    assert [each for each in story(site, "wn002") if " " in each or each == "reboot"] == [
        BEFORE,
        "reboot",
        AFTER,
    ]


def test_a_host_that_its_window_gives_back_gets_puppet_back_until_its_next_turn(new_site):
    site = new_site(workers=0)

    def window(start, end):
        write_spans(site.folder / "night.ics", (time.time() + start, time.time() + end))

    window(-60, HOUR)
    site.configure(PUPPET + 'windows.night = { calendar = "night.ics", lead = "0" }')
    site.start_worker()
    job = site.pool["wn001"].add_job()
    run = site.submit("reboot wn001 --window night")
    site.await_waiting(run, "wn001", "1 job")

    window(HOUR, 2 * HOUR)
    until(lambda: not paused(site) and not site.pool["wn001"].closed, 30, "the host to be given back")
    window(-30, HOUR)
    until(lambda: site.pool["wn001"].closed, 60, "its next turn")
    assert paused(site) == ["wn001"]

    site.pool["wn001"].end_job(job)
    assert site.settled(run).state == "succeeded"
    assert [each for each in story(site, "wn001") if " " in each] == [BEFORE, AFTER] * 2


def test_a_stopped_run_keeps_puppet_off_only_on_the_failed_host_until_it_is_cancelled(new_site):
    site = new_site(config=PUPPET)
    site.pool["wn001"].failing.add("health")
    for host in ("wn002", "wn003"):
        site.pool[host].add_job()
    run = site.run("reboot wn[001-003] --max-out 2")
    assert run.state == "failed" and not run.ended
    until(lambda: paused(site) == ["wn001"], 30, "the draining host to be given back")

    site.command("cancel", run.id)
    assert site.settled(run.id).state == "cancelled"
    assert site.pool.hosts_that("ran", AFTER) == ["wn002", "wn001"]


def test_a_failed_hook_does_not_close_a_host_that_is_back_and_is_reported(new_site):
    site = new_site(config=PUPPET)
    site.pool["wn001"].failing.add(AFTER)
    run = site.run("reboot wn001 wn002 --max-out 1")
    assert run.state == "failed" and "afterwards failed on wn001" in run.status
    assert all(host.as_found for host in site.pool.execute) and paused(site) == ["wn001"]

    site.pool["wn001"].failing.clear()
    site.command("retry", run.id)
    assert site.settled(run.id).state == "succeeded"
    assert not paused(site) and site.pool.hosts_that("rebooted") == ["wn001", "wn002"]


def hooks_for_online(site, before="true"):
    site.configure(f"""
        [hooks]
        puppet = {{ on = "hosts", before = "announce", after = "enable", workflows = ["online"] }}
        [hooks.note]
        before = "{before}"
        after = "echo ended >>{site.folder}/diary"
        workflows = ["online"]
    """)


def test_a_hold_that_ends_by_itself_runs_the_hooks_once_though_the_worker_dies(site):
    hooks_for_online(site)
    site.pool.when("ran", site.workers[0].kill)
    site.run("offline wn001 wn002 --reason disk --until 3s")
    until(lambda: site.workers[0].poll(), 30, "the first hook")
    site.start_worker()

    assert site.settled(2).state == "succeeded" and len(list(site.ledger.runs())) == 2
    for host in ("wn001", "wn002"):
        assert story(site, host) == ["closed", "announce", "opened", "enable"]
    assert (site.folder / "diary").read_text() == "ended\n"


@pytest.mark.parametrize("where", ["host", "worker"])
def test_a_failing_hook_does_not_keep_a_hold_past_its_time(site, where):
    hooks_for_online(site, before="false" if where == "worker" else "true")
    site.pool["wn001"].failing.add("announce" if where == "host" else "nothing")
    site.run("offline wn001 --reason disk --until 3s")
    until(lambda: site.pool["wn001"].as_found, 30, "the host to open")

    run = site.settled(2)
    assert run.state == "failed" and run.ended and site.pool.hosts_that("ran", "enable") == ["wn001"]
