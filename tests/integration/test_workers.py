"""Who may work, and the private Redis and worker that start by themselves."""

import json
import os
import signal

import pytest

from sandbox import until


def test_a_worker_without_access_takes_no_work_and_says_what_it_lacks(new_site):
    site = new_site(workers=0)
    site.pool.denied.add("guest")
    site.start_worker(identity="guest")
    follower = site.spawn("watch", str(site.submit("offline wn001 --reason disk")))
    assert any("ALLOW_ADMINISTRATOR" in line for line in follower.stderr)
    assert site.ledger.run(1).state == "queued"
    assert "put" not in site.pool.calls

    site.pool.denied.clear()
    assert follower.wait(60) == 0
    assert site.pool["wn001"].closed


def test_each_change_is_logged_with_its_run_host_and_step(site):
    run = site.run("reboot wn001")
    lines = [json.loads(line) for line in (site.folder / "worker.log").read_text().splitlines()]

    assert (run.id, "wn001.sim.test", "Rebooted") in [
        (e.get("run"), e.get("host"), e.get("step")) for e in lines
    ]


def test_ctrl_c_detaches_and_the_run_goes_on(site):
    job = site.pool["wn001"].add_job()
    follower = site.spawn("reboot", "wn001", "--yes")
    assert any(job.label in line and "waiting" in line for line in follower.stderr)
    follower.send_signal(signal.SIGINT)
    assert follower.wait(60) == 130
    assert "poolkeeper watch 1" in follower.stderr.read()

    site.pool["wn001"].end_job(job)
    site.cli("watch", "1")
    assert site.pool.hosts_that("rebooted") == ["wn001"]


@pytest.fixture
def private(new_site):
    site = new_site(workers=0)
    site.config_file.write_text(f'state_dir = "{site.state_dir}"\ncommands.reboot = "reboot"')
    yield site
    site.cli("service", "stop")


def test_the_private_service_restarts_its_parts_with_no_command_given(private):
    job = private.pool["wn001"].add_job()
    private.cli("reboot", "wn001", "--yes", "--detach")
    until(lambda: private.pool["wn001"].closed, 60, "the drain")
    before = private.json("service", "status")["processes"]
    for part in ("redis", "worker-main"):
        os.kill(before[part], signal.SIGKILL)
    private.pool["wn001"].end_job(job)

    until(lambda: private.pool.hosts_that("opened"), 90, "the run to go on")
    assert private.pool.hosts_that("rebooted") == ["wn001"]
    assert [
        path.stat().st_mode & 0o077 for path in (private.state_dir, private.state_dir / "redis.sock")
    ] == [0, 0]
    private.cli("service", "stop")
    assert private.json("service", "status") == {"running": False, "processes": {}}
