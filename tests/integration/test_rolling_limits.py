"""Which hosts a rolling run takes, how many at once, and when it stops."""

import time

from poolkeeper.errors import Failure
from sandbox import until
from sandbox.simulated import SimulatedPool
from sandbox.simulated.answers import Answers

QUICK = 'rolling.downtime = "1s"'


def slow_to_boot(hosts, boot=0.1):
    pool = SimulatedPool(hosts)
    for host in pool.execute:
        host.seconds["boot"] = boot
    return pool


def closed(site):
    return [host.name.partition(".")[0] for host in site.pool.execute if host.closed]


def test_the_limit_holds_across_runs_workers_and_groups(new_site):
    site = new_site(
        slow_to_boot(24), workers=2, config='groups.rack = { hosts = "wn[010-019]", max_out = 1 }'
    )
    runs = [site.submit(f"reboot {hosts} --max-out 3") for hosts in ("wn[001-014]", "wn[015-024]")]

    assert [site.settled(run).state for run in runs] == ["succeeded"] * 2
    assert sorted(site.pool.hosts_that("rebooted")) == [f"wn{number:03}" for number in range(1, 25)]
    assert site.pool.most_at_once() == 3
    assert site.pool.most_at_once(among="wn01") == 1


def test_two_runs_that_want_one_host_have_it_in_turn(site):
    host = site.pool["wn001"]
    host.seconds["boot"] = 2
    first = site.submit("reboot wn001 --max-out 3")
    until(lambda: not host.up, 60, "the reboot")
    second = site.submit("reboot wn001 --max-out 3")

    assert [site.settled(run).state for run in (first, second)] == ["succeeded"] * 2
    story = [each.what for each in site.pool.log if each.what in ("closed", "rebooted", "opened")]
    assert story == ["closed", "rebooted", "opened"] * 2


def test_a_skipped_host_keeps_its_place_until_it_has_reopened(site):
    site.pool["wn001"].add_job(limit=100)
    site.pool["wn002"].add_job()
    run = site.submit("reboot wn001 wn002 --max-out 1")
    site.await_waiting(run, "wn001", "1 job")
    site.command("skip", run, "wn001")

    until(lambda: closed(site) == ["wn002"], 60, "the next host")
    assert site.pool.most_at_once() == 1


def test_a_host_keeps_its_place_while_its_files_are_gone_but_its_gate_is_still_shut(site):
    for host in site.pool.execute:
        host.add_job()
    run, first = site.submit("reboot wn001 wn002 --max-out 1"), site.pool["wn001"]
    site.await_waiting(run, "wn001", "1 job")
    first.denies = True
    site.command("skip", run, "wn001")

    def files_are_gone():
        return site.ledger.applied()[first.name] == site.ledger.desired()[first.name].serial and not is_held()

    def is_held():
        return site.ledger.desired()[first.name].holds

    until(files_are_gone, 60, "the first host's files to go")
    time.sleep(3)
    assert closed(site) == ["wn001"]
    first.denies = False
    until(lambda: closed(site) == ["wn002"], 60, "the next host")
    assert site.pool.most_at_once() == 1


def test_a_host_that_dies_before_it_reopens_gives_up_its_place(site):
    for host in site.pool.execute:
        host.add_job()
    run = site.submit("reboot wn001 wn002 --max-out 1")
    site.await_waiting(run, "wn001", "1 job")
    site.pool["wn001"].power_off()
    site.command("skip", run, "wn001")

    until(lambda: site.pool["wn002"].closed, 180, "the next host")


def test_the_first_host_comes_back_healthy_before_any_other_is_acted_on(site):
    for host in site.pool.execute:
        host.failing.add("health")
    run = site.run("reboot all --max-out 3")

    assert "the first host, wn001, did not come back healthy" in run.status
    assert site.pool.hosts_that("rebooted") == ["wn001"]
    until(lambda: closed(site) == ["wn001"], 60, "the drained hosts to reopen")


