"""A request must not reach a host that was not meant."""

import json

import pytest

from poolkeeper.errors import Refused
from poolkeeper.requests.doctor import doctor
from poolkeeper.requests.rights import own_hosts


def test_a_group_that_lists_an_ambiguous_short_name_is_refused(new_site):
    site = new_site(workers=0, config='groups.gpu = "wn001"')
    site.pool.add_host("wn001.annex", ["STARTD"])
    with pytest.raises(Refused, match="group gpu, wn001 could be"):
        site.submit("offline @gpu --reason fan")


def test_a_misspelt_host_in_a_group_is_named_with_the_nearest(new_site):
    site = new_site(config='groups.gpu = "wn001 wm002"')
    told = "group gpu names wm002, which the pool does not have. Did you mean wn002?"
    assert told in site.cli("reboot", "@gpu", "--dry-run").stdout
    assert told in " ".join(each.text for each in site.handler.ask(doctor, []).findings)


def test_hosts_are_left_out_wherever_they_are_named(new_site, tmp_path):
    site = new_site(config='groups.most = "wn[001-003]!wn001"')

    def planned(*words):
        hosts = json.loads(site.cli("reboot", *words, "--dry-run", "--json").stdout)["hosts"]
        return [name.partition(".")[0] for name in hosts]

    assert planned("wn[001-003]", "--except", "wn001", "wn003") == planned("@most!wn003") == ["wn002"]
    assert "wn002" not in site.cli("status", "--except", "wn002").stdout
    assert len(own_hosts(["@most!wn003"], site.ledger, site.handler.config_file.current())) == 1
    assert "no hosts to leave wn001 out of" in site.cli("reboot", "--except", "wn001", status=2).stderr
    (listed := tmp_path / "hosts").write_text("wn001\nwn002 bigmem\n")
    assert "line 2: " in site.cli("reboot", "--hosts-file", str(listed), status=2).stderr


def test_a_run_that_has_waited_still_leaves_its_hosts_out(new_site):
    site = new_site()
    run = site.submit("offline wn[001-002] --except wn002 --reason fan --at 1s")
    assert site.settled(run).state == "succeeded"
    assert [name.partition(".")[0] for name in site.ledger.plan(run).hosts] == ["wn001"]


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
