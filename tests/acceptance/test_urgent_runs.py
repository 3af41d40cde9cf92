"""Urgent work on a real pool, while a rolling reboot waits for a long job."""

from sandbox import jobs
from tests.acceptance.judging import detached, is_closed, running_daemons, wait_for_text


def test_repair_reconfig_and_shutdown_pass_a_reboot_that_waits_and_it_finishes_afterwards(new_lab, keeper):
    lab = new_lab(workers=1)
    k = keeper(lab, commands={"reboot": "reboot", "remount": "touch /shared/remounted"})
    boot, job = lab.boot_id("wn001"), jobs.plain(lab)
    job.wait_running()
    reboot = detached(k, "reboot", "wn001")
    wait_for_text(k, reboot, "1 job")

    k("repair", "remount", "wn001")
    k("reconfig", "wn001", "--set", "MY_SETTING=1")
    assert (lab.shared / "remounted").exists() and is_closed(lab, "wn001")
    shutdown = detached(k, "shutdown")
    wait_for_text(k, shutdown, "1 job")
    job.release()
    k("watch", shutdown)
    assert all(each == {"master"} for each in running_daemons(lab).values())
    assert lab.boot_id("wn001") == boot

    k("start")
    k("watch", reboot)
    assert lab.boot_id("wn001") != boot and not is_closed(lab, "wn001")
    assert job.starts == 1
    jobs.plain(lab).wait_running()