def test_failed_hosts_stay_offline_and_count_against_every_run(new_site):
    site = new_site(8)
    for host in site.pool.execute[1:4]:
        host.failing.add("health")
    for host in site.pool.execute[4:]:
        host.add_job()
    run = site.run("reboot wn[001-006] --max-out 3")
    assert "wn[002-004]" in run.status
    assert "Stopped" in run.status

    other = site.submit("reboot wn008 --max-out 3")
    site.await_status(other, rf"behind run {run.id}, which has wn\[002-004\] out")
    assert closed(site) == ["wn002", "wn003", "wn004"]
    site.pool["wn002"].cut = True  # So that it is released some seconds before it opens.
    site.run("online wn002 --force")
    site.pool["wn002"].cut = False
    site.await_waiting(other, "wn008", "1 job")
    assert site.pool.most_at_once() == 3


def test_a_run_stops_when_its_failed_host_and_another_runs_fill_the_limit(new_site):
    site = new_site(4)
    for name in ("wn001", "wn003"):
        site.pool[name].failing.add("health")
    first = site.run("reboot wn001 --max-out 2")
    site.pool["wn003"].add_job(seconds=2, limit=60)
    site.pool["wn004"].add_job()
    second = site.run("reboot wn[002-004] --max-out 2")

    assert first.state == second.state == "failed"
    assert "wn003 failed, beside wn001 in other runs, and no place is left" in second.status


def test_three_failures_in_a_row_stop_the_run(new_site):
    site = new_site(8)
    for host in site.pool.execute[1:4]:
        host.failing.add("health")
    for host in site.pool.execute[4:]:
        host.add_job()
    run = site.run("reboot all --max-out 8")

    assert "3 hosts in a row failed" in run.status
    assert len(site.pool.hosts_that("rebooted")) == 4


def test_a_host_that_is_gone_for_good_is_named_and_can_be_skipped(new_site):
    site = new_site(config='timeouts.unreachable = "1h"')
    gone = site.pool["wn002"]
    site.pool.when("closed", gone.power_off, host="wn002")
    run = site.submit("reboot wn[001-003] --max-out 2")
    site.await_waiting(run, "wn002", "another try")
    site.cli("skip", str(run), "wn002")

    assert "Not done on wn002" in site.settled(run).status
    assert site.pool.hosts_that("rebooted") == ["wn001", "wn003"]
    assert site.run("vacate wn001").state == "succeeded"
    assert not site.ledger.open_runs()


def test_a_long_drain_holds_no_task_and_names_the_job(site):
    job = site.pool["wn001"].add_job(owner="bea")
    run = site.submit("reboot wn001")
    site.await_waiting(run, "wn001", r"\(bea\)")
    assert job.label in site.cli("show", str(run)).stdout

    until(lambda: not site.ledger.tickets() and not site.ledger.workers()[0].tickets, 60, "no task in hand")
    assert [event.kind for event in site.ledger.events()].count("waiting") == 1


def test_the_soonest_empty_goes_first_and_takes_jobs_that_fit_meanwhile(site):
    for host, limit in zip(site.pool.execute, (None, 7200, 3600), strict=True):
        host.add_job(limit=limit)
    run = site.submit("reboot all --max-out 1")
    site.await_waiting(run, "wn003", "1 job")

    assert closed(site) == ["wn003"]
    assert [site.pool["wn003"].admits(limit) for limit in (3000, 4000, None)] == [True, False, False]


def test_by_closes_every_host_with_its_own_due_time_and_limits_those_down(new_site):
    site = new_site(slow_to_boot(6, boot=0.3), config=QUICK)
    for host in site.pool.execute:
        host.add_job(limit=60)
    run = site.submit("reboot wn[001-006] --max-out 2 --by 6h")
    until(lambda: len(closed(site)) == 6, 60, "all hosts to close")
    due = [host.gates["STARTD"][site.ledger.site].fits_until - time.time() for host in site.pool.execute]
    assert [round(each / 3600) for each in due] == [1, 2, 3, 4, 5, 6]

    for host in site.pool.execute:
        host.end_jobs()
    assert site.settled(run).state == "succeeded"
    assert site.pool.most_at_once("down", "up") <= 2


