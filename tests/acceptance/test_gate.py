"""The gate on hosts whose config works against it."""

import time

import pytest

from sandbox import Host, jobs, until
from tests.acceptance.judging import is_closed, our_files, stays_idle
from tests.acceptance.variants import variant

LOCAL = "/etc/condor/condor_config.local"
THEIRS = "/etc/condor/config.d/50-theirs.config"
LAST_WORD = """
START = TRUE
Rack = "r4"
WantedBack = (START =?= False)
STARTD_ATTRS = Rack WantedBack
PREEMPT = WantedBack
POLLING_INTERVAL = 1
"""
TYPED = """
SLOT_TYPE_1 = cpus=1
SLOT_TYPE_1_START = TRUE
NUM_SLOTS_TYPE_1 = 4
"""
PIPED = "LOCAL_CONFIG_FILE = /site-config $(HOSTNAME) |\nuse FEATURE : StaticSlots"


def pid(lab, host, daemon="startd"):
    return lab.on(host, f"pgrep -x condor_{daemon}")


@pytest.mark.parametrize("version", ["23", variant("25")])
def test_no_setting_of_the_sites_defeats_the_gate_and_closing_evicts_nothing(new_lab, keeper, version):
    """A local file with the last word, typed slots, a command for a config, and PREEMPT from START."""
    hosts = {
        "wn001": Host("execute", files={LOCAL: LAST_WORD}),
        "wn002": Host("execute", files={LOCAL: TYPED}),
        "wn003": Host(
            "execute", PIPED, {"/site-config": '#!/bin/sh\necho "START = TRUE"; echo "SAID = $1"\n'}
        ),
        "ap": Host("access", files={LOCAL: "START_LOCAL_UNIVERSE = TRUE\n"}),
    }
    lab = new_lab(extra=hosts, htcondor=version)
    k = keeper(lab)
    running = jobs.plain(lab, host="wn001").wait_running()

    k("offline", "wn[001-003]", "ap", "--reason", "rack work")
    waiting = [*(jobs.plain(lab, host=host, seconds=1) for host in lab.workers), jobs.local(lab, seconds=1)]
    assert stays_idle(lab, *waiting)
    assert lab.on("wn003", "condor_config_val -startd SAID") == "wn003"

    k("online", "wn[001-003]", "ap")
    assert [job.wait_done().starts for job in waiting] == [1] * 4
    assert (running.running, running.starts, running.evictions) == (True, 1, 0)

    hour = int(time.time()) % 86400 + 4 * 3600
    k.configure(f'[quiet.later]\nhosts = "wn[001-003]"\nfrom = {hour % 86400}\nto = {(hour + 600) % 86400}\n')
    k("quiet", "--yes")
    for job in [jobs.plain(lab, host=host, seconds=1) for host in lab.workers]:
        job.wait_done()
    assert running.finish().evictions == 0


@pytest.mark.parametrize("version", [variant("23"), "25"])
def test_a_drain_neither_opens_a_held_host_nor_ends_its_hold(new_lab, keeper, version):
    lab = new_lab(workers=2, config="MAXJOBRETIREMENTTIME = 3600", htcondor=version)
    k = keeper(lab)
    running = jobs.plain(lab, host="wn001").wait_running()
    k("offline", "wn001", "--reason", "bad disk")
    k("service", "stop")

    lab.on("cm", f"condor_drain -start true {lab.fqdn('wn001')}")
    waiting = jobs.plain(lab, host="wn001")
    assert stays_idle(lab, waiting)
    lab.on("cm", f"condor_drain -cancel {lab.fqdn('wn001')}")
    assert stays_idle(lab, waiting) and running.running


def test_a_cancelled_drain_opens_no_host_under_an_install(new_lab, keeper):
    lab = new_lab(workers=1)
    install = "touch /shared/installing; until [ -e /shared/go-on ]; do sleep 0.2; done; copy-binaries"
    k = keeper(lab, commands={"install": install})
    run = k.spawn("upgrade", "--self-restart", "--yes")
    until((lab.shared / "installing").exists, 120, "the install")

    # The queue is stopped too, so only the slot's own word shows that it would turn a flocked job away.
    requirements = "sleep 2; condor_status -direct $(hostname) -af Requirements"
    lab.on("cm", f"condor_drain -cancel {lab.fqdn('wn001')}", check=False)
    assert lab.on("wn001", requirements) == "false"
    forced = k("online", "wn001", "--force")
    assert lab.on("wn001", requirements) == "false" and "It is being changed" in forced.stdout

    (lab.shared / "go-on").touch()
    assert run.wait(200) == 0 and not is_closed(lab, "wn001")


