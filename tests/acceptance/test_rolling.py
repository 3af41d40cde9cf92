"""Rolling work on live pools."""

import threading

import pytest

from sandbox import Host, jobs, until
from tests.acceptance.judging import (
    assert_upgraded,
    detached,
    is_closed,
    lanes,
    our_files,
    running_daemons,
    state_of,
    stays_idle,
    wait_for_text,
)
from tests.acceptance.variants import variant

COUNTED_REBOOT = {"reboot": "hostname -s >>/shared/reboots; reboot"}


def reboots(lab):
    return (lab.shared / "reboots").read_text().split()


def test_a_rolling_reboot_under_load_evicts_nothing_and_keeps_its_limit(new_lab, keeper):
    """Scenarios 1 and 22 too: the collector keeps each host's ads from before its reboot."""
    lab = new_lab(workers=4, config="NUM_CPUS = 2")
    (lab.shared / "config.d").mkdir()
    for host in lab.hosts:
        lab.write(host, "/etc/condor/condor_config.local", "LOCAL_CONFIG_DIR = /shared/config.d\n")
    # Gates are kept in the shared folder, where they can be counted even while their host is down.
    k = keeper(lab, 'dropin_dir = "/shared/config.d"', commands=COUNTED_REBOOT)
    k("offline", "wn004", "--reason", "bad disk")
    boots, stream = {host: lab.boot_id(host) for host in lab.workers}, jobs.stream(lab, at_once=6, seconds=4)
    stream.wait_completed(1)
    most_out, over = 0, threading.Event()

    def count_out():
        nonlocal most_out
        while not over.wait(0.05):
            texts = [path.read_text() for path in (lab.shared / "config.d").glob("zz-*") if path.exists()]
            most_out = max(most_out, sum("(run " in text for text in texts))

    threading.Thread(target=count_out, daemon=True).start()
    try:
        k("reboot", "wn[001-004]", "--max-out", "2", "--yes")
    finally:
        over.set()

    assert most_out == 2 and sorted(reboots(lab)) == lab.workers
    for host in lab.workers:
        assert lab.boot_id(host) != boots[host]
        listed = lab.on("cm", f"condor_status -master {lab.fqdn(host)} -af MyAddress")
        assert listed == lab.on(host, "head -1 /var/log/condor/.master_address")
    stream.wait_completed(1).stop()
    assert (stream.evictions, stream.restarted) == (0, [])
    found = state_of(k, "wn004")
    assert (found["state"], [hold["reason"] for hold in found["holds"]]) == ("offline", ["bad disk"])


def test_a_draining_host_takes_only_jobs_that_fit_and_never_reboots_under_one(new_lab, keeper):
    """Scenarios 8, 13 and 16."""
    lab = new_lab(workers=1)
    k = keeper(lab, commands=COUNTED_REBOOT)
    long = jobs.plain(lab, extra="allowed_job_duration = 3600").wait_running()

    run = detached(k, "reboot", "wn001")
    wait_for_text(k, run, f"#{long.id} (alice), due to end by")
    too_long, unlimited = jobs.plain(lab, extra="allowed_job_duration = 7200"), jobs.plain(lab)
    fits = jobs.plain(lab, extra="allowed_job_duration = 600").wait_running()
    assert (too_long.starts, unlimited.starts) == (0, 0)

    # Someone opens the gate behind the run's back, and jobs land just as the host would be empty.
    k("pause", run)
    k("service", "stop")
    lab.on("wn001", "rm /etc/condor/config.d/zz-poolkeeper-* && condor_reconfig")
    for job in (too_long, unlimited):
        job.wait_running()
    for job in (long, fits, too_long):
        job.finish()
    k("resume", run)
    wait_for_text(k, run, f"#{unlimited.id} (alice)")
    assert is_closed(lab, "wn001")

    k("cancel", run)
    k("watch", run, status=1)
    assert not is_closed(lab, "wn001") and not our_files(lab) and not (lab.shared / "reboots").exists()
    assert unlimited.finish().evictions == 0


@pytest.mark.parametrize("htcondor", ["23", variant("25")])
def test_doctor_offers_the_limit_that_jobs_declare_and_a_draining_host_goes_by_it(new_lab, keeper, htcondor):
    lab = new_lab(workers=1, htcondor=htcondor)
    k = keeper(lab)
    long = jobs.plain(lab, extra='+JobFlavour = "microcentury"').wait_running()
    jobs.plain(lab, extra="+MaxWallTimeMins = 5\nhold = true")
    diagnosis = k.json("doctor")
    assert diagnosis["job_limits"] == "0% of 2 queued jobs declare a limit. By other attributes too, 100% do."
    offered = diagnosis["findings"][0]["fix"].partition("[jobs]: ")[2]
    assert f"# {offered}" in k("init", "--print").stdout

    k.configure(f'[jobs]\n{offered}\nlongest = "30m"')
    run = detached(k, "reboot", "wn001")
    wait_for_text(k, run, f"#{long.id} (alice), due to end by")
    too_long = [jobs.plain(lab, extra=each) for each in ("+MaxWallTimeMins = 90", '+JobFlavour = "workday"')]
    lab.on("wn001", "condor_reconfig")  # So that the gate's file is read too.
    for declared in ("+MaxWallTimeMins = 20", '+JobFlavour = "espresso"', ""):
        jobs.plain(lab, extra=declared).wait_running().finish()
    assert stays_idle(lab, *too_long) and not long.evictions


