"""A worker's clock is stepped an hour ahead in the midst of a wait."""

import time

import pytest

from sandbox.faults.worker import CLOCK_AHEAD
from sandbox.simulated import Site


@pytest.fixture
def site(new_site, monkeypatch):
    monkeypatch.setattr(Site, "program", "sandbox.faults.worker")
    return new_site(config='timeouts.unreachable = "1m"')


def test_a_host_that_is_slow_to_boot_does_not_fail(site):
    site.pool["wn001"].seconds["boot"] = 2
    site.pool.when("down", lambda: site.workers[0].send_signal(CLOCK_AHEAD))
    assert site.run("reboot wn001").state == "succeeded"


def test_a_host_that_has_just_fallen_silent_is_not_taken_for_dead(site):
    site.pool["wn001"].add_job()
    run = site.submit("shutdown")
    site.await_waiting(run, "wn001", "1 job")
    site.pool["wn001"].cut = True
    site.command("skip", run, "wn001")
    site.await_waiting(run, "ap", "1 job")
    site.workers[0].send_signal(CLOCK_AHEAD)
    time.sleep(3)

    assert "SCHEDD" in site.pool["ap"].running