def test_a_fault_that_lies_unread_harms_no_job_and_no_host_restarts_onto_it(new_lab, keeper):
    lab = new_lab(workers=2)
    k = keeper(lab)
    running = [jobs.plain(lab, host=host).wait_running() for host in lab.workers]
    k("offline", "wn001", "--reason", "so that it has the standing term")
    k("online", "wn001")
    before = [(pid(lab, host), lab.boot_id(host)) for host in lab.workers]

    for fault in ("SLOT_WEIGHT = (Cpus +", "UPDATE_INTERVAL = 5 * MINUTE"):
        for host in lab.workers:
            lab.write(host, THEIRS, f"{fault}\n")
        assert f"{THEIRS}, line 1" in k("offline", "wn001", "--reason", "bad disk").stdout
        assert is_closed(lab, "wn001")
        assert f"{THEIRS}, line 1" in k("offline", "wn002", "--reason", "a first time", status=1).stdout
        k("online", "wn001", "wn002")
    assert not is_closed(lab, "wn001")
    assert [(job.finish().starts, job.evictions) for job in running] == [(1, 0)] * 2

    # A running startd ignores these, so only a start can show that they do not fit.
    lab.write("wn001", THEIRS, "SLOT_TYPE_1 = cpus=4\nNUM_SLOTS_TYPE_1 = 2\n")
    assert "does not start" in k("doctor", "wn001", status=1).stdout
    assert "does not start" in k("reboot", "wn001", "--dry-run", status=1).stdout
    assert "does not start" in k("reboot", "wn001", "--yes", status=1).stdout
    assert [(pid(lab, host), lab.boot_id(host)) for host in lab.workers] == before


@pytest.mark.parametrize("version", [variant("23"), "25"])
def test_a_fault_in_the_settings_for_logs_or_addresses_reaches_no_daemon(new_lab, keeper, version):
    lab = new_lab(workers=1, htcondor=version)
    k = keeper(lab)
    job = jobs.plain(lab).wait_running()

    for fault in (
        "MAX_STARTD_LOG = 20 Mb  # changed on Monday",
        "MAX_SHARED_PORT_LOG = plenty",
        "STARTD_LOG = /var/lgo/StartLog",
        "MAX_STARTER_LOG = plenty",
    ):
        lab.write("wn001", THEIRS, f"{fault}\n")
        report = k("reconfig", "wn001", "--dry-run", status=1).stdout
        assert "does not start" in report and f"{THEIRS}, line 1" in report
    for fault, words in [
        ("ENABLE_IPV6 = True\nNETWORK_INTERFACE = 10.77.*", "no IPv6 address"),
        ("STARTD.ENABLE_IPV4 = Ture", "ENABLE_IPV4 is 'Ture'"),
    ]:
        lab.write("wn001", THEIRS, f"{fault}\n")
        assert words in k("reconfig", "wn001", "--dry-run", status=1).stdout

    lab.on("wn001", "install -d -o condor /var/log/condor/own")
    lab.write(
        "wn001", THEIRS, "STARTD_LOG = $(LOG)/own/StartLog\nMASTER_LOG = SYSLOG\nMAX_STARTD_LOG = 1 day\n"
    )
    assert "No trial start" not in k("reconfig", "wn001").stdout
    assert (job.finish().starts, job.evictions) == (1, 0)


def test_a_fault_that_appears_during_a_drain_stops_the_reboot(new_lab, keeper):
    lab = new_lab(workers=1)
    k, boot = keeper(lab), lab.boot_id("wn001")
    job = jobs.plain(lab).wait_running()
    run = k.spawn("reboot", "wn001", "--yes")
    until(lambda: is_closed(lab, "wn001"), 120, "the host to close")

    lab.write("wn001", THEIRS, "SLOT_WEIGHT = (Cpus +\n")
    job.finish()

    assert "Bad slot weight" in run.communicate(timeout=120)[0] and lab.boot_id("wn001") == boot


