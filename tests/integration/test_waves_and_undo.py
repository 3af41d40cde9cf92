"""The proof's place in each workflow, waves and their soaks, and undo."""

import time

import pytest

from poolkeeper.errors import Refused
from poolkeeper.pool.condor.job import JobStart
from sandbox import until
from sandbox.simulated import NEW_BUILD, OLD_BUILD

BROKEN = 'commands = { install = "install --broken", rollback = "rollback", mend = "mend" }'
SOUND = 'commands = { rollback = "rollback", mend = "mend" }'


def history(site, **failing):
    """Twenty jobs have ended on each host."""
    site.pool.attempts = [
        JobStart(
            "ana",
            "analysis",
            host.name,
            0,
            600,
            trouble="exit status 1" * (n < failing.get(host.name[:5], 0)),
        )
        for host in site.pool.execute
        for n in range(20)
    ]


def builds(site):
    return {host.build for host in site.pool.hosts.values()}


def all_as_found(site):
    return all(host.as_found for host in site.pool.hosts.values())


@pytest.mark.parametrize("line", ["reboot all", "restart all", "roll mend all", "repair mend all", "upgrade"])
def test_each_changed_host_runs_a_test_job_before_it_reopens(new_site, line):
    site = new_site(config=SOUND)
    assert site.run(line).status == "Done on 5 hosts."
    for host in site.pool.execute:
        story = [each.what for each in site.pool.log if each.host == host.name]
        assert [what for what in story if what in ("closed", "tested", "opened")] == [
            "closed",
            "tested",
            "opened",
        ]
    assert not site.pool.test_jobs


@pytest.mark.parametrize("line", ["reboot wn[001-003]", "upgrade"])
@pytest.mark.parametrize(("prove", "tested"), [("first", 1), ("none", 0)])
def test_the_request_can_ask_for_less_proof(site, line, prove, tested):
    assert site.run(f"{line} --prove {prove}").state == "succeeded"
    assert len(site.pool.hosts_that("tested")) == tested and all_as_found(site)


def test_the_hosts_of_an_upgrade_share_one_submission(new_site):
    site = new_site(20)
    assert site.run("upgrade").state == "succeeded"
    assert len(site.pool.hosts_that("submitted")) == 1 and len(site.pool.hosts_that("tested")) == 20


def test_an_upgrade_reopens_the_sound_hosts_however_many_fail_and_cancel_reopens_no_other(new_site):
    site = new_site(4)
    for host in site.pool.execute[:3]:
        host.breaks_jobs = "no scratch"
    run = site.run("upgrade")
    assert "Not done on wn[001-003]" in run.status and run.ended
    site.command("cancel", run.id)
    site.settled(run.id)

    assert [host.closed for host in site.pool.execute] == [True, True, True, False]
    assert "no scratch" in site.json("status", "wn001")["hosts"][0]["holds"][0]["reason"]


def test_a_worker_that_dies_in_mid_proof_leaves_no_test_job(new_site):
    site = new_site(workers=1)
    site.pool.when("tested", site.workers[0].kill)
    run = site.submit("reboot wn001")
    site.workers[0].wait(60)
    site.start_worker()
    assert site.settled(run).status == "Done on 1 host." and not site.pool.test_jobs


def test_a_submit_file_that_is_missing_refuses_the_request(new_site):
    site = new_site(workers=0, config='groups.gpu = { hosts = "wn002", proof.submit_file = "gpu.sub" }')
    site.submit("reboot wn001")
    with pytest.raises(Refused, match=r"gpu\.sub"):
        site.submit("reboot wn002")


def test_the_first_wave_has_a_host_of_each_kind(new_site):
    site = new_site(20, workers=0, config='groups.big = "wn[018-020]"')
    site.pool["wn007"].attributes["TotalGPUs"] = "2"
    plan = site.handler.preview(site.request("reboot wn[001-020] --waves 1,25% --soak 1h"))
    waves = [[name[:5] for name in stage.hosts] for stage in plan.stages if stage.rolling]
    assert waves[0] == ["wn001", "wn007", "wn018"] and list(map(len, waves)) == [3, 2, 15]


def test_a_deadline_is_shared_among_the_waves_and_leaves_time_for_the_soaks(new_site):
    site = new_site(10, workers=0, config='rolling.downtime = "0"')
    plan = site.handler.preview(site.request("reboot wn[001-010] --waves 1,50% --soak 5h --by 20h"))
    hours = [round((stage.rolling.by - time.time()) / 3600) for stage in plan.stages if stage.rolling]
    assert hours == [1, 10, 20]


