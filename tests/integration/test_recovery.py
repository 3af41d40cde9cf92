"""Runs outlive their workers and Redis, and go on from the step that they were in."""

import time

import pytest

from poolkeeper.engine.dispatch.open_run import OpenRun
from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.leadership import Leadership, NoLongerLeader
from poolkeeper.fence import START_WITHIN
from poolkeeper.requests.handler import make_request
from sandbox import until
from sandbox.polling import await_freeze
from sandbox.simulated import NEW_BUILD
from sandbox.simulated.site import ADMIN

EVERY_HOST = ["ap", "cm", "wn001", "wn002", "wn003"]


def assert_upgraded_once(site):
    assert sorted(site.pool.hosts_that("ran", "install")) == EVERY_HOST
    assert all(host.as_found and host.build == NEW_BUILD for host in site.pool.hosts.values())
    assert not site.pool.hosts_that("evicted")


def test_a_worker_that_dies_just_after_it_sent_reboot_causes_one_reboot(new_site):
    site = new_site(workers=1)
    site.pool.when("ran", site.workers[0].kill)
    run = site.submit("reboot wn001")
    site.workers[0].wait(60)
    site.start_worker()

    assert site.settled(run).state == "succeeded"
    assert site.pool.hosts_that("rebooted") == ["wn001"]
    assert site.pool["wn001"].as_found
    assert "recovered" in [event.kind for event in site.ledger.events()]


def test_a_reboot_between_two_looks_is_not_proved_by_the_old_masters_ad(site):
    pool, host = site.pool, site.pool["wn001"]
    host.seconds |= {"reboot": 3600, "advertise": 3600}

    def reboot_as_its_marker_is_read(_, call):
        if call[0] == "once" and not call[-1] and not pool.hosts_that("down"):
            with pool.lock:
                address = host.address
                host.power_off()
                host.boot()
                host.address = address  # As on a fixed port, where the old ad leads to the new master.

    pool.before_call = reboot_as_its_marker_is_read
    run = site.submit("reboot wn001")
    site.await_waiting(run, "wn001", "its master to register")
    assert host.closed
    host.advertise()
    assert site.settled(run).state == "succeeded"


def test_an_upgrade_outlives_redis_being_killed_in_mid_install(site):
    site.pool.when("ran", site.redis.kill)
    follower = site.spawn("upgrade", "--yes")
    site.redis.wait(60)
    time.sleep(1)
    site.start_redis()

    assert follower.wait(90) == 0
    assert_upgraded_once(site)


def test_a_write_that_was_torn_is_not_half_applied_at_redis_next_start(site):
    redis = site.ledger.redis

    def await_rewrite():
        until(lambda: redis.info()["aof_last_rewrite_time_sec"] >= 0, 30, "the file to be rewritten")

    def crash(torn_tail=b""):
        site.redis.kill()
        site.redis.wait()
        with max(site.folder.glob("appendonlydir/*.incr.aof")).open("ab") as file:
            file.write(torn_tail)
        site.start_redis()

    await_rewrite()
    redis.set("kept", "yes")
    crash(b"*1\r\n$5\r\nMULTI\r\n*2\r\n$3\r\nDEL\r\n$4\r\nkept\r\n*1\r\n$4\r\nEX")
    await_rewrite()
    assert site.run("offline wn001 --reason disk").state == "succeeded"
    crash()
    assert redis.get("kept") == "yes"


def test_a_lane_whose_ticket_is_gone_is_handed_out_again(site):
    site.pool.when("closed", site.workers[0].kill)
    run = site.submit("reboot wn001")
    site.workers[0].wait(60)
    assert site.ledger.redis.delete(key("main", "tickets"))
    site.start_worker()

    assert site.settled(run).state == "succeeded"
    assert site.pool.hosts_that("rebooted") == ["wn001"]


def test_a_frozen_worker_does_no_harm_when_it_wakes(site):
    frozen = site.workers[0]
    wake = site.pool.freeze_before(lambda call: "DAEMONS_OFF" in repr(call))
    run = site.submit("upgrade")
    await_freeze(frozen)
    site.start_worker()
    assert site.settled(run).state == "succeeded"

    for host in site.pool.execute:
        host.add_job()
    wake()
    site.await_worker(frozen)
    site.workers[1].terminate()

    assert site.run("offline wn001 --reason disk").state == "succeeded"
    assert site.run("online wn001").state == "succeeded"
    assert_upgraded_once(site)


def test_a_call_that_is_dropped_as_late_is_made_again(site):
    wake = site.pool.freeze_before(lambda call: call[0] == "build")
    run = site.submit("restart wn001")
    await_freeze(site.workers[0])
    time.sleep(START_WITHIN)
    wake()

    assert site.settled(run).state == "succeeded"
    assert any("held up" in event.text for event in site.ledger.events())


def test_cancel_releases_a_hold_that_a_dead_worker_had_just_taken(site):
    site.pool.when("closed", site.workers[0].kill)
    run = site.submit("vacate wn001")
    site.workers[0].wait(60)
    site.command("cancel", run)
    site.start_worker()

    assert site.settled(run).state == "cancelled"
    assert site.pool["wn001"].as_found


def test_a_request_made_with_no_worker_waits_for_one(new_site):
    site = new_site(workers=0)
    follower = site.spawn("offline", "wn001", "--reason", "disk")
    assert any("waiting for a worker" in line for line in follower.stderr)
    site.start_worker()

    assert follower.wait(60) == 0
    assert site.pool["wn001"].closed


def test_a_loop_cannot_commit_once_another_has_begun(new_site):
    site = new_site(workers=0)
    run = site.submit("reboot wn001")
    stale = OpenRun(Leadership(site.ledger), run)
    Leadership(site.ledger)

    stale.become("running", "started")
    assert stale.commit() is None
    with pytest.raises(NoLongerLeader):
        stale.change_desired(["wn001.sim.test"], lambda host, desired: None)
    assert site.ledger.run(run).state == "queued"


def test_start_works_from_the_addresses_file_after_the_ledger_is_lost(site):
    site.pool["wn002"].stop("STARTD")
    assert site.run("shutdown").state == "succeeded"
    before = site.ledger.workers()[0].name
    site.ledger.redis.flushall()
    until(lambda: [w for w in site.ledger.workers() if w.name != before], 60, "the worker to start afresh")

    site.cli("start")
    assert [name for name, host in site.pool.hosts.items() if not host.as_found] == ["wn002.sim.test"]


def test_a_step_that_cannot_be_read_fails_its_host_and_is_not_handed_out_for_ever(site):
    request = make_request("offline", {"hosts": ["wn001"], "reason": "disk"}, ADMIN)
    plan = site.handler.preview(request)
    plan.stages[0].steps = [{"step": "Ran"}]
    run = site.handler.submit(request, plan, ADMIN).id

    assert site.settled(run).state == "failed"
    assert "missing required field" in site.lane(run, "wn001").why


def test_a_step_that_this_release_lacks_fails_its_host(site):
    request = make_request("offline", {"hosts": ["wn001"], "reason": "disk"}, ADMIN)
    plan = site.handler.preview(request)
    plan.stages[0].steps = [{"step": "Polished"}]
    run = site.handler.submit(request, plan, ADMIN).id

    assert site.settled(run).state == "failed"
    assert "no step named Polished" in site.lane(run, "wn001").why
