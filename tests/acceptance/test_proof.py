"""Changes that leave the daemons up and break the jobs, on real pools with busy queues."""

import os
import re
from itertools import cycle, product

import pytest

from sandbox import Host, jobs, until
from tests.acceptance.judging import detached, is_closed, state_of, wait_for_text
from tests.acceptance.variants import variant

BROKEN = "/etc/condor/config.d/50-broken.config"
EXECUTE_FOLDER = "/var/lib/condor/execute"
FEW_SLOTS = "NUM_CPUS = 2"  # Each slot that is full of short jobs takes a twentieth of a real core.
NO_PORT_FREE = "STARTER.OUT_LOWPORT = 22\nSTARTER.OUT_HIGHPORT = 22"
SMALL_DISK = f"mountpoint -q {EXECUTE_FOLDER} || mount -t tmpfs none {EXECUTE_FOLDER} -o uid=condor,mode=755"
# How each is brought about on a host, and what its hold should then say.
BREAKAGES = {
    "wrapper": (f"echo 'USER_JOB_WRAPPER = /bin/false' >{BROKEN}", "exited with status 1"),
    "full": (f"{SMALL_DISK},size=64k; head -c 1M /dev/zero >{EXECUTE_FOLDER}/.full", "No space|of disk"),
    "unwritable": (f"{SMALL_DISK},nr_inodes=1", "could not run|No space"),
    "mount": ("rmdir /software", "no software"),
    "transfer": (f"echo '{NO_PORT_FREE}' >{BROKEN}", "[Tt]ransfer|connect"),
}
MEND = f"rm -f {BROKEN} /armed; mkdir -p /software; umount -l {EXECUTE_FOLDER}"
COMMANDS = {
    "install": "copy-binaries && touch /armed && /break",
    "reboot": "touch /armed && reboot",
    "rollback": f'test -n "$POOLKEEPER_OLD_VERSION" && copy-binaries old && {{ {MEND}; true; }}',
}
WORKFLOWS = ["rolling-upgrade wn[001-002]", "reboot wn[001-002]", "upgrade"]
EVERY_PAIR = list(product(BREAKAGES, WORKFLOWS))
PAIRS = EVERY_PAIR if os.environ.get("POOLKEEPER_EVERY_PAIR") else list(zip(BREAKAGES, cycle(WORKFLOWS)))


def breakable_pool(new_lab, breakage):
    """A host breaks once it is armed: at once by /break, and again at each boot."""
    files = {
        "/break": f"#!/bin/sh\n[ ! -e /armed ] || {{ {BREAKAGES[breakage][0]}; }}\ntrue\n",
        "/etc/systemd/system/condor.service.d/break.conf": "[Service]\nExecStartPre=+/break\n",
    }
    harmless = (
        Host("central", files={"/break": "#!/bin/sh\n"}),
        Host("access", files={"/break": "#!/bin/sh\n"}),
    )
    hosts = dict(zip(("cm", "ap"), harmless, strict=True))
    hosts |= {name: Host("execute", files=files) for name in ("wn001", "wn002")}
    lab = new_lab(workers=2, config=FEW_SLOTS, extra=hosts)
    for host in lab.workers:
        lab.on(host, "mkdir /software")
    return lab


def with_own_test_job(k):
    (k.folder / "check.sh").write_text("#!/bin/sh\ntest -d /software || { echo no software >&2; exit 1; }\n")
    (k.folder / "smoke.sub").write_text("executable = check.sh\r\nshould_transfer_files = YES\r\nQueue 1\r\n")
    k.configure('proof.submit_file = "smoke.sub"', COMMANDS)


def queued_test_jobs(lab):
    return lab.on("ap", "condor_q -allusers -constraint 'PoolkeeperTestJob =!= undefined' -af ClusterId")


def users_jobs_on(lab, host):
    """How many its startd has begun since it started, whether or not they came to run."""
    log = lab.on(host, "tac /var/log/condor/StartLog | sed '/STARTING UP/q'")
    return log.count("Remote owner is alice")


def assert_jobs_run_on(lab, hosts):
    assert all(job.wait_done().succeeded for job in [jobs.plain(lab, host=host, seconds=1) for host in hosts])


