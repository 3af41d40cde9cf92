"""Inspecting, diagnosing and mending a real pool, and acting on its jobs."""

import re
import shutil
import sys
import tomllib
from pathlib import Path

from sandbox import Host, jobs, until
from tests.acceptance.judging import detached, is_closed, our_files, state_of, wait_for_text

LOCAL = "/etc/condor/condor_config.local"
GUIDE = Path(__file__).parents[2] / "docs/writing-a-workflow.md"


def findings(run, status=1):
    """Each finding's text and fix, by host and subject."""
    found = {}
    for each in run.json("doctor", status=status)["findings"]:
        for host in each["hosts"] or [""]:
            key = host.partition(".")[0], each["subject"]
            found[key] = f"{found.get(key, '')} {each['text']} {each['fix']}"
    return found


def test_doctor_finds_each_fault_even_without_its_ledger(new_lab, keeper):
    lab = new_lab(workers=3)
    run = keeper(lab)
    assert findings(run, status=0) == {}

    lab.write("wn001", LOCAL, "SLOT_WEIGHT = (Cpus +\nHOSTALLOW_ADMINISTRATOR = *\n")
    lab.write("ap", "/usr/local/bin/date", "#!/bin/sh\necho $(($(/bin/date +%s) + 600))\n", 0o755)
    lab.write("wn002", LOCAL, "KEPT = 1\nSTART_DAEMONS = False\n")
    lab.on("wn002", "systemctl restart condor")
    lab.on("wn003", "systemctl stop condor")
    found = findings(run)
    assert found.keys() == {*[("wn001", "config"), ("ap", "clock"), ("wn002", "master"), ("wn003", "master")]}
    assert LOCAL in found["wn001", "config"]
    assert "Use ALLOW_ADMINISTRATOR" in found["wn001", "config"]
    assert "poolkeeper rescue wn002" in found["wn002", "master"]
    assert "dead" in found["wn003", "master"]

    result = run.json("rescue", "wn001", "wn002", "--yes", status=1)
    assert [lane["state"] for lane in result["hosts"]] == ["failed", "done"]
    assert lab.daemons("wn002") == {"master", "startd"}
    assert "sock=" in lab.on("wn002", "head -1 /var/log/condor/.master_address")
    assert lab.on("wn002", f"cat {LOCAL}") == "KEPT = 1"
    assert not our_files(lab)

    # Redis loses its data while one host is held, and another is in mid-upgrade.
    # Its master never comes back on the build that this claims, so the run stays there.
    lab.write("wn002", "/claims", "#!/bin/sh\necho '$CondorVersion: 23.9.7 $'\n", 0o755)
    run.configure(commands={"install": "cp /claims /usr/bin/condor_version"})
    lab.on("wn001", f"rm {LOCAL}")
    run("offline", "wn001", "--reason", "bad disk")
    wait_for_text(run, detached(run, "rolling-upgrade", "wn002", "--max-out", "2"), "its master to come back")
    run("service", "stop")
    shutil.rmtree(run.state_dir)
    lab.on("wn002", "cp /opt/debs/old/usr/bin/condor_version /usr/bin")
    found = findings(run)
    assert "bad disk" in found["wn001", "leftover"]
    assert len(files := our_files(lab)) == 3
    assert all(name in found["wn001", "leftover"] + found["wn002", "leftover"] for name in files)

    lab.on("wn003", "systemctl start condor")
    for host in ("wn001", "wn002"):
        for fix in re.findall(
            r"run there: (rm \S+config(?:; rm -f \S+config; condor_reconfig -daemon \w+)?)",
            found[host, "leftover"],
        ):
            lab.on(host, fix, check=False)
    run("start")
    assert lab.daemons("wn002") == {"master", "startd"}
    assert not any(is_closed(lab, host) for host in lab.workers)

    lab.on("cm", "rm /etc/ssh/keys/root")
    lab.write("ap", LOCAL, "ALLOW_ADMINISTRATOR = nobody@nowhere\n")
    lab.on("ap", "systemctl reload condor")
    run.configure('[ssh]\noptions = ["ControlPath=none"]')  # A kept connection would outlive the key.
    assert findings(run).keys() == {("cm", "ssh"), ("ap", "authorization"), ("ap", "clock")}


