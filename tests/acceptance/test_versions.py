"""What only HTCondor 25, or an upgrade to it, can show."""

import re

import pytest

from sandbox import Host, jobs, until
from tests.acceptance.judging import assert_upgraded, detached, running_daemons, wait_for_text
from tests.acceptance.variants import variant

INSTALLS = {
    "copy-binaries": "copy-binaries",
    "apt": "DEBIAN_FRONTEND=noninteractive apt-get -y --no-install-recommends install /opt/debs/new.deb",
}
# A starter that exits as it does when it cannot kill a job's processes.
LEAVES_PROCESSES = '#!/bin/sh\n/usr/sbin/condor_starter "$@"\n[ "$1" = -classad ] || exit 16\n'


def to_next_major(lab):
    old, new = (int(re.search(r"\d+", build)[0]) for build in (lab.old_build, lab.new_build))
    assert new > old
    return ["--to", str(new), *["--skip-major"] * (new > old + 1)]


@pytest.mark.parametrize("install", [variant("copy-binaries"), "apt"])
def test_a_major_upgrade_loses_no_work(new_lab, keeper, install):
    # Until a DAG on 23 has sent its counts, its nodes are waited for before any job is vacated.
    lab = new_lab(workers=2, config="DAGMAN_QUEUE_UPDATE_INTERVAL = 2", htcondor="23-25")
    k = keeper(lab, commands={"install": INSTALLS[install]})
    before = running_daemons(lab)
    saving, checkpointing = jobs.saving(lab, host="wn001"), jobs.checkpointing(lab, every=5, host="wn002")
    dag = jobs.dag(lab).wait_running()
    saving.wait_running()
    checkpointing.wait_checkpointed()

    run = detached(k, "upgrade", *to_next_major(lab))
    until(lambda: saving.evictions and checkpointing.evictions, 120, "both checkpoints")
    late = jobs.plain(lab, seconds=1)
    dag.nodes["A"].finish()
    report = k("watch", run).stdout

    assert "did not arrive" not in report and "condor_upgrade_check" not in report
    assert_upgraded(lab, before)
    for job in (saving, checkpointing):
        assert job.wait_running(starts=2).resumed and job.evictions == 1
    dag.finish(180)
    assert [job.wait_done().starts for job in (late, *dag.nodes.values())] == [1, 1, 1]


def test_a_rolling_major_upgrade_keeps_a_mixed_pool_working(new_lab, keeper):
    # 23.9 cannot evaluate 25.14's own value, and would match no job to its slots.
    lab = new_lab(workers=2, config="CATALOG_SPACE = 0", htcondor="23-25")
    k = keeper(lab, commands={"install": INSTALLS["apt"]})
    before, target = running_daemons(lab), (*to_next_major(lab), "--yes")
    on_old = jobs.plain(lab, host="wn002").wait_running()

    k("rolling-upgrade", "wn001", *target)
    assert [lab.builds(host)["startd"] for host in lab.workers] == [lab.new_build, lab.old_build]
    on_new = jobs.plain(lab, host="wn001").wait_running()
    k("rolling-upgrade", "cm", "ap", *target)
    run = detached(k, "rolling-upgrade", "wn002", *target)
    wait_for_text(k, run, f"#{on_old.id} (alice)")
    on_old.finish()
    k("watch", run)

    assert_upgraded(lab, before)
    assert [(job.finish().starts, job.evictions) for job in (on_old, on_new)] == [(1, 0)] * 2


def test_slots_that_hold_no_job_are_not_waited_for(new_lab, keeper):
    """A broken slot stays until its startd restarts. A data slot outlives the job whose id it bears."""
    keeps_broken = "CONTINUE_TO_ADVERTISE_BROKEN_DYNAMIC_SLOTS = True\nSTARTER = /shared/starter"
    picky = "SLOT_REQUIREMENTS_CLAUSES = Plain\nPlain = TARGET.Odd =!= True\nSTARTD_ATTRS = Plain"
    lab = new_lab(
        workers=2,
        config="KEEP_DATA_CLAIM_IDLE = 3600",
        extra={"wn002": Host("execute", picky)},
        htcondor="25",
    )
    k = keeper(lab)
    lab.write("wn001", "/shared/starter", LEAVES_PROCESSES, 0o755)
    lab.write("wn001", "/etc/condor/condor_config.local", keeps_broken + "\n")
    lab.on("wn001", "systemctl restart condor")
    jobs.plain(lab, host="wn001", seconds=1).wait_done()
    first, second = (jobs.plain(lab, host="wn002", extra='+CommonInputFiles = "/etc/hosts"') for _ in "12")
    for job in (first, second):
        job.wait_running()
    first.finish()
    for mark in ("SlotBrokenReason", "IsDataSlot"):
        until(lambda mark=mark: any(mark in slot for slot in lab.slots()), 60, f"a slot with {mark}")
    odd = jobs.plain(lab, host="wn002", extra="+Odd = True")
    assert "wn002 refuse" in k("why", odd.id).stdout

    run = detached(k, "restart", "wn001", "wn002", "--max-out", "2")
    wait_for_text(k, run, f"1 job: {lab.fqdn('ap')}#{second.id} (alice)")
    second.finish()
    k("watch", run, timeout=120)

    assert [(job.starts, job.evictions) for job in (first, second)] == [(1, 0)] * 2


def test_reschedule_prompts_a_schedd_that_ignores_the_command(new_lab, keeper):
    lab = new_lab(workers=1, htcondor="25")
    k = keeper(lab)

    def updates():
        return int(lab.on("cm", "condor_status -schedd -af UpdateSequenceNumber"))

    before = updates()
    k("reschedule")
    until(lambda: updates() > before, 20, "the schedd to advertise")
