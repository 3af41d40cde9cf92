"""Pause, resume, cancel, retry and skip, and what stops a whole-pool run."""

import time

import pytest

from poolkeeper.engine.host import Batch
from poolkeeper.engine.model.lane import POOL, Lane
from poolkeeper.engine.step import Done
from poolkeeper.engine.store.keys import key
from poolkeeper.requests.rights import Caller
from poolkeeper.steps.flock import FlockCovered
from sandbox import until
from sandbox.simulated import NEW_BUILD, OLD_BUILD, SimulatedPool
from sandbox.simulated.site import ADMIN


def all_as_found(site, but=()):
    return all(host.as_found for name, host in site.pool.hosts.items() if name.partition(".")[0] not in but)


@pytest.mark.parametrize("shared_port", [True, False])
@pytest.mark.parametrize("install", ["install", "install --restart"])
def test_upgrade_vacates_only_what_checkpoints_and_leaves_nothing_behind(new_site, shared_port, install):
    site = new_site(SimulatedPool(3, shared_port), config=f'commands.install = "{install}"')
    saving = site.pool["wn001"].add_job(sends_files_on_evict=True)
    plain = site.pool["wn002"].add_job()
    run = site.submit("upgrade")
    site.await_waiting(run, "wn002", "1 job")
    site.pool["wn002"].end_job(plain)

    assert site.settled(run).state == "succeeded"
    assert [each.detail for each in site.pool.log if each.what == "evicted"] == [saving.id]
    assert all_as_found(site)
    assert {host.build for host in site.pool.hosts.values()} == {NEW_BUILD}


def test_a_paused_run_starts_nothing_until_it_is_resumed(site):
    job = site.pool["wn001"].add_job()
    run = site.submit("reboot wn001")
    site.await_waiting(run, "wn001", "1 job")
    site.cli("pause", str(run))
    site.await_status(run, "^paused$")
    site.pool["wn001"].end_job(job)
    time.sleep(2)
    assert not site.pool.hosts_that("rebooted")

    site.cli("resume", str(run))
    site.cli("watch", str(run))
    assert site.pool.hosts_that("rebooted") == ["wn001"]


def test_a_pause_does_not_use_up_a_hosts_patience(new_site):
    site = new_site(config='timeouts.unreachable = "4s"')
    host = site.pool["wn001"]
    site.pool.when("closed", lambda: setattr(host, "cut", True))
    run = site.submit("vacate wn001")
    until(lambda: site.lane(run, "wn001").faults, 60, "a fault")
    site.command("pause", run)
    time.sleep(5)
    faults = site.lane(run, "wn001").faults
    site.command("resume", run)
    until(lambda: site.lane(run, "wn001").faults > faults, 60, "another try")
    host.cut = False

    assert site.settled(run).state == "succeeded"


def test_cancel_reopens_draining_hosts_and_finishes_the_one_in_mid_install(site):
    site.pool["wn001"].seconds["install"] = 2
    for name in ("wn002", "wn003"):
        site.pool[name].add_job()
    assert site.run("offline wn003 --reason disk").state == "succeeded"
    run = site.submit("rolling-upgrade wn[001-003] --max-out 3")
    until(lambda: site.pool.hosts_that("ran", "install"), 60, "the install")
    site.command("cancel", run)

    assert site.settled(run).state == "cancelled"
    assert [host.build for host in site.pool.execute] == [NEW_BUILD, OLD_BUILD, OLD_BUILD]
    assert all_as_found(site, but=["wn003"])
    assert site.pool["wn003"].gates["STARTD"][site.ledger.site].reason == "disk (root)"
    assert not site.pool.hosts_that("evicted")


