"""Runs that want the same hosts: who goes first, who gives way, and what counts as out."""

import time

import pytest

from poolkeeper.engine.dispatch.dispatcher import Dispatcher
from poolkeeper.engine.model.progress import Progress
from sandbox import until
from sandbox.simulated import NEW_BUILD
from sandbox.simulated.site import ADMIN

COMMANDS = 'commands = { remount = "remount", patch = "patch" }'


def story(site, host, *kinds):
    return [
        each.detail or each.what
        for each in site.pool.log
        if each.host == site.pool[host].name and each.what in kinds
    ]


def waiting_reboot(site, line="reboot wn[001-003] --max-out 1"):
    jobs = [host.add_job() for host in site.pool.execute]
    run = site.submit(line)
    site.await_waiting(run, "wn001", "1 job")
    return run, jobs


def end_all_jobs(site):
    for host in site.pool.execute:
        host.end_jobs()


def all_as_found(site):
    return all(host.as_found for host in site.pool.hosts.values())


@pytest.mark.parametrize("line", ["repair remount wn001", "vacate wn001", "repair remount wn002"])
def test_a_run_on_named_hosts_does_not_wait_for_a_rolling_run_that_only_drains(new_site, line):
    site = new_site(config=COMMANDS)
    reboot, _ = waiting_reboot(site)

    assert site.run(line).state == "succeeded"
    assert [host.closed for host in site.pool.execute] == [True, False, False]
    end_all_jobs(site)
    assert site.settled(reboot).state == "succeeded" and all_as_found(site)
    assert not site.pool.hosts_that("evicted")


def test_a_rolling_run_gives_way_to_a_shutdown_and_goes_on_after_start(site):
    reboot, _ = waiting_reboot(site)
    shutdown = site.submit("shutdown")
    site.await_waiting(shutdown, "wn003", "1 job")
    site.await_status(reboot, f"behind run {shutdown}, shutdown")
    end_all_jobs(site)

    assert site.settled(shutdown).state == "succeeded"
    site.await_status(reboot, "waiting for `poolkeeper start`")
    assert not site.pool.hosts_that("rebooted") and not any(host.running for host in site.pool.hosts.values())
    assert site.run("start").state == site.settled(reboot).state == "succeeded"
    assert site.pool.hosts_that("rebooted") == ["wn001", "wn002", "wn003"] and all_as_found(site)
    assert story(site, "wn001", "opened") == ["opened"]


def test_a_shutdown_closes_the_rest_of_the_pool_while_a_host_finishes_its_reboot(site):
    slow = site.pool["wn001"]
    slow.seconds["boot"] = 3600
    reboot = site.submit("reboot wn[001-003] --max-out 1")
    until(lambda: not slow.up, 60, "the reboot")
    shutdown = site.submit("shutdown")

    until(lambda: site.pool["wn002"].closed and site.pool["wn003"].closed, 60, "the rest to close")
    site.await_status(shutdown, f"behind run {reboot}")
    assert site.pool.hosts_that("off") == ["wn001"]
    slow.boot()
    assert site.settled(shutdown).state == "succeeded"
    assert site.pool.hosts_that("rebooted") == ["wn001"]


def test_a_shutdown_overtakes_an_upgrade_that_only_drains(site):
    site.pool["wn001"].add_job()
    upgrade = site.submit("upgrade")
    site.await_waiting(upgrade, "wn001", "1 job")

    assert site.run("shutdown --jobs evict").state == "succeeded"
    site.await_status(upgrade, "waiting for `poolkeeper start`")
    assert not site.pool.hosts_that("ran")
    assert site.run("start").state == site.settled(upgrade).state == "succeeded"
    assert all_as_found(site) and {host.build for host in site.pool.hosts.values()} == {NEW_BUILD}


def test_an_upgrade_goes_before_a_rolling_run_and_a_repair_need_not_wait_for_its_drain(new_site):
    site = new_site(config=COMMANDS)
    reboot, _ = waiting_reboot(site, "reboot wn001")
    upgrade = site.submit("upgrade")
    site.await_waiting(upgrade, "wn001", "1 job")
    assert site.run("repair remount wn002").state == "succeeded" and site.pool["wn002"].closed
    end_all_jobs(site)

    assert [site.settled(run).state for run in (upgrade, reboot)] == ["succeeded"] * 2
    assert story(site, "wn001", "ran", "opened") == ["install", "reboot", "opened"] and all_as_found(site)