def test_if_picks_hosts_and_must_be_false_afterwards(new_site):
    site = new_site(config='commands = { pending = "test -e pending", patch = "rm pending", idle = "true" }')
    site.pool["wn002"].files.add("pending")
    assert site.run("roll patch all --if pending").state == "succeeded"
    assert site.pool.hosts_that("closed") == site.pool.hosts_that("ran") == ["wn002"]

    site.pool["wn003"].files.add("pending")
    run = site.run("roll idle all --if pending")
    assert "pending is still true afterwards" in site.lane(run.id, "wn003").why


def test_a_login_that_is_refused_early_in_a_boot_is_waited_out(site, monkeypatch):
    boot_id, refusals = Answers.boot_id, [Failure("over ssh: Permission denied (publickey).")] * 2

    def refuse_at_first(answers, name):
        if refusals and site.pool.hosts_that("ran"):
            raise refusals.pop()
        return boot_id(answers, name)

    monkeypatch.setattr(Answers, "boot_id", refuse_at_first)
    assert site.run("reboot wn001").state == "succeeded" and not refusals


def test_a_rebooted_host_that_never_advertises_is_closed_again(new_site):
    site = new_site(config='timeouts.start = "1s"')
    site.pool.when("rebooted", lambda: setattr(site.pool, "collector_answers", False))
    run = site.run("reboot wn001 wn002 --max-out 1")

    assert "Left offline: wn001" in run.status and site.pool.hosts_that("rebooted") == ["wn001"]
    until(lambda: closed(site) == ["wn001"], 60, "the gate")


def test_a_host_is_still_closed_when_its_reboot_command_runs(site):
    host, open_to_jobs = site.pool["wn001"], []
    site.pool.when("ran", lambda: open_to_jobs.append(host.admits(None)))
    assert site.run("reboot wn001").state == "succeeded" and open_to_jobs == [False]


def test_the_site_can_hold_a_run_back(site):
    (alerts := site.folder / "alerts").touch()
    site.configure(f'rolling.hold_back = "test ! -e {alerts}"')
    run = site.submit("reboot wn001")
    site.await_waiting(run, "wn001", "hold_back")
    assert not closed(site)

    alerts.unlink()
    assert site.settled(run).state == "succeeded"


def test_a_hold_ends_at_its_until(site):
    site.run("offline wn001 --reason fan --until 3s")
    until(lambda: site.pool.hosts_that("opened") == ["wn001"], 60, "the hold to end")
    opened = next(each.time for each in site.pool.log if each.what == "opened")
    assert opened > site.ledger.run(1).created + 1.5
    assert site.pool["wn001"].as_found


def test_vital_hosts_go_last_and_the_workers_own_after_them(new_site):
    site = new_site(slow_to_boot(3), workers=0, config="worker_starts_at_boot = true")
    worker = site.start_worker(machine="wn001.sim.test")
    site.pool.when("rebooted", worker.kill, host="wn001")
    run = site.submit("reboot all --max-out 5")
    worker.wait(60)
    site.start_worker(machine="wn001.sim.test")

    assert site.settled(run).state == "succeeded"
    assert site.pool.hosts_that("rebooted") == ["wn002", "wn003", "ap", "cm", "wn001"]


def test_the_workers_own_host_is_refused_if_nothing_would_start_the_worker_again(new_site):
    site = new_site(workers=0)
    site.start_worker(machine="wn001.sim.test")

    assert "nothing would start that again" in site.cli("reboot", "wn001", "--yes", status=2).stderr
    assert "Not done on wn001" in site.run("reboot wn001 wn002").status
    assert site.pool.hosts_that("rebooted") == ["wn002"]


def test_two_central_managers_never_go_together_even_in_two_runs(new_site):
    pool = SimulatedPool(1)
    pool.add_host("cm2", ["COLLECTOR", "NEGOTIATOR"])
    for host in pool.central:
        host.seconds["boot"] = 1
    site = new_site(pool)
    runs = [site.submit(f"reboot {name} --max-out 5") for name in ("cm", "cm2")]

    assert [site.settled(run).state for run in runs] == ["succeeded"] * 2
    assert pool.most_at_once("down", "up") == 1