def test_init_inspect_repair_and_a_sites_own_workflow(new_lab, keeper):
    lab = new_lab(workers=2)
    run = keeper(lab)
    job = jobs.plain(lab, host="wn001").wait_running()

    init = sys.executable, "-m", "poolkeeper", "--config", run.folder / "new/first.toml", "init"
    lab.on_admin(*init)
    first = (run.folder / "new/first.toml").read_text()
    assert tomllib.loads(first)["pools"]["main"]["collector"] == [lab.fqdn("cm")]
    assert "apt-get" in tomllib.loads(first)["commands"]["install"]
    assert "exists already" in run("init", status=2).stderr
    commands = {"mend": "echo >>/root/mended", "health": "test ! -e /root/sick", "wipe": "touch /root/wiped"}
    run.configure(f'workflows_dir = "own"\n{first}\n[timeouts]\nhealth = "1s"', commands)
    (run.folder / "own").mkdir(mode=0o755)

    lab.write("wn001", LOCAL, "\nNUM_CPUS = 2\n")
    seen = run.json("inspect", "wn001", "num_cpus")
    assert seen["settings"] == [{"name": "NUM_CPUS", "value": "2", "source": f"{LOCAL}, line 2", "live": "4"}]
    assert seen["folders"]["execute"] == lab.on("wn001", "condor_config_val EXECUTE")
    assert seen["version"] in lab.old_build
    assert "Debian" in seen["platform"]
    assert [slot["owner"] for slot in seen["slots"] if slot["job"]] == ["alice"]
    shares = run.json("status", "--setting", "DAEMON_LIST")["shares"]
    assert [(each["name"], len(each["hosts"])) for each in shares[:2]] == [("version", 4), ("DAEMON_LIST", 2)]

    lab.on("wn001", "touch /root/sick")
    failed = run.json("repair", "mend", "wn001", status=1)
    assert is_closed(lab, "wn001")
    lab.on("wn001", "rm /root/sick")
    run("retry", str(failed["id"]))
    run("watch", str(failed["id"]))
    assert not is_closed(lab, "wn001")
    assert lab.on("wn001", "wc -l </root/mended") == "1"
    assert (job.running, job.starts) == (True, 1)

    example, own_step = re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.S)
    assert len(example.splitlines()) < 20
    (run.folder / "own/wipe_scratch.py").write_text(example)
    number = detached(run, "wipe-scratch", "wn001")
    wait_for_text(run, number, "alice")
    waiting = jobs.plain(lab, host="wn001")
    until(lambda: f"held by run {number}" in run("why", waiting.id).stdout, 60, "why to name the run")
    assert not lab.on("wn001", "ls /root/wiped", check=False)
    job.finish()
    run("watch", number)
    assert lab.on("wn001", "ls /root/wiped")
    assert state_of(run, "wn001")["state"] == "online"

    with_step = example.replace("wipe_scratch", "wipe_mounted").replace("Healthy(),", "Mounted(),")
    (run.folder / "own/wipe_mounted.py").write_text(f"{own_step}\n{with_step}")
    number = detached(run, "wipe-mounted", "wn002")
    wait_for_text(run, number, "/scratch to be mounted")
    lab.on("wn002", "mkdir /scratch && mount -t tmpfs tmpfs /scratch")
    run("watch", number)

    lab.on("wn002", "condor_off -daemon startd")
    until(lambda: lab.daemons("wn002") == {"master"}, 60, "the startd to stop")
    assert "STARTD should run, but is off" in run("inspect", "wn002").stdout


def test_jobs_across_access_points(new_lab, keeper):
    lab = new_lab(workers=1, extra={"ap2": Host("access")})
    run = keeper(lab)
    running = jobs.plain(lab, extra="request_cpus = 4").wait_running()
    crowded_out = jobs.plain(lab, access_point="ap2")
    greedy = jobs.plain(lab, extra="request_memory = 99999")

    def listed(*selection, status=0):
        found = run.json("jobs", *selection, status=status)["jobs"]
        return [f"{job['access_point'].partition('.')[0]}#{job['id']}" for job in found]

    assert listed("--owner", "alice") == ["ap#1.0", "ap#2.0", "ap2#1.0"]
    assert listed("wn001") == ["ap#1.0"]
    assert listed("ap", "--state", "idle") == ["ap#2.0"]
    assert listed("--owner", 'bob" || true || "') == []
    assert "Memory >= 99999" in run("why", greedy.id).stdout
    until(lambda: "wn001 are busy" in run("why", "ap2#1.0").stdout, 60, "the collector to show the claim")
    assert "could be" in run("remove-jobs", "1.0", "--yes", status=2).stderr
    assert "No jobs are given" in run("remove-jobs", "--yes", status=2).stderr
    assert "1 idle job of alice: 2.0" in run("remove-jobs", "--state", "idle", "--dry-run").stdout
    assert len(run.json("reschedule")["hosts"]) == 2

    # The sandbox's administrator has no account on the access points.
    assert "denied the removal of 2.0 (alice)" in run("remove-jobs", "2.0", "--yes", status=1).stdout
    denied = str(run.json("remove-jobs", "ap2", "--state", "idle", "--yes", status=1)["id"])
    token = lab.on("cm", f"condor_token_create -identity root@{lab.name}.test")
    (lab.folder / "admin/tokens/admin").write_text(f"{token}\n")
    run("service", "stop")
    lab.on("ap2", f"condor_hold {crowded_out.id}")
    run("retry", denied)
    assert "no longer among those asked for: 1.0" in run("watch", denied).stdout
    endless = jobs.stream(lab, at_once=2)
    run("remove-jobs", "2.0", str(endless.cluster), "--yes", "--reason", "too big")
    assert "too big" in until(lambda: greedy.events(jobs.ABORTED), 30, "the removal")[0][1]
    until(lambda: listed() == ["ap#1.0", "ap2#1.0"], 30, "the whole cluster to go")
    assert not lab.on("ap", f"condor_q -allusers -factory -af ClusterId | grep -x {endless.cluster}; true")

    number = str(run.json("remove-jobs", "ap2", "--yes", "--detach", "--at", "8s")["id"])
    until(lambda: "waiting until" in run("show", number).stdout, 30, "the run to wait")
    lab.on("ap2", "sleep 1")  # Submission times are in whole seconds.
    latecomer = jobs.plain(lab, access_point="ap2")
    run("watch", number)
    assert until(lambda: crowded_out.events(jobs.ABORTED), 30, "the removal")
    assert not latecomer.events(jobs.ABORTED)

    lab.cut("ap2")
    assert listed(status=1) == ["ap#1.0"]
    assert (running.running, running.starts) == (True, 1)
