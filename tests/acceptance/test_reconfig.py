"""`reconfig` on real daemons, judged by their own values and by the jobs' event logs."""

import os
import shutil
import signal

from sandbox import jobs, until
from tests.acceptance.judging import detached, our_files, stays_idle, wait_for_text

SHARED = "/shared/condor_config.global"
LOCAL = "/etc/condor/condor_config.local"
DROPINS = "/etc/condor/config.d"
# Holds a master in the midst of reading its config, for as long as /shared/stall exists.
STALL = """#!/bin/sh
[ "$(cat /proc/$PPID/comm)" = condor_master ] && [ -e /shared/stall ] || exit 0
echo reading >/shared/stall
while [ -e /shared/stall ]; do sleep 0.1; done
"""


def config_files(lab):
    return {
        host: lab.on(host, f"cd {DROPINS} && sha256sum {SHARED} {LOCAL} $(ls -A); true") for host in lab.hosts
    }


def live(lab, host, name, daemon="startd"):
    return lab.on(host, f"condor_config_val -{daemon} {name} 2>&1; true")


def outcomes(run):
    return {lane["name"].partition(".")[0]: lane["state"] for lane in run["hosts"]}


def assert_undisturbed(*running):
    assert [(job.running, job.starts, job.evictions) for job in running] == [(True, 1, 0)] * len(running)


def test_a_bad_config_kills_no_job_and_changes_no_file(new_lab, keeper, tmp_path):
    lab = new_lab(workers=2)
    run = keeper(lab)
    running = [jobs.plain(lab, host=host) for host in lab.workers]
    for job in running:
        job.wait_running()
    before = config_files(lab)
    (junk := tmp_path / "junk").write_text("FINE = 1\nthis is no setting\n")

    for arguments, cause in [
        (["all", "--file", str(junk)], "line 2 of its own settings"),
        (["all", "--set", "START=(Memory >"], "START = (Memory > is not an expression"),
        (["all", "--set", "START=(Memory >", "--into", SHARED], SHARED),
        (["wn001", "--set", "UPDATE_INTERVAL=often"], "often is not INT"),
        (["wn001", "--set", "DAEMON_LIST=MASTER"], "would stop its startd"),
        (["wn001", "--set", "DAEMON_LIST=MASTER, STARTD, STRATD"], "STRATD, which is no daemon"),
        (["wn001", "--set", "A=1", "--into", "/etc/motd"], "not one of its config files"),
    ]:
        assert cause in run("reconfig", *arguments, status=1).stdout

    # This fault shows only once the daemons have read it.
    locked_out = run("reconfig", "ap", "--set", "ALLOW_ADMINISTRATOR=nobody@nowhere", status=1)
    assert "The old file is back" in locked_out.stdout
    until(lambda: "admin@" in live(lab, "ap", "ALLOW_ADMINISTRATOR", "schedd"), 30, "the old access")
    assert config_files(lab) == before

    # Someone else's fault, already on the disk.
    for fault in ("this is no setting", "START = (Memory >"):
        lab.write("wn001", f"{DROPINS}/50-theirs.config", f"{fault}\n")
        assert "50-theirs.config" in run("reconfig", "wn001", status=1).stdout
    lab.on("wn001", f"rm {DROPINS}/50-theirs.config")

    # A new master binary, or the same one installed again.
    lab.on("wn001", "copy-binaries")
    lab.on("wn002", "touch /usr/sbin/condor_master")
    report = run("reconfig", "wn001", "wn002", "--set", "COLOUR=red").stdout
    assert "wn001,wn002: Its master was left out" in report
    assert [live(lab, host, "COLOUR") for host in lab.workers] == ["red", "red"]
    lab.on("cm", "condor_off -collector")
    until(lambda: "collector" not in lab.daemons("cm"), 60, "the collector to stop")
    assert "Its master was left out" in run("reconfig", "wn002").stdout
    assert all("was modified" not in lab.on(host, "cat /var/log/condor/MasterLog") for host in lab.workers)

    lab.on("wn002", f"mount --bind -o ro {DROPINS} {DROPINS}")
    assert "read-only" in run("reconfig", "wn002", "--set", "COLOUR=blue", status=1).stdout
    assert live(lab, "wn002", "COLOUR") == "red"
    assert_undisturbed(*running)