def test_cancel_in_mid_upgrade_removes_the_setting_from_a_host_when_it_returns(site):
    lost = site.pool["wn002"]
    lost.seconds["install"] = 1
    site.pool.when("ran", lambda: setattr(lost, "cut", True), host="wn002")
    run = site.submit("upgrade")
    until(lambda: lost.cut, 60, "the install")
    site.command("cancel", run)

    assert "daemons off remains on wn002" in site.settled(run).status
    assert all_as_found(site, but=["wn002"])
    lost.cut = False
    until(lambda: not lost.dropins[site.ledger.site].swap, 60, "the setting to go")
    assert f"run {run}" in lost.dropins[site.ledger.site].gate.reason


def test_a_failed_execute_host_is_left_off_and_named_until_a_retry(site):
    site.pool["wn002"].failing.add("install")
    report = site.cli("upgrade", "--yes", status=1).stdout
    assert "Not done on wn002" in report
    assert all_as_found(site, but=["wn002"])
    assert not site.pool["wn002"].running

    site.pool["wn002"].failing.clear()
    site.cli("retry", "1")
    site.cli("watch", "1")
    assert all_as_found(site)
    assert sorted(site.pool.hosts_that("ran", "install")) == ["ap", "cm", "wn001", "wn002", "wn002", "wn003"]


def test_past_max_failed_the_run_stops_and_skip_lets_it_go_on(new_site):
    site = new_site(4)
    for name in ("wn002", "wn003"):
        site.pool[name].failing.add("install")
    run = site.run("upgrade --max-failed 1")
    assert "more than --max-failed 1" in run.status
    assert all(verb in run.status for verb in ("retry", "skip", "cancel"))
    assert not site.pool.hosts_that("restarted")

    site.command("skip", run.id, "wn002")
    assert "Not done on wn002,wn003" in site.settled(run.id).status
    assert all_as_found(site, but=["wn002", "wn003"])


def test_no_other_host_is_installed_on_if_the_first_fails(site):
    site.pool["wn001"].failing.add("install")
    run = site.run("upgrade")
    assert "the first host, wn001" in run.status
    assert site.pool.hosts_that("ran", "install") == ["wn001"]

    site.command("cancel", run.id)
    assert "Left offline: wn001" in site.settled(run.id).status
    assert all_as_found(site, but=["wn001"])


def test_a_central_failure_stops_the_run_and_start_takes_over_ahead_of_the_queue(site):
    site.pool["cm"].failing.add("install")
    stopped = site.run("upgrade")
    assert "Stopped: cm failed" in stopped.status
    queued = site.submit("vacate wn001")
    site.await_status(queued, f"behind run {stopped.id}, upgrade, which has stopped")

    site.cli("start")
    assert site.ledger.run(stopped.id).state == "cancelled"
    assert site.settled(queued).state == "succeeded"
    assert all_as_found(site)


def test_cancel_turns_on_a_central_manager_that_was_skipped(site):
    site.pool["cm"].failing.add("install")
    site.configure('timeouts.start = "1s"')
    run = site.run("upgrade").id
    site.command("skip", run, "cm")
    assert "Stopped" in site.settled(run).status  # No master can register.
    site.command("cancel", run)

    assert site.settled(run).state == "cancelled"
    assert site.pool["cm"].as_found


def test_every_problem_is_reported_before_anything_is_touched(site):
    site.pool["wn001"].denies = True
    site.pool["wn002"].ssh_works = False
    site.pool["wn003"].config_error = "line 3 is garbage"
    report = site.cli("upgrade", "--yes", status=1).stdout

    assert all(text in report for text in ("ALLOW_ADMINISTRATOR", "No route to host", "line 3 is garbage"))
    assert not site.pool.hosts_that("closed")


def test_a_host_that_was_dead_before_is_reported_and_one_that_dies_meanwhile_fails(new_site):
    site = new_site(4)
    site.pool["wn003"].power_off()
    site.pool.forget("wn003")
    site.pool.when("ran", site.pool["wn004"].power_off)
    run = site.run("upgrade")

    assert "Not done on wn003,wn004" in run.status
    assert [site.lane(run.id, name).state for name in ("wn003", "wn004")] == ["absent", "failed"]
    assert all_as_found(site, but=["wn003", "wn004"])