def test_work_that_is_due_on_one_host_shares_its_time_out(new_site):
    site = new_site(config=COMMANDS)
    reboot, _ = waiting_reboot(site, "reboot wn001 --max-out 1")
    patch = site.submit("roll patch wn[001-003] --max-out 1")
    site.await_waiting(patch, "wn001", "1 job")
    end_all_jobs(site)

    assert [site.settled(run).state for run in (reboot, patch)] == ["succeeded"] * 2
    assert story(site, "wn001", "closed", "ran", "opened") == ["closed", "reboot", "patch", "opened"]
    assert site.pool.most_at_once() == 1


def test_a_repair_waits_for_a_host_in_mid_change(new_site):
    site = new_site(config=COMMANDS)
    host = site.pool["wn001"]
    host.seconds["boot"] = 3600
    reboot = site.submit("reboot wn001")
    until(lambda: not host.up, 60, "the reboot")
    repair = site.submit("repair remount wn001")
    site.await_waiting(repair, "wn001", f"run {reboot} to finish with it")
    (status,) = site.json("status", "wn001")["hosts"]
    assert (status["run"], status["maintenance"]) == (reboot, "being worked on")

    host.boot()
    assert [site.settled(run).state for run in (reboot, repair)] == ["succeeded"] * 2


def test_runs_on_the_same_named_host_go_in_the_order_of_their_requests(new_site):
    site = new_site(workers=0, config='commands = { a = "a", b = "b", c = "c" }')
    runs = [site.submit(f"repair {name} wn001") for name in "abc"]
    site.start_worker()

    assert [site.settled(run).state for run in runs] == ["succeeded"] * 3
    assert story(site, "wn001", "ran") == ["a", "b", "c"]


def test_a_host_that_any_run_has_out_counts_against_max_out(site):
    job = site.pool["wn003"].add_job()
    removal = site.submit("remove-host wn003")
    site.await_waiting(removal, "wn003", "1 job")
    reboot = site.submit("reboot wn001 --max-out 1")
    site.await_status(reboot, f"behind run {removal}, which has wn003 out")

    site.pool["wn003"].end_job(job)
    assert site.settled(reboot).state == "succeeded"


def test_a_host_that_is_removed_meanwhile_is_left_out(site):
    reboot, _ = waiting_reboot(site, "reboot wn001 wn002 --max-out 1")
    assert site.run("remove-host wn002 --gone").state == "succeeded"
    end_all_jobs(site)

    assert "Not done on wn002" in site.settled(reboot).status
    assert site.pool.hosts_that("rebooted") == ["wn001"]


def test_offline_and_then_online_take_effect_in_that_order(new_site):
    site = new_site(workers=0, config='hooks.slow = { before = "sleep 1", workflows = ["offline"] }')
    runs = [site.submit("offline wn001 --reason disk"), site.submit("online wn001")]
    site.start_worker()

    assert [site.settled(run).state for run in runs] == ["succeeded"] * 2
    until(lambda: site.pool["wn001"].as_found, 60, "the host to open")
    assert not site.ledger.desired()["wn001.sim.test"].holds


def test_a_pass_looks_at_each_queued_run_a_fixed_number_of_times(new_site, monkeypatch):
    site = new_site(workers=0, config=COMMANDS)
    plans = [
        (each, site.handler.preview(each))
        for each in map(site.request, ["repair remount wn001", "vacate wn002"])
    ]
    looks = []
    monkeypatch.setattr(
        Progress, "__getattribute__", lambda *of: looks.append(1) or object.__getattribute__(*of)
    )

    def looks_in_a_pass(more):
        for _ in range(more):
            for request, plan in plans:
                plan.made = time.time()
                site.handler.submit(request, plan, ADMIN)
        dispatcher = Dispatcher(site.direct, lambda *_: None, None, dict)
        dispatcher.dispatch()
        looks.clear()
        dispatcher.dispatch()
        return len(looks)

    with_100, with_400 = looks_in_a_pass(50), looks_in_a_pass(150)
    assert with_400 < 4.2 * with_100