def test_a_config_that_parses_is_still_refused_if_it_would_do_harm(new_lab, keeper):
    lab = new_lab(workers=2, config="POLLING_INTERVAL = 1")
    run = keeper(lab)
    job = jobs.plain(lab, host="wn001").wait_running()
    before = config_files(lab)

    for host, settings, cause in [
        ("wn001", ["SLOT_WEIGHT=(Cpus +"], "line 1 of its own settings"),
        ("wn001", ["UPDATE_INTERVAL=5 * MINUTE"], "line 1 of its own settings"),
        ("wn001", ['PREEMPT=TARGET.Owner == "alice"'], f"#{job.id} (alice)"),
        ("wn001", ["STARTD_ATTRS=Rack", 'Rack="r4" # front'], "line 2 of its own settings"),
        ("wn001", ["START=Tru"], "would take no job"),
        ("wn001", ["JOB_RENICE_INCREMENT=5G"], "line 1 of its own settings"),
        ("wn001", ["CONDOR_HOST=typo"], "would not reach its collector"),
        ("ap", ['SYSTEM_PERIODIC_REMOVE=Owner == "alice"'], f"#{job.id} (alice)"),
        ("ap", ["SYSTEM_PERIODIC_HOLD=GPUsMemoryUsage < 100"], f"#{job.id} (alice)"),  # Not reported.
        ("ap", ["MAX_JOBS_RUNNING=0"], f"#{job.id} (alice)"),
    ]:
        request = "reconfig", host, *(word for each in settings for word in ("--set", each))
        assert cause in run(*request, "--dry-run", status=1).stdout
        assert cause in run(*request, status=1).stdout
    assert config_files(lab) == before

    # Faults in the site's own files, which poolkeeper cannot put back.
    shared = (lab.shared / "condor_config.global").read_text()
    for fault, cause in [("CONDOR_HOST = typo", "would not reach"), ("DENY_ADMINISTRATOR = *", "old access")]:
        (lab.shared / "condor_config.global").write_text(f"{shared}\n{fault}\n")
        assert cause in run("reconfig", "all", status=1).stdout
    (lab.shared / "condor_config.global").write_text(shared)
    assert jobs.plain(lab, host="wn002", seconds=1).wait_done()
    assert_undisturbed(job)

    report = run("reconfig", "all", "--set", 'PREEMPT=TARGET.Owner == "alice"', "--jobs", "evict").stdout
    assert f"evicts 1 job: {lab.fqdn('ap')}#{job.id}" in report
    until(lambda: job.evictions, 30, "the eviction")


def test_daemons_change_their_port_by_a_restart_and_never_by_a_reconfig(new_lab, keeper):
    lab = new_lab(workers=1)
    run = keeper(lab)
    run("reconfig", "wn001", "--set", "USE_SHARED_PORT=TRUE")
    run("reconfig", "wn001", "--unset", "USE_SHARED_PORT")

    for shared in (False, True):
        run("offline", "wn001", "--reason", "a new port")
        lab.write("wn001", LOCAL, f"USE_SHARED_PORT = {shared}\n")
        assert "would change their addresses" in run("reconfig", "wn001", status=1).stdout
        run("restart", "wn001", "--yes")
        run("online", "wn001")
        jobs.plain(lab, seconds=1).wait_done()


def test_changes_go_live_and_each_host_has_its_own_outcome(new_lab, keeper):
    lab = new_lab(workers=3)
    run = keeper(lab)
    job = jobs.plain(lab, host="wn001").wait_running()
    lab.on("cm", "mkdir /shared/config.d")
    for host in ("wn001", "wn002"):
        lab.on(host, f"cp {DROPINS}/* /shared/config.d && mount --bind /shared/config.d {DROPINS}")
    before = config_files(lab)

    report = run("reconfig", "wn001", "--set", "COLOUR=red", "--set", "NUM_CPUS=3").stdout
    assert "NUM_CPUS takes effect only after a restart" in report
    run("reconfig", "wn002")
    assert live(lab, "wn001", "COLOUR") == "red"
    assert "Not defined" in live(lab, "wn002", "COLOUR")
    assert (
        "NUM_CPUS is still set" in run("reconfig", "wn001", "--unset", "COLOUR", "--unset", "num_cpus").stdout
    )
    assert config_files(lab) == before

    lab.write("wn003", LOCAL, "SHAPE = round, but not quite\n")
    assert f"overridden at {LOCAL}" in run("reconfig", "wn003", "--set", "SHAPE=round", status=1).stdout
    report = run("reconfig", "all", "--set", "SHAPE=round", "--into", SHARED).stdout
    assert f"wn003: SHAPE is overridden at {LOCAL}" in report
    assert lab.on("cm", f"grep -c SHAPE {SHARED}") == "1"
    assert [live(lab, "ap", "SHAPE", "schedd"), live(lab, "cm", "SHAPE", "negotiator")] == ["round"] * 2

    run("offline", "wn003", "--reason", "bad disk")
    run("reconfig", "wn003", "--set", "START=Memory > 1")
    assert "Memory > 1" in live(lab, "wn003", "START")
    run("reconfig", "wn003", "--set", "START=True", "--into", LOCAL)
    assert stays_idle(lab, jobs.plain(lab, host="wn003"))

    # One host refuses the command, and another is lost.
    lab.write("wn002", LOCAL, "ALLOW_ADMINISTRATOR = nobody@nowhere\n")
    lab.on("wn002", "systemctl reload condor")
    until(lambda: "nobody" in live(lab, "wn002", "ALLOW_ADMINISTRATOR", "master"), 30, "the denial")
    lab.cut("wn003")
    result = run.json("reconfig", "all", "--set", "SIZE=9", status=1)
    assert outcomes(result) == {
        "cm": "done",
        "ap": "done",
        "wn001": "done",
        "wn002": "failed",
        "wn003": "absent",
    }
    assert live(lab, "wn001", "SIZE") == "9"
    assert_undisturbed(job)


