"""The ledger's hosts are all of one pool's, and no other's."""

import pytest
from msgspec.structs import replace

from poolkeeper.engine.store.keys import key
from poolkeeper.errors import Refused
from sandbox import until
from sandbox.simulated import SimulatedPool

TEST_POOL = 'pools.main = { collector = "cm-test.sim.test" }\n'
MAIN_POOL = 'pools.main = { collector = "cm.sim.test" }\n'


def restart_collector(pool, heard_from):
    """Under a pool that has been up for a day. Returns what makes the collector an hour older."""
    everyone = {name: replace(ad, started=ad.started - 86400) for name, ad in pool.masters.items()}
    pool.masters = {pool[name].name: everyone[pool[name].name] for name in heard_from}

    def an_hour_later():
        pool["cm"].started -= 3600
        pool.masters = everyone

    return an_hour_later


def test_a_young_collector_is_not_taken_for_the_whole_pool(new_site):
    pool = SimulatedPool(4)
    an_hour_later = restart_collector(pool, ["cm", "ap", "wn001"])
    site = new_site(pool, config='groups.rack = "wn[001-004]"')
    pool["wn001"].files.add("Big")
    for line in ("upgrade", "shutdown", "reboot all", "reboot @rack", "reboot --constraint Big"):
        with pytest.raises(Refused, match=r"may be missing.* only by \d{4}-"):
            site.submit(line)
    assert site.run("reboot wn001").state == "succeeded"
    assert "may be missing" in site.cli("status").stderr
    assert "may be missing" in site.cli("addresses", status=2).stderr

    # What it has learned so far does not become whole by being remembered.
    pool.collector_answers = False
    with pytest.raises(Refused, match="may be missing"):
        site.submit("shutdown")
    assert len(site.handler.preview(site.request("start")).hosts) == 3

    pool.collector_answers = True
    an_hour_later()
    assert len(site.handler.preview(site.request("upgrade")).hosts) == 6


def test_a_rebooted_central_manager_is_doubted_unless_the_whole_pool_was_seen_before(new_site):
    site = new_site(workers=0)
    everyone = dict(site.pool.masters)
    alone = site.pool.masters = {"cm.sim.test": everyone["cm.sim.test"]}
    with pytest.raises(Refused, match="may be missing"):
        site.submit("upgrade")

    for listed in (everyone, alone):
        site.pool.masters = listed
        assert len(site.handler.preview(site.request("upgrade")).hosts) == 5


def list_a_test_pool(pool):
    """The collector now speaks for another pool, which has been given one host of this one."""
    pool.add_host("cm-test", ["COLLECTOR", "NEGOTIATOR", "SCHEDD"])
    pool.masters = {name: pool.masters[name] for name in ("cm-test.sim.test", "wn003.sim.test")}


def test_a_second_config_neither_acts_on_the_first_pool_nor_replaces_its_workers(new_site):
    site = new_site(workers=0)
    first, start = site.config_file, f'state_dir = "{site.state_dir}"\n'
    first.write_text(start + MAIN_POOL)
    try:
        site.cli("offline", "wn001", "--reason", "disk")
        processes = site.json("service", "status")["processes"]
        list_a_test_pool(site.pool)
        site.config_file = site.folder / "test.toml"
        site.config_file.touch(mode=0o600)
        for pools in (TEST_POOL, TEST_POOL.replace("main", "test")):
            site.config_file.write_text(start + pools)
            assert "a state_dir of its own" in site.cli("shutdown", "--yes", status=2).stderr
        assert site.json("service", "status")["processes"] == processes
        assert not site.pool.hosts_that("off")
    finally:
        site.cli("service", "stop")


def test_a_worker_whose_config_names_another_pool_takes_no_step(new_site):
    site = new_site(config=MAIN_POOL)
    job = site.pool["wn001"].add_job()
    run = site.submit("reboot wn001")
    site.await_waiting(run, "wn001", "1 job")
    everyone = dict(site.pool.masters)
    list_a_test_pool(site.pool)
    site.configure(TEST_POOL)
    site.pool["wn001"].end_job(job)

    until(
        lambda: any("lists other hosts" in each.problem for each in site.ledger.workers()), 30, "its refusal"
    )
    assert "lists other hosts" in site.cli("cancel", str(run), status=2).stderr
    assert not site.pool.hosts_that("rebooted") and "cm-test.sim.test" not in site.ledger.machines()

    site.pool.masters = everyone
    site.configure(MAIN_POOL)
    assert site.settled(run).state == "succeeded"


def test_a_collector_that_was_renamed_is_followed(new_site):
    site = new_site(workers=0, config=MAIN_POOL)
    site.cli("status")
    site.configure('pools.main.collector = "condor.sim.test"')
    site.cli("status")

    site.pool.collector_answers = False
    site.cli("status")
    site.configure('pools.main.collector = "moved.sim.test"')
    assert "name both the old and the new" in site.cli("status", status=2).stderr
    for collectors in ('["Condor.sim.test:9618", "moved.sim.test"]', '"moved.sim.test"'):
        site.configure(f"pools.main.collector = {collectors}")
        site.cli("status")


def test_the_ledger_of_an_older_release_is_bound_to_the_pool_whose_hosts_it_has(new_site):
    site = new_site(workers=0, config=MAIN_POOL)
    site.cli("status")
    site.ledger.redis.delete(key("main", "collectors"))
    list_a_test_pool(site.pool)
    site.configure(TEST_POOL)
    assert "lists other hosts" in site.cli("status", status=2).stderr

    site.pool.collector_answers = False
    site.configure(MAIN_POOL)
    assert "wn001" in site.cli("status").stdout