def test_a_master_that_never_comes_back_is_named_and_keeps_its_address(new_site):
    site = new_site(SimulatedPool(3, shared_port=False))
    gone = site.pool["wn002"]
    address = gone.address
    site.pool.when("restarted", lambda: setattr(gone, "config_error", "garbage"), host="wn002")

    assert "Not done on wn002" in site.run("upgrade").status
    assert address in site.cli("addresses").stdout
    assert address in site.direct.addresses_file.read_text()


def test_the_ad_from_before_a_restart_does_not_count(site):
    slow = site.pool["wn001"]
    slow.seconds["advertise"] = 3600
    run = site.submit("reboot wn001")
    site.await_waiting(run, "wn001", "its master to register")
    assert slow.name in site.pool.masters

    slow.advertise()
    assert site.settled(run).state == "succeeded"


def test_a_command_to_forty_hosts_has_one_outcome_for_each(new_site):
    site = new_site(40, config='timeouts.start = "2s"')
    site.pool["wn007"].ignores_commands = True
    site.pool["wn031"].cut = True
    report = site.json("offline", "wn[001-040]", "--reason", "cooling", status=1)

    failed = [host["name"] for host in report["hosts"] if host["state"] != "done"]
    assert (len(report["hosts"]), failed) == (40, ["wn007.sim.test", "wn031.sim.test"])
    assert [host.name for host in site.pool.execute if not host.closed] == failed


@pytest.mark.parametrize("cancelled", [False, True])
def test_hooks_run_before_and_after_even_on_cancel(site, cancelled):
    diary = site.folder / "diary"
    site.configure(f"""
        hooks.monitoring = {{ before = "echo silence >>{diary}", after = "echo restore >>{diary}" }}
        hooks.puppet = {{ on = "hosts", before = "touch paused", after = "rm paused" }}
    """)
    host = site.pool["wn001"]
    job = host.add_job()
    run = site.submit("reboot wn001")
    site.await_waiting(run, "wn001", "1 job")
    assert (diary.read_text().split(), host.files) == (["silence"], {"paused"})

    site.command("cancel", run) if cancelled else host.end_job(job)
    assert site.settled(run).state == ("cancelled" if cancelled else "succeeded")
    assert (diary.read_text().split(), host.files) == (["silence", "restore"], set())


def test_a_hook_does_not_keep_a_dead_host_from_being_held_or_forgotten(new_site):
    site = new_site(
        config="""
        hooks.note = { on = "hosts", after = "note" }
        hooks.puppet = { on = "hosts", before = "disable", after = "enable" }
        """
    )
    site.pool["wn002"].ssh_works = False
    site.pool.later(0.3, lambda: setattr(site.pool["wn002"], "ssh_works", True))
    site.direct.inventory()
    site.pool["wn001"].power_off()
    site.run("offline wn001 wn002 --reason disk")
    assert site.ledger.desired()["wn001.sim.test"].holds
    assert site.pool.hosts_that("ran") == ["wn002"] * 3

    assert site.run("remove-host wn001 --gone").state == "succeeded"


def test_a_cancelled_upgrade_turns_on_a_host_whose_setting_could_not_be_written(site):
    site.pool.when("off", lambda: setattr(site.pool["wn001"], "ssh_works", False), "cm")
    run = site.run("upgrade")
    site.pool["wn001"].ssh_works = True
    site.command("cancel", run.id)

    assert site.settled(run.id).state == "cancelled" and not site.pool.hosts_that("ran")
    until(lambda: all_as_found(site), 60, "the pool to be as it was")


def test_a_lane_that_starts_over_in_a_pause_leaves_no_setting_that_would_evict(new_site):
    site = new_site(config='commands.install = "install --restart"')
    host = site.pool["wn001"]
    host.seconds["install --restart"] = 5
    run = site.submit("rolling-upgrade wn001")
    until(lambda: site.pool.hosts_that("ran"), 60, "the install")
    site.command("pause", run)
    site.ledger.change_desired([host.name], lambda _, desired: desired.release_run(run))
    site.await_status(run, "^paused$")

    assert "started-over" in [event.kind for event in site.ledger.events()]
    until(lambda: not host.has_settings, 60, "the setting to go")