def test_a_host_whose_startd_misses_one_question_is_not_left_out(new_lab, keeper):
    lab = new_lab(workers=1)
    run = keeper(lab)
    run("status")
    lab.on("wn001", "pkill -STOP -x condor_startd")

    number = detached(run, "reconfig", "wn001", "--set", "SIZE=9")
    wait_for_text(run, number, "another try: no answer")
    lab.on("wn001", "pkill -CONT -x condor_startd")

    run("watch", number)
    assert live(lab, "wn001", "SIZE") == "9"


def test_a_value_that_does_not_go_live_is_not_success_and_cancel_takes_it_back(new_lab, keeper):
    runtime = "COLOUR = grey\nENABLE_RUNTIME_CONFIG = True\nSTARTD.SETTABLE_ATTRS_ADMINISTRATOR = COLOUR"
    lab = new_lab(workers=1, config=runtime)
    run = keeper(lab, '[ssh]\nuser = "ops"\nsudo = true')
    lab.on("wn001", "condor_config_val -startd -rset 'COLOUR = green' && condor_reconfig -daemon startd")
    until(lambda: live(lab, "wn001", "COLOUR") == "green", 30, "the runtime value")
    assert "has COLOUR from elsewhere" in run("reconfig", "wn001").stdout

    number = detached(run, "reconfig", "wn001", "--set", "COLOUR=red")
    wait_for_text(run, number, "take effect on COLOUR in its startd")
    assert our_files(lab)
    run("cancel", number)
    run("watch", number, status=1)
    assert not our_files(lab)
    until(lambda: live(lab, "wn001", "COLOUR", "master") == "grey", 30, "the old value")

    # As in a container that forbids mount namespaces.
    lab.write("wn001", "/usr/local/sbin/unshare", "#!/bin/sh\nexit 1\n", 0o755)
    assert "The old file is back" in run("reconfig", "wn001", "--set", "START=(Memory >", status=1).stdout
    assert not our_files(lab)
    run("reconfig", "wn001", "--set", "SHAPE=round")
    assert live(lab, "wn001", "SHAPE") == "round"


def test_a_worker_that_dies_while_the_daemons_read_a_change_loses_nothing(new_lab, keeper):
    lab = new_lab(workers=1)
    run = keeper(lab)
    job = jobs.plain(lab).wait_running()
    lab.write("wn001", "/stall", STALL, 0o755)
    lab.write("wn001", LOCAL, "include command : /stall\n")

    def reconfig_with_a_kill(*arguments, status):
        (lab.shared / "stall").touch()
        (lab.shared / "stall").chmod(0o666)
        number = detached(run, "reconfig", "wn001", *arguments)
        until((lab.shared / "stall").read_text, 120, "the master to read its config")
        os.kill(int((run.state_dir / "worker-main.pid").read_text()), signal.SIGKILL)
        (lab.shared / "stall").unlink()
        return run("watch", number, status=status).stdout

    run("reconfig", "wn001")
    run("service", "stop")
    ledger = run.state_dir / "appendonlydir"
    backup = shutil.copytree(ledger, run.folder / "backup")

    report = reconfig_with_a_kill("--set", "COLOUR=red", "--set", "NUM_CPUS=3", status=0)
    assert live(lab, "wn001", "COLOUR") == "red"
    assert "NUM_CPUS takes effect only after a restart" in report

    # The next run gets the same number, and must not put back the last one's copy of the file.
    run("service", "stop")
    shutil.rmtree(ledger)
    backup.rename(ledger)
    before = config_files(lab)
    report = reconfig_with_a_kill("--set", "ALLOW_ADMINISTRATOR=nobody@nowhere", status=1)
    assert "The old file is back" in report and config_files(lab) == before
    until(lambda: "admin@" in live(lab, "wn001", "ALLOW_ADMINISTRATOR"), 30, "the old access")
    assert_undisturbed(job)
