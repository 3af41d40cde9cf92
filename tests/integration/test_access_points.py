"""A schedd that is off for longer than a lease loses every job that it has running."""

import time

import pytest

from poolkeeper.errors import Refused
from sandbox import until


def has_schedd(site):
    return "SCHEDD" in site.pool["ap"].running


@pytest.fixture
def waiting_for_a_skipped_host(new_site):
    site = new_site(config='timeouts.unreachable = "8s"')
    site.pool["wn001"].add_job()
    run = site.submit("shutdown")
    site.await_waiting(run, "wn001", "1 job")
    site.command("skip", run, "wn001")
    site.await_waiting(run, "ap", "1 job")
    return site, run


def test_a_host_that_is_silent_for_a_moment_still_has_its_jobs(waiting_for_a_skipped_host):
    site, run = waiting_for_a_skipped_host
    site.pool["wn001"].cut = True
    time.sleep(2)
    site.pool["wn001"].cut = False
    time.sleep(1)
    assert has_schedd(site)

    site.pool["wn001"].power_off()
    site.settled(run)
    assert not has_schedd(site)


def test_a_host_that_is_being_retried_still_has_its_jobs(site):
    host = site.pool["wn001"]
    host.add_job()
    site.pool.when("closed", lambda: setattr(host, "cut", True), "wn001")
    run = site.submit("shutdown")
    site.await_waiting(run, "ap", "1 job")
    host.cut = False
    site.command("retry", run)
    site.await_waiting(run, "wn001", "^1 job")
    time.sleep(3)
    site.command("skip", run, "wn001")
    time.sleep(2)

    assert has_schedd(site)
    site.await_waiting(run, "ap", "1 job")


@pytest.mark.parametrize("request_", ["restart ap", "rolling-upgrade ap", "roll install ap"])
def test_a_schedd_comes_back_from_a_restart_with_no_worker_left(site, request_):
    site.pool.when("off", site.workers[0].kill)
    run = site.submit(request_)
    site.workers[0].wait(60)
    assert has_schedd(site)

    site.start_worker()
    assert site.settled(run).state == "succeeded"
    assert site.pool["ap"].as_found


def test_a_config_that_breaks_at_the_last_moment_leaves_the_schedd_on(site):
    host = site.pool["ap"]

    def break_config(process, call):
        if call[0] == "build" and host.gates["SCHEDD"]:
            host.config_error = "garbage"

    site.pool.before_call = break_config
    assert site.run("restart ap").state == "failed"
    assert has_schedd(site)


def test_a_schedd_that_was_turned_off_by_hand_is_off_after_a_restart(site):
    site.pool["ap"].stop("SCHEDD")
    site.pool.log.clear()
    assert site.run("restart ap").state == "succeeded"
    assert site.pool.hosts_that("restarted") == ["ap"]
    assert not has_schedd(site)


def test_a_queue_that_a_cancelled_run_could_not_reopen_is_reopened_later(new_site):
    site = new_site(config='timeouts.start = "1s"')
    host = site.pool["ap"]
    site.pool["wn001"].add_job()
    run = site.submit("shutdown")
    site.await_waiting(run, "wn001", "1 job")
    host.ignores_commands = True
    site.command("cancel", run)
    assert site.settled(run).state == "cancelled"
    assert not host.as_found

    host.ignores_commands = False
    until(lambda: host.as_found, 40, "its queue to reopen")


@pytest.mark.parametrize("request_", ["rolling-upgrade wn001", "roll install wn001"])
def test_shared_binaries_are_never_installed_a_few_hosts_at_a_time(new_site, request_):
    site = new_site(workers=0, config='pools.main.install_once_on = "cm"')
    with pytest.raises(Refused, match="binaries are shared"):
        site.submit(request_)