@pytest.mark.parametrize("htcondor", [variant("23"), "25"])
def test_prove_runs_a_real_job_through_a_hold_and_names_what_is_wrong(new_lab, keeper, htcondor):
    lab = new_lab(workers=2, htcondor=htcondor)
    k = keeper(lab)
    k("offline", "wn001", "--reason", "bad disk")
    waiting = jobs.plain(lab, host="wn001", seconds=1)

    assert "nproved" not in k("prove", "all", "--dry-run").stdout
    k("prove", "wn001", "wn002")
    history = lab.on("ap", "condor_history -constraint 'PoolkeeperTestJob =!= undefined' -af Owner ClusterId")
    assert history.split()[::2] == ["nobody"] * 2 and len(set(history.split()[1::2])) == 1

    lab.on("wn001", "printf '#!/bin/sh\\necho no module >&2; exit 7\\n' >/wrapper; chmod 755 /wrapper")
    lab.on("wn001", f"echo 'USER_JOB_WRAPPER = /wrapper' >{BROKEN}")
    assert "its test job exited with status 7: no module" in k("prove", "wn001", status=1).stdout
    assert is_closed(lab, "wn001") and not waiting.starts
    until(lambda: not queued_test_jobs(lab), 30, "the test jobs to leave the queue")


@pytest.mark.parametrize(
    ("breakage", "request_"), [variant(*pair) if pair[0] in ("wrapper", "full") else pair for pair in PAIRS]
)
def test_no_users_job_starts_on_a_broken_host_and_undo_mends_it(new_lab, keeper, breakage, request_):
    lab = breakable_pool(new_lab, breakage)
    k = keeper(lab, commands=COMMANDS)
    if breakage == "mount":
        with_own_test_job(k)
    old_build, stream = lab.builds("wn001")["startd"], jobs.stream(lab, at_once=6).wait_completed(1)

    k(*request_.split(), "--yes", status=1)

    broken = [host for host in lab.workers if lab.on(host, "ls /armed", check=False)]
    assert len(broken) == (2 if request_ == "upgrade" else 1)
    for host in broken:
        (hold,) = state_of(k, host)["holds"]
        assert re.search(BREAKAGES[breakage][1], hold["reason"]), hold["reason"]
        assert is_closed(lab, host) and not users_jobs_on(lab, host)
    assert not stream.evictions
    until(lambda: not queued_test_jobs(lab), 30, "the test jobs to leave the queue")
    if request_.startswith("reboot"):
        assert "no change of config, install or hold to undo" in k("undo", "1", status=2).stderr
        return

    assert "nproved" not in k("undo", "1", "--yes").stdout
    assert {build for host in lab.hosts for build in lab.builds(host).values()} == {old_build}
    assert not stream.evictions
    stream.stop()
    assert_jobs_run_on(lab, lab.workers)


def test_a_config_that_breaks_jobs_is_put_back_on_its_first_host_and_a_good_one_is_undone(new_lab, keeper):
    lab = new_lab(workers=3, config=FEW_SLOTS)
    k = keeper(lab)

    def own_files():
        return [
            lab.on(host, "cat /etc/condor/config.d/zy-poolkeeper-settings-*", check=False)
            for host in lab.hosts
        ]

    k("reconfig", "all", "--set", "FIRST=1")
    before, stream = own_files(), jobs.stream(lab, at_once=10).wait_completed(1)
    report = k("reconfig", "all", "--set", "USER_JOB_WRAPPER=/bin/false", status=1).stdout
    assert "exited with status 1" in report and "The old file is back" in report
    assert own_files() == before and len(re.findall(r"wn\d+ +failed", report)) == 1
    k("cancel", "2")
    stream.stop()

    k("reconfig", "all", "--set", "FIRST=2", "--set", "SECOND=2")
    assert "Run 3 has changed" in k("undo", "1", status=2).stderr
    k("undo", "3", "--yes")
    assert own_files() == before and lab.on("wn002", "condor_config_val -startd FIRST") == "1"
    assert "undone already" in k("undo", "3", status=2).stderr

    lab.on("wn002", "sed -i 's/FIRST = 1/FIRST = 7/' /etc/condor/config.d/zy-poolkeeper-settings-*")
    assert "has been changed since" in k("undo", "1", "--dry-run", status=1).stdout
    lab.on("wn002", "sed -i 's/FIRST = 7/FIRST = 1/' /etc/condor/config.d/zy-poolkeeper-settings-*")
    k("undo", "1", "--yes")
    assert not any(own_files())
    assert_jobs_run_on(lab, lab.workers)