def test_a_rolling_upgrade_keeps_jobs_running_through_the_access_points_restart(new_lab, keeper):
    lab = new_lab(workers=2)
    k = keeper(lab, commands={"health": "condor_who -quick | grep -q 'IsReady = true'"})
    before = running_daemons(lab)
    k("rolling-upgrade", "wn[001-002]", "--yes")
    leased = jobs.plain(lab).wait_running()
    fragile = jobs.plain(lab, extra="job_lease_duration = 300").wait_running()
    local = jobs.local(lab).wait_running()  # Last, or it would seem to have submitted the others.

    run = detached(k, "rolling-upgrade", "cm", "ap")
    wait_for_text(k, run, f"#{fragile.id} (alice)")
    assert lab.builds("cm")["master"] == lab.builds("ap")["master"] == lab.old_build
    for job in (local, fragile):
        job.finish()
    k("watch", run)

    assert_upgraded(lab, before)
    assert [(job.finish().starts, job.evictions) for job in (leased, local, fragile)] == [(1, 0)] * 3


def test_central_hosts_reboot_last_and_only_while_the_other_is_healthy(new_lab, keeper):
    both = "COLLECTOR_HOST = cm.$(UID_DOMAIN), cm2.$(UID_DOMAIN)"
    lab = new_lab(workers=2, config=both, extra={"cm2": Host("collector")})
    collectors = f'[pools.main]\ncollector = ["{lab.fqdn("cm")}", "{lab.fqdn("cm2")}"]\n'
    k = keeper(lab, collectors, commands=COUNTED_REBOOT)
    for host in ("ap", *lab.workers):
        lab.on(host, "condor_reconfig")  # Its first ads may have come before one of the collectors was up.
    job = jobs.plain(lab, host="wn002").wait_running()
    k("status")
    lab.on("cm2", "condor_off -collector")

    run = detached(k, "reboot", "cm", "ap", "wn001")
    wait_for_text(k, run, "the other central manager", 240)
    assert reboots(lab) == ["wn001", "ap"]
    lab.on("cm2", "condor_on -collector")
    k("watch", run)

    assert reboots(lab) == ["wn001", "ap", "cm"]
    assert (job.finish().starts, job.evictions) == (1, 0)


def test_roll_picks_hosts_and_keeps_a_sick_one_offline(lab, keeper):
    """Scenarios 9 and 11, as the startds see them."""
    commands = {"patch": "rm /pending", "pending": "[ -e /pending ]", "health": "[ ! -e /sick ]"}
    k = keeper(lab, '[timeouts]\nhealth = "2s"\n', commands=commands)
    lab.on("wn001", "touch /pending")
    lab.on("wn002", "touch /pending /sick")

    run = str(k.json("roll", "patch", "wn[001-003]", "--if", "pending", "--yes", status=1)["id"])

    found = lanes(k, run)
    assert [found[host]["state"] for host in lab.workers] == ["done", "failed", "done"]
    assert "Passed over" in found["wn003"]["remarks"][0]
    assert [is_closed(lab, host) for host in lab.workers] == [False, True, False]
    lab.on("wn002", "rm /sick")
    k("retry", run)
    k("watch", run)  # A second run of the command would fail, with nothing to remove.
    until(lambda: not is_closed(lab, "wn002"), 10, "wn002 to reopen")

    # A startd remembers its gate, so with the ledger lost, removing the gate's file won't do.
    job = jobs.plain(lab).wait_running()
    wait_for_text(k, detached(k, "shutdown"), "1 job")
    k("service", "stop")
    empty = next(host for host in lab.workers if host != job.host)
    fixes = [each["fix"] for each in keeper(lab).json("doctor", empty, status=1)["findings"]]
    lab.on(empty, next(fix for fix in fixes if "condor_reconfig" in fix).partition("there: ")[2])
    until(lambda: not is_closed(lab, empty), 30, "the host to reopen")


def test_rolling_work_leaves_no_trap_behind(new_lab, keeper):
    """A new binary, a hand-made drain, a site's own daemon, a trial host, and an install that fails."""
    monitor = "MON = /bin/sleep\nMON_ARGS = infinity\nDAEMON_LIST = MASTER STARTD MON"
    lab = new_lab(workers=2, extra={"wn002": Host("execute", monitor)})
    k = keeper(lab, commands={"install": "[ ! -e /fails ] && copy-binaries"})

    k("roll", "install", "wn001", "--yes")
    assert set(lab.builds("wn001").values()) == {lab.new_build}

    lab.on("cm", f"condor_drain -reason bad-disk {lab.fqdn('wn002')}")
    until(lambda: lab.slots("wn001")[0]["CondorVersion"] == lab.new_build, 30, "wn001's new ads")
    report = k("rolling-upgrade", "wn001", "wn002", "--yes").stdout
    assert "wn001: Already on" in report and set(lab.builds("wn002").values()) == {lab.new_build}
    assert is_closed(lab, "wn002") and state_of(k, "wn002")["holds"][0]["reason"] == "bad-disk"

    job = jobs.plain(lab).wait_running()
    lab.on("ap", "touch /fails")
    k("rolling-upgrade", "ap", "--yes", status=1)
    assert "schedd" in lab.daemons("ap") and job.finish().evictions == 0

    k("cancel", "3")
    later = str(lab.major + 1)
    assert f"not on {later}" in k("rolling-upgrade", "wn001", "--to", later, "--yes", status=1).stdout
    # None of the real checks can fail on this build. Like this stand-in, they would exit 0 if one did.
    lab.write("wn001", "/usr/bin/condor_upgrade_check", "#!/bin/sh\necho Error: GSI is gone\n", 0o755)
    assert (
        "condor_upgrade_check objects"
        in k("rolling-upgrade", "wn001", "--to", later, "--yes", status=1).stdout
    )