def test_a_harmless_change_passes_its_soaks(new_site):
    site = new_site(4)
    history(site, wn001=1, wn003=2)
    run = site.run("reboot wn[001-004] --waves 1,2 --soak 2s")

    assert run.state == "succeeded"
    times = [each.time for each in site.pool.log if each.what == "rebooted"]
    assert times[1] - times[0] > 2 and times[2] - times[1] > 2
    assert "In the soak of wave 1, 1 of 20 jobs ended badly" in site.cli("show", str(run.id)).stdout


def test_a_soak_that_finds_harm_stops_the_run_and_an_undo_has_no_waves(new_site):
    site = new_site(4, config=SOUND)
    history(site, wn001=12)
    run = site.run("rolling-upgrade all --waves 1,100% --soak 1h")
    assert "12 of 20 jobs ended badly on the changed hosts, against 0 of 60" in site.cli("show", "1").stdout
    assert site.pool.hosts_that("ran") == ["wn001"]

    undo = site.run(f"undo {run.id}")
    assert undo.state == "succeeded" and site.ledger.run(run.id).state == "cancelled"
    assert (
        builds(site) == {OLD_BUILD} and all_as_found(site) and site.pool.hosts_that("tested") == ["wn001"] * 2
    )


def test_too_little_evidence_asks_and_undoes_nothing(new_site):
    site = new_site(config=SOUND)
    run = site.run("rolling-upgrade wn[001-003] --waves 1 --soak 1s --undo-on-failure")
    assert "too little evidence in the soak of wave 1: 0 jobs ended" in run.status
    assert site.pool.hosts_that("ran") == ["wn001"] and len(list(site.ledger.runs())) == 1

    site.command("retry", run.id)
    assert site.settled(run.id).state == "succeeded"


def test_a_newer_package_between_waves_stops_the_run(new_site):
    site = new_site(config=SOUND)
    later = site.pool["wn002"]
    later.offered = NEW_BUILD.replace("24.0.3", "24.0.4")
    run = site.run("rolling-upgrade wn[001-003] --waves 1,100% --max-out 1")

    assert "24.0.4-1, and the earlier waves 24.0.3-1" in site.lane(run.id, "wn002").why
    assert later.closed and site.pool["wn003"].build == OLD_BUILD


@pytest.mark.parametrize("line", ["rolling-upgrade all", "upgrade"])
def test_a_build_that_breaks_jobs_is_undone_unattended(new_site, line):
    site = new_site(config=BROKEN)
    site.run(f"{line} --undo-on-failure")

    assert site.settled(2).state == "succeeded" and builds(site) == {OLD_BUILD}
    until(lambda: all_as_found(site), 60, "the pool to be as it was")


def test_a_rollback_that_does_not_help_runs_once_and_is_not_undone(new_site):
    site = new_site(
        config=SOUND.replace('"rollback"', '"true"').replace("{", '{ install = "install --broken",')
    )
    site.run("rolling-upgrade all --undo-on-failure")

    assert site.settled(2).state == "failed" and site.pool["wn001"].closed
    assert "left 24.0.3-1, and not 23.9.6-1" in site.lane(2, "wn001").why
    time.sleep(2)
    assert site.pool.hosts_that("ran") == ["wn001"] * 2 and len(list(site.ledger.runs())) == 2
    with pytest.raises(Refused, match="itself an undo"):
        site.submit("undo 2")


def test_what_cannot_be_undone_is_refused_with_the_reason(new_site):
    site = new_site()
    for line, cause in [
        ("reboot all --undo-on-failure", "needs a run that changes a config or installs"),
        ("upgrade --undo-on-failure", "no command named rollback"),
        ("undo 9", "There is no run 9"),
    ]:
        with pytest.raises(Refused, match=cause):
            site.submit(line)
    site.configure(SOUND)
    job = site.pool["wn001"].add_job()
    run = site.submit("rolling-upgrade wn001")
    site.await_waiting(run, "wn001", "1 job")
    assert "is running. Let it end" in site.cli("undo", str(run), status=2).stderr

    site.pool["wn001"].end_job(job)
    site.settled(run)
    site.pool["wn001"].installed = NEW_BUILD.replace("24.0.3", "24.0.4")
    assert "has been given 24.0.4-1 since" in site.cli("undo", str(run), "--dry-run", status=1).stdout


