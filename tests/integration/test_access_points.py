"""A schedd that is off for longer than a lease loses every job that it has running."""

import time

import pytest

from poolkeeper.errors import Failure, Refused
from sandbox.simulated.answers import Answers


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


def test_a_restart_that_cannot_write_its_setting_leaves_the_schedd_on(site, monkeypatch):
    put = Answers.put

    def put_all_but_the_swap(answers, name, site_id, dropins):
        if dropins.swap:
            raise Failure("over ssh: cannot write it. Is the disk full or read-only?")
        return put(answers, name, site_id, dropins)

    monkeypatch.setattr(Answers, "put", put_all_but_the_swap)
    run = site.submit("restart ap")

    assert site.settled(run).state == "failed"
    assert has_schedd(site)


@pytest.mark.parametrize("request_", ["rolling-upgrade wn001", "roll install wn001"])
def test_shared_binaries_are_never_installed_a_few_hosts_at_a_time(new_site, request_):
    site = new_site(workers=0, config='pools.main.install_once_on = "cm"')
    with pytest.raises(Refused, match="binaries are shared"):
        site.submit(request_)