def test_where_the_site_refuses_the_test_job_hosts_reopen_unproved(new_lab, keeper):
    picky = 'SUBMIT_REQUIREMENT_NAMES = Project\nSUBMIT_REQUIREMENT_Project = Owner != "nobody"'
    lab = new_lab(
        workers=1, extra={"ap": Host("access", picky), "wn001": Host("execute", 'START = Owner != "daemon"')}
    )
    k = keeper(lab)
    for config, cause in [
        ("", "SUBMIT_REQUIREMENT_Project|Project"),
        ('proof.user = "daemon"', "its START needs"),
        ('proof.user = "ghost"', "ghost"),
    ]:
        k.configure(config, {"work": "true"})
        assert re.search(f"would be unproved.*({cause})", k("roll", "work", "wn001", "--dry-run").stdout)
        report = k("roll", "work", "wn001", "--yes").stdout
        assert re.search(f"Unproved, since.*({cause})", report) and "Unproved: wn001." in report
        assert not is_closed(lab, "wn001")
    k("prove", "wn001", status=1)
    assert not queued_test_jobs(lab)


def test_a_fault_that_every_host_shares_and_a_dead_negotiator_are_not_blamed_on_the_host(new_lab, keeper):
    lab = new_lab(workers=2)
    k = keeper(lab)
    with_own_test_job(k)
    assert "so did the same job on wn002" in k("restart", "wn001", "--yes").stdout

    k.configure('timeouts.unreachable = "8s"')
    lab.on("cm", "condor_off -negotiator")
    assert "no negotiator runs" in k("restart", "wn001", "--yes").stdout
    assert not is_closed(lab, "wn001")
    until(lambda: not queued_test_jobs(lab), 30, "the test jobs to leave the queue")


def test_a_proof_on_a_full_host_takes_its_next_free_slot_and_evicts_nothing(new_lab, keeper):
    eager = 'NUM_CPUS = 1\nPREEMPTION_REQUIREMENTS = True\nRANK = Owner == "nobody"'
    lab = new_lab(workers=1, config=eager)
    k = keeper(lab)
    first, second = jobs.plain(lab).wait_running(), jobs.plain(lab)
    run = detached(k, "prove", "wn001")
    wait_for_text(k, run, "a free slot")
    until(lambda: is_closed(lab, "wn001"), 30, "the host to close")

    assert first.finish().starts == 1 and not first.evictions
    k("watch", run)

    def has_started():
        # The schedd may have offered it to the closed host, and then takes five minutes to ask for another.
        lab.on("ap", "condor_reschedule && sleep 1")
        return second.running

    until(has_started, 90, "the second job to start")
    assert second.starts == 1


def test_a_soak_sees_users_jobs_fail_and_the_run_is_undone_unattended(new_lab, keeper):
    lab = new_lab(workers=3)
    k = keeper(lab)
    for host in lab.workers:  # It passes the test job, and fails everyone else's.
        lab.write(host, "/wrapper", '#!/bin/sh\n[ -e poolkeeper.in ] || exit 3\nexec "$@"\n', 0o755)
    jobs.stream(lab, at_once=24).wait_completed(4)
    change = "reconfig", "wn[001-003]", "--waves", "1,100%", "--soak"

    assert "ended badly" in k(*change, "20s", "--set", "HARMLESS=1").stdout
    report = k(*change, "2m", "--set", "USER_JOB_WRAPPER=/wrapper", "--undo-on-failure", status=1).stdout
    assert "Most often: exit status 3" in report
    k("watch", "3")
    assert not any(
        lab.on(host, "condor_config_val USER_JOB_WRAPPER", check=False).endswith("/wrapper")
        for host in lab.workers
    )
    assert all(lab.on(host, "condor_config_val -startd HARMLESS") == "1" for host in lab.workers)