def test_the_gate_puts_no_one_elses_change_in_force(new_lab, keeper):
    lab = new_lab(workers=1)
    k = keeper(lab)
    job = jobs.plain(lab).wait_running()

    for change, verdict in [
        ("PREEMPT = True", f"#{job.id} (alice)"),
        ("PREEMPT = time() - JobStart > 3600", f"PREEMPT at {THEIRS}"),
        ("CONDOR_HOST = typo", f"CONDOR_HOST at {THEIRS}"),
        ("UPDATE_COLLECTOR_WITH_TCP = False", f"UPDATE_COLLECTOR_WITH_TCP at {THEIRS}"),
        ("START = Memory > 99999", "START"),
    ]:
        lab.write("wn001", THEIRS, f"{change}\n")
        assert verdict in k("offline", "wn001", "--reason", "test", "--dry-run", status=1).stdout
        assert verdict in k("offline", "wn001", "--reason", "test", status=1).stdout
        k("online", "wn001")

    assert jobs.plain(lab, seconds=1).wait_done() and job.finish().evictions == 0


def test_the_gate_takes_away_no_attribute_that_start_needs(new_lab, keeper):
    listed = "STARTD_ATTRS = COLLECTOR_HOST_STRING, StartJobs\n"
    start, value = "START = StartJobs =?= True\n", "StartJobs = True\n"
    lab = new_lab(workers=1, extra={"wn001": Host("execute", files={THEIRS: listed + start + value})})
    k = keeper(lab)

    for slip in (listed, listed + "StarJtobs = True\n", 'STARTD_ATTRS = "StartJobs"\n' + value):
        lab.write("wn001", THEIRS, start + slip)
        assert "has not read" in k("offline", "wn001", "--reason", "test", status=1).stdout
        k("online", "wn001")

    lab.write("wn001", THEIRS, listed + start + value)
    k("offline", "wn001", "--reason", "test")
    k("online", "wn001")
    jobs.plain(lab, seconds=1).wait_done()


def test_jobs_that_get_in_while_puppet_has_purged_the_gate_are_named_and_waited_for(new_lab, keeper):
    lab = new_lab(workers=1)
    k = keeper(lab)
    k("offline", "wn001", "--reason", "bad disk")
    k("service", "stop")
    lab.on("wn001", "sleep 1; rm /etc/condor/config.d/zz-poolkeeper-* && condor_reconfig")
    intruder = jobs.plain(lab).wait_running()

    named = f"Started since its hold: 1 job: {lab.fqdn('ap')}#{intruder.id} (alice)"

    def is_named():
        return any(named in event["text"] for event in k.json("history", "wn001")["events"])

    until(is_named, 90, "the event", every=2)

    assert is_closed(lab, "wn001") and our_files(lab) and intruder.finish().evictions == 0


def test_a_trial_start_touches_nothing_of_the_live_hosts(new_lab, keeper):
    cron = """
        STARTD_CRON_JOBLIST = COUNT
        STARTD_CRON_COUNT_EXECUTABLE = /count
        STARTD_CRON_COUNT_MODE = OneShot
        MACHINE_RESOURCE_INVENTORY_Boards = /inventory
        SLOT1_EXECUTE = /scratch
    """
    scripts = {
        "/count": "#!/bin/sh\necho ran >>/tmp/count\n",
        "/inventory": "#!/bin/sh\necho ran | tee -a /shared/open/ran >>/var/tmp/ran\n"
        "echo DetectedBoards = 2\n",
        "/etc/tmpfiles.d/scratch.conf": "d /scratch 0755 condor condor\nd /shared/open 0777\n",
    }
    lab = new_lab(workers=1, extra={"wn001": Host("execute", cron, scripts)})
    job = jobs.plain(lab).wait_running()
    traces = "/tmp/count /shared/open/ran /var/tmp/ran /var/log/condor/.startd_address /proc/mounts"
    look = f"cat {traces}; ls /scratch"
    before = lab.on("wn001", look)

    assert keeper(lab).json("doctor")["findings"] == []

    assert lab.on("wn001", look) == before and "dir_" in before
    assert (job.finish().starts, job.evictions) == (1, 0)