def test_a_forced_release_waits_for_the_install_to_end(new_site):
    site = new_site(config='commands.install = "install --restart"')
    host = site.pool["wn001"]
    host.seconds["install --restart"] = 5
    run = site.submit("rolling-upgrade wn001")
    until(lambda: site.pool.hosts_that("ran"), 60, "the install")

    forced = site.run("online wn001 --force")

    assert host.closed and "It is being changed" in site.lane(forced.id, "wn001").remarks[0]
    assert site.settled(run).state == "succeeded" and host.as_found
    story = [each.what for each in site.pool.log if each.host == host.name]
    assert story.count("opened") == 1 and story.index("opened") > story.index("up")


def test_the_plan_points_out_a_hook_for_a_misspelt_workflow(new_site):
    site = new_site(workers=0, config='hooks.puppet = { before = "true", workflows = ["rebot"] }')
    assert "Did you mean reboot?" in " ".join(site.handler.preview(site.request("reboot wn001")).notes)


def test_a_flock_lock_is_free_once_its_run_has_been_trimmed(new_site):
    site = new_site(config='pools = { main.flocks_with = ["far"], far.collector = "cm.sim.test" }', workers=0)
    site.ledger.redis.set(key("flock", "far", "main"), "9999")
    number = site.submit("shutdown")
    host = Batch(site.direct, [Lane(POOL)], site.ledger.run(number)).hosts[0]
    assert FlockCovered(["far"]).check(host) == Done()


def test_a_retry_waits_for_the_run_that_has_the_pool(site):
    site.pool["wn001"].failing.add("health")
    old = site.run("reboot wn001").id
    site.pool["wn001"].failing.clear()
    job = site.pool["wn002"].add_job()
    newer = site.submit("upgrade")
    site.await_waiting(newer, "wn002", "1 job")

    site.command("retry", old)
    site.await_status(old, f"behind run {newer}")
    site.pool["wn002"].end_job(job)
    assert site.settled(old).ended > site.settled(newer).ended
    assert all_as_found(site)


@pytest.mark.parametrize("command", ["reboot", "health"])
def test_a_command_that_leaves_the_config_in_mid_run_fails_its_step_by_name(site, command):
    host = site.pool["wn001"]
    job = host.add_job()
    run = site.submit("reboot wn001")
    site.await_waiting(run, "wn001", "1 job")

    text = site.config_file.read_text()
    site.config_file.write_text(text.replace(f'"{command}" = "{command}"', '"other" = "true"'))
    host.end_job(job)

    assert site.settled(run).state == "failed" and host.closed
    assert site.lane(run, "wn001").why == f"the config has no command named {command}"


def test_a_silent_host_is_waited_for_and_not_taken_for_dead(new_site):
    site = new_site(config='timeouts.unreachable = "30s"')
    host = site.pool["wn002"]
    host.cut = True
    run = site.submit("upgrade")
    site.await_waiting(run, "wn002", "another try")
    time.sleep(3)
    host.cut = False
    assert site.settled(run).state == "succeeded" and host.build == NEW_BUILD


def test_only_an_admins_preview_tries_a_proposed_config_on_the_hosts(new_site):
    site = new_site(workers=0)
    operator = Caller("ana", "operator", "api")
    request = site.request("reconfig wn001 --set A=1", operator)
    site.handler.preview(request)
    for_planning = set(site.pool.calls)

    _, view = site.handler.show(request, operator, is_dry_run=True)
    assert "once an admin has approved it" in view.notes[-1] and set(site.pool.calls) == for_planning
    _, view = site.handler.show(request, ADMIN, is_dry_run=True)
    assert view.problems and "script" in set(site.pool.calls) - for_planning
