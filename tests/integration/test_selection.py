"""A request must not reach a host that was not meant."""

import pytest

from poolkeeper.errors import Refused


def test_a_group_that_lists_an_ambiguous_short_name_is_refused(new_site):
    site = new_site(workers=0, config='groups.gpu = "wn001"')
    site.pool.add_host("wn001.annex", ["STARTD"])
    with pytest.raises(Refused, match="group gpu, wn001 could be"):
        site.submit("offline @gpu --reason fan")


def test_a_busy_host_that_is_silent_for_a_while_is_not_provisioned(new_site):
    site = new_site(config='commands.provision = "install"')
    host = site.pool["wn002"]
    host.add_job()
    site.pool.forget("wn002")
    host.cut = True
    run = site.submit("add-host wn002")
    site.await_waiting(run, "wn002", "another try")
    host.cut = False

    assert site.settled(run).state == "failed"
    assert "running there already" in site.lane(run, "wn002").why
    assert host.as_found and not site.pool.hosts_that("ran")
