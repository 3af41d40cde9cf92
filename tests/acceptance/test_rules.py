"""Rules on real pools."""

import pytest

from sandbox import jobs, until
from tests.acceptance.judging import is_closed, our_files
from tests.acceptance.variants import variant

BROKEN = "/etc/condor/config.d/50-broken.config"


def rule(k, name):
    return k.json("rules", name)["rules"][0]


def runs(k):
    return [(run["title"].partition(" --")[0], run["state"]) for run in k.json("runs")["runs"]][::-1]


# A job that exits 0 is suspect under a tenth of the usual time, and a busy machine adds seconds to each.
@pytest.mark.parametrize(
    ("htcondor", "wrapper", "seconds"), [("23", "/bin/false", 15), variant("25", "/bin/true", 50)]
)
def test_a_black_hole_is_closed_mended_proved_and_reopened_and_a_broken_batch_closes_nothing(
    new_lab, keeper, htcondor, wrapper, seconds
):
    lab = new_lab(workers=3, htcondor=htcondor)
    config = 'healing.max_held = 3\nrules.holes = {black_hole = true, offline = true, run = "repair mend"}'
    k = keeper(lab, config, {"mend": f"rm {BROKEN}"})
    k("status")
    stream = jobs.stream(lab, at_once=18, seconds=seconds)
    until(lambda: stream.starts >= 12, 90, "a full pool")
    submit = "executable = /bin/false\nshould_transfer_files = YES\npriority = 9\n"
    submit += "request_memory = 32\nrequest_disk = 1024\nqueue 30\n"
    lab.on("ap", "cd /tmp && runuser -u alice condor_submit", stdin=submit)
    until(
        lambda: lab.on("ap", "condor_history -af Cmd").count("/bin/false") == 30,
        120,
        "the broken batch",
        every=1,
    )

    lab.on("wn002", f"echo 'USER_JOB_WRAPPER = {wrapper}' >{BROKEN}")
    host = lab.fqdn("wn002")
    mending = [f"offline {host}", f"repair mend {host}", f"prove {host}", f"online {host}"]
    until(
        lambda: runs(k) == [(title, "succeeded") for title in mending], 240, "the host to be mended", every=3
    )
    assert not is_closed(lab, "wn002") and not stream.evictions
    assert "ended badly here" in k("history", "wn002").stdout
    stream.stop()
    assert jobs.plain(lab, host="wn002", seconds=1).wait_done().succeeded and not our_files(lab)


def test_a_host_that_was_off_is_patched_on_its_return_and_checks_that_hang_or_cannot_run_are_unknown(
    new_lab, keeper
):
    lab = new_lab(workers=2)
    commands = {
        "stale": "test ! -e /patched",
        "patch": "touch /patched",
        "hangs": "setsid sleep 1234 & wait",  # As on a dead mount, it outlives being killed.
        "absent": "no-such-program",
    }
    rules = """
    timeouts.check = "1s"
    [rules]
    kernel = {if = "stale", hosts = "wn[001-002]", every = "5s", within = "1d", run = "roll patch"}
    mount = {if = "hangs", hosts = "wn001", every = "5s", offline = true}
    typo = {if = "absent", hosts = "wn001", every = "5s", offline = true}
    old = {constraint = 'versionLT(split(CondorVersion)[1], "99.0.0")', hosts = "cm,wn001", enabled = false}
    bad = {constraint = "Cpus >"}
    """
    k = keeper(lab, commands=commands)
    k("status")
    job = jobs.plain(lab, host="wn001").wait_running()
    lab.power_off("wn002")
    k.configure(rules, commands)

    until(lambda: is_closed(lab, "wn001"), 90, "the drain")
    assert job.finish().starts == 1 and not job.evictions
    until(lambda: lab.on("wn001", "ls /patched", check=False), 90, "the first patch")
    lab.power_on("wn002")
    until(lambda: lab.on("wn002", "ls /patched", check=False), 150, "the latecomer's patch")
    until(lambda: not rule(k, "kernel")["hosts"], 120, "compliance", every=2)

    assert "did not end in 1s" in rule(k, "mount")["unknown"][0]["why"]
    assert lab.on("wn001", "pgrep -c -x -f 'sleep 1234'") == "1"
    assert "exit status 127" in rule(k, "typo")["unknown"][0]["why"]
    assert "Cpus >" in rule(k, "bad")["problem"]
    assert len(k.json("rules", "old", "--dry-run")["rules"][0]["hosts"]) == 2
    assert not any(is_closed(lab, host) for host in lab.workers)
