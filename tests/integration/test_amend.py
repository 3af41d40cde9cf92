"""Changing an open run's terms, limits in cores and racks, and what a confirmation covers."""

import time

import pytest

from poolkeeper.errors import Forbidden, Refused
from poolkeeper.requests.rights import Caller
from sandbox import until
from sandbox.simulated import SimulatedPool
from sandbox.simulated.site import ADMIN


def closed(site):
    return [host.name.partition(".")[0] for host in site.pool.execute if host.closed]


def draining(site, line):
    for host in site.pool.execute:
        host.add_job(limit=60)
    run = site.submit(line)
    site.await_waiting(run, "wn001", "1 job")
    return run


def finish(site, run):
    for host in site.pool.execute:
        host.end_jobs()
    return site.settled(run)


def test_a_higher_max_out_closes_more_hosts_and_a_lower_one_reopens_none(new_site):
    site = new_site(4)
    run = draining(site, "reboot wn[001-004] --max-out 1")
    site.cli("amend", str(run), "--max-out", "3")
    until(lambda: len(closed(site)) == 3, 60, "more hosts to close")
    site.cli("amend", str(run), "--max-out", "1")
    until(lambda: not site.ledger.run(run).orders, 60, "the amendment")

    assert not site.pool.hosts_that("opened")
    assert finish(site, run).title == "reboot wn[001-004] --max-out 1"
    assert site.pool.most_at_once() == 3 and len(site.pool.hosts_that("rebooted")) == 4
    assert "amended to --max-out 3, by root" in site.cli("audit").stdout


def test_a_later_deadline_moves_each_hosts_due_time_and_keeps_it_closed(new_site):
    site = new_site(config='rolling.downtime = "1s"')
    run = draining(site, "reboot wn[001-003] --by 3h")
    site.cli("amend", str(run), "--by", "6h")

    def hours_left():
        gates = (host.gates["STARTD"].get(site.ledger.site) for host in site.pool.execute)
        return sorted(round((gate.fits_until - time.time()) / 3600) for gate in gates if gate)

    until(lambda: hours_left() == [2, 4, 6], 60, "the new due times")
    assert not site.pool.hosts_that("opened")
    assert finish(site, run).state == "succeeded"


@pytest.mark.parametrize("line", ["reboot wn001", "upgrade"])
def test_evict_after_counts_from_the_amendment(site, line):
    run = draining(site, line)
    time.sleep(3)
    amended = time.time()
    site.handler.amend(run, {"evict_after": "2s"}, ADMIN)

    assert site.settled(run).state == "succeeded"
    assert min(each.time for each in site.pool.log if each.what == "evicted") >= amended + 2


def test_a_run_that_stopped_for_want_of_a_place_goes_on_with_a_higher_limit(new_site):
    site = new_site(4)
    site.pool["wn002"].failing.add("health")
    run = site.run("reboot wn[001-004] --max-out 1")
    assert "no place is left" in run.status

    site.cli("amend", str(run.id), "--max-out", "2")
    assert "Not done on wn002." in site.settled(run.id).status
    assert len(site.pool.hosts_that("rebooted")) == 4


def test_what_cannot_be_amended_is_refused_by_name(site):
    run = str(draining(site, "upgrade"))
    for options, cause in [
        ([], "amend needs --max-out"),
        (["--max-out", "2"], "upgrade has no --max-out"),
        (["--evict-after", "soon"], "--evict-after: 'soon'"),
    ]:
        assert cause in site.cli("amend", run, *options, status=2).stderr
    with pytest.raises(Forbidden):
        site.handler.amend(int(run), {"evict_after": "1h"}, Caller("root", "operator", "api"))
    finish(site, int(run))
    assert "nothing to amend" in site.cli("amend", run, "--evict-after", "1h", status=2).stderr


def test_a_limit_in_cores_lets_out_more_small_hosts_than_large_ones(new_site):
    pool = SimulatedPool(5)
    for host, cores in zip(pool.execute, (8, 8, 64, 8, 64), strict=True):
        host.cpus = cores
    site = new_site(pool)
    with pytest.raises(Refused, match="allows 32 cores, and wn003,wn005 has more"):
        site.submit("reboot wn[001-005] --max-out-cores 32")
    run = draining(site, "reboot wn[001-005] --max-out 5 --max-out-cores 64")

    until(lambda: closed(site) == ["wn001", "wn002", "wn004"], 60, "the small hosts to close")
    assert finish(site, run).state == "succeeded" and pool.most_at_once() == 3


def test_only_one_rack_is_out_at_a_time(new_site):
    site = new_site(6)
    for number, host in enumerate(site.pool.execute):
        host.attributes["Rack"] = f"r{number % 2}"
    with pytest.raises(Refused, match="None of these hosts advertises Row"):
        site.submit("reboot all --one-at-a-time Row")
    run = draining(site, "reboot all --max-out 6 --one-at-a-time Rack")
    assert finish(site, run).state == "succeeded"

    out = set()
    for each in site.pool.log:
        if each.what in ("closed", "opened") and each.host.startswith("wn"):
            (out.add if each.what == "closed" else out.discard)(each.host)
            assert len({site.pool[host].attributes["Rack"] for host in out}) <= 1
    assert site.pool.most_at_once() == 3


def test_a_host_that_joins_a_group_after_the_confirmation_is_left_out(new_site):
    site = new_site(config='groups.gpu.hosts = "wn001"')
    run = site.submit("reboot @gpu --at 6s")
    site.configure('groups.gpu.hosts = "wn001 wn002"')

    assert site.settled(run).state == "succeeded" and site.pool.hosts_that("rebooted") == ["wn001"]
    assert "not among the hosts that were confirmed: wn002" in " ".join(site.ledger.plan(run).notes)


def test_a_whole_pool_run_asks_again_if_the_pool_has_grown(site):
    run = site.submit("upgrade --at 6s")
    site.pool.add_host("wn004", ["STARTD"])
    site.await_status(run, "now takes in wn004 too")
    assert not site.pool.hosts_that("closed")

    site.cli("approve", str(run))
    assert site.settled(run).state == "succeeded" and "wn004" in site.pool.hosts_that("ran")


def test_an_operators_later_release_of_other_hosts_needs_approval(new_site):
    site = new_site(workers=0)
    run = site.submit("online wn002 --at 1h", Caller("ana", "operator", "api", hosts=["wn001"]))
    assert site.ledger.run(run).state == "awaiting-approval"


def test_evict_after_zero_evicts_at_once(site):
    site.pool["wn001"].add_job()
    run = site.submit("reboot wn001")
    site.await_waiting(run, "wn001", "1 job")
    site.handler.amend(run, {"evict_after": "0"}, ADMIN)
    assert site.settled(run).state == "succeeded" and site.pool.hosts_that("vacating") == ["wn001"]
