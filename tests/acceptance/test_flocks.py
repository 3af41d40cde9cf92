"""Two pools under one poolkeeper."""

from sandbox import flocking_pools, jobs
from tests.acceptance.judging import detached, wait_for_text


def test_flocked_jobs_count_and_central_managers_are_never_down_together(new_lab, keeper):
    lab = new_lab(workers=1, extra=flocking_pools())
    pools = f"""
        [pools.near]
        collector = "{lab.fqdn("cm")}"
        [pools.far]
        collector = "{lab.fqdn("cm2")}"
    """
    k = keeper(lab, pools)
    assert "--pool" in k("status", status=2).stderr
    guest = jobs.plain(lab, host="wn001", access_point="ap2").wait_running(180)
    assert k.json("--pool", "near", "status", "wn001")["hosts"][0]["running_jobs"] == 1

    near = detached(k, "--pool", "near", "shutdown")
    wait_for_text(k, near, f"{lab.fqdn('ap2')}#{guest.id} (alice)")
    far = detached(k, "--pool", "far", "upgrade")
    wait_for_text(k, far, f"run {near} to end in pool near")
    assert (guest.finish().starts, guest.evictions) == (1, 0)
    k("watch", near)

    wait_for_text(k, far, "the collector of pool near")
    assert "collector" in lab.daemons("cm2") - lab.daemons("cm")
    k("--pool", "near", "start")
    k("watch", far)
    assert lab.builds("far001")["startd"] == lab.new_build != lab.builds("wn001")["startd"]