def test_undo_puts_holds_back_as_they_were(site):
    def reasons():
        return [hold.reason for hold in site.ledger.desired()["wn001.sim.test"].holds]

    first, second = site.run("offline wn001 --reason disk"), site.run("offline wn001 --reason fan")
    with pytest.raises(Refused, match="taken offline again since"):
        site.submit(f"undo {first.id}")
    site.run(f"undo {second.id}")
    assert reasons() == ["disk"]

    site.run(f"undo {site.run('online wn001').id}")
    assert reasons() == ["disk"] and site.pool["wn001"].closed
    site.run(f"undo {first.id}")
    assert site.pool["wn001"].as_found

    site.run("offline wn001 --reason disk"), site.run("online wn001")
    site.run("offline wn001 --reason disk")
    with pytest.raises(Refused, match="taken offline again since"):
        site.submit(f"undo {len(list(site.ledger.runs())) - 2}")


def test_a_cancelled_upgrade_proves_the_hosts_that_it_has_changed(new_site):
    site = new_site(config=BROKEN)
    site.pool["wn003"].failing.add("install --broken")
    for host in site.pool.execute:
        host.seconds["install --broken"] = 0.5
    run = site.run("upgrade --max-failed 0")
    site.command("cancel", run.id)

    assert "Left offline: wn[001-003]" in site.settled(run.id).status
    assert set(site.pool.hosts_that("tested")) == {"wn001", "wn002"}


@pytest.mark.parametrize(("others", "is_blamed"), [(["old fault", ""], True), (["new fault"] * 2, False)])
def test_a_host_is_cleared_only_if_two_unchanged_ones_fail_alike(new_site, others, is_blamed):
    site = new_site(4)
    site.pool["wn004"].power_off()
    for host, fault in zip(site.pool.execute, ["new fault", *others], strict=False):
        host.breaks_jobs = fault
    run = site.run("restart wn001 wn002 --max-out 1")

    assert site.pool.hosts_that("restarted") == ["wn001"] and site.pool["wn001"].closed == is_blamed
    assert ("which the run has not changed" in run.status) != is_blamed


def test_a_proof_gives_way_to_a_shutdown_and_is_made_after_start(site):
    host = site.pool["wn001"]
    host.seconds["boot"], host.breaks_jobs = 3600, "no scratch"
    reboot = site.submit("reboot wn001")
    until(lambda: not host.up, 60, "the reboot")
    shutdown = site.submit("shutdown")
    until(lambda: site.pool["ap"].gates["SCHEDD"], 60, "the queue to stop")
    host.boot()

    assert site.settled(shutdown, 15).state == site.run("start").state == "succeeded"
    assert site.settled(reboot).state == "failed" and host.closed


def test_a_cancelled_proof_takes_its_job_out_of_the_queue(site):
    site.pool["wn001"].stop("STARTD")
    run = site.submit("prove wn001")
    until(lambda: site.pool.test_jobs, 60, "the test job")
    site.command("cancel", run)
    assert site.settled(run).state == "cancelled" and not site.pool.test_jobs


def test_a_wave_that_is_taken_up_again_is_not_kept_waiting_by_a_later_one(site):
    jobs = [site.pool[name].add_job() for name in ("wn001", "wn002")]
    run = site.submit("reboot wn001 wn002 --waves 1,100% --max-out 1")
    site.await_waiting(run, "wn001", "1 job")
    site.command("skip", run, "wn001")
    site.await_waiting(run, "wn002", "1 job")
    site.command("retry", run, "wn001")
    site.cli("amend", str(run), "--evict-after", "2d")
    for job in jobs:
        site.pool[job.machine].end_job(job)
    assert site.settled(run).state == "succeeded"


def test_a_host_that_another_run_has_upgraded_meanwhile_is_not_blamed(site):
    job = site.pool["wn001"].add_job()
    site.await_waiting(rolling := site.submit("rolling-upgrade wn001"), "wn001", "1 job")
    site.await_waiting(whole := site.submit("upgrade"), "wn001", "1 job")
    site.pool["wn001"].end_job(job)
    assert site.settled(whole).state == site.settled(rolling).state == "succeeded"
