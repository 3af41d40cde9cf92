"""Which jobs a draining host takes as its own jobs end, and which host drains first."""

import time

from poolkeeper.errors import Fault
from sandbox import until
from sandbox.simulated.answers import Answers

HOUR = 3600


def add_job(host, age, limit=None, **fields):
    """Times are in hours."""
    return host.add_job(started=int(time.time() - age * HOUR), limit=limit and limit * HOUR, **fields)


def await_gap(site, host, hours):
    def gap():
        gate = host.gates["STARTD"].get(site.ledger.site)
        return gate and round(max(0, gate.fits_until - time.time()) / HOUR)

    until(lambda: gap() == hours, 60, f"a gate {hours} hours ahead")


def test_the_gate_comes_forward_when_the_longest_job_ends_early(site):
    host = site.pool["wn001"]
    longest = add_job(host, 1, limit=48)
    add_job(host, 1, limit=3)
    run = site.submit("reboot wn001")
    await_gap(site, host, 47)

    host.end_job(longest)
    await_gap(site, host, 2)
    assert [host.admits(limit) for limit in (HOUR, 3 * HOUR, None)] == [True, False, False]
    assert not site.pool.hosts_that("opened")
    host.end_jobs()
    assert site.settled(run).state == "succeeded" and host.as_found


def test_short_jobs_run_beside_one_with_no_limit_and_only_while_that_lasts(site):
    host = site.pool["wn001"]
    unlimited = add_job(host, 30)
    run = site.submit("reboot wn001")
    await_gap(site, host, 4)
    assert [host.admits(limit) for limit in (3 * HOUR, 5 * HOUR, None)] == [True, False, False]

    taken = host.add_job(started=time.time(), limit=HOUR)
    host.end_job(unlimited)
    await_gap(site, host, 1)
    assert not site.pool.hosts_that("rebooted")
    host.end_job(taken)
    assert site.settled(run).state == "succeeded" and not site.pool.hosts_that("evicted")


def test_the_gate_is_never_put_off_beyond_evict_after(site):
    add_job(site.pool["wn001"], 30)
    site.submit("reboot wn001 --evict-after 2h")
    await_gap(site, site.pool["wn001"], 2)
    assert not site.pool["wn001"].admits(3 * HOUR)


def test_the_gate_does_not_come_before_the_hosts_due_time(site):
    host = site.pool["wn001"]
    longest = add_job(host, 1, limit=48)
    add_job(host, 1, limit=2)
    site.submit("reboot wn001 --by 6h")
    await_gap(site, host, 47)

    host.end_job(longest)
    await_gap(site, host, 6)
    assert host.admits(5 * HOUR)


def test_a_gate_that_cannot_be_moved_yet_does_not_disturb_the_drain(site, monkeypatch):
    host, set_gate, faults = site.pool["wn001"], Answers.set_gate, [Fault("no answer")]
    longest = add_job(host, 1, limit=48)
    add_job(host, 1, limit=3)
    run = site.submit("reboot wn001")
    site.await_waiting(run, "wn001", "2 jobs")

    def fail_at_first(*arguments):
        if faults:
            raise faults.pop()
        return set_gate(*arguments)

    monkeypatch.setattr(Answers, "set_gate", fail_at_first)
    host.end_job(longest)
    await_gap(site, host, 2)
    host.end_jobs()
    assert site.settled(run).state == "succeeded" and not faults


def test_with_no_limits_the_host_whose_owner_runs_short_jobs_goes_first(site):
    for age in (10, 20, 40):
        add_job(site.pool["wn003"], age, owner="ana")
    add_job(site.pool["wn001"], 1, owner="ana")
    add_job(site.pool["wn002"], 1, owner="bea")
    run = site.submit("reboot wn[001-003] --max-out 1")

    site.await_waiting(run, "wn002", "1 job")
    assert site.pool.hosts_that("closed") == ["wn002"]
