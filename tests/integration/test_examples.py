"""The docs' examples, page by page, on the simulated pool. tests/examples.py lists those that need more."""

import json
import subprocess
import time
import tomllib
from contextlib import ExitStack
from functools import partial

import pytest

from poolkeeper.pool.condor.job import JobStart
from poolkeeper.requests.compliance import compliance
from sandbox.polling import until
from sandbox.serving import Served
from sandbox.simulated.host import NEW_BUILD, OLD_BUILD
from sandbox.simulated.site import PATIENCE, toml
from tests.calendars import write_spans
from tests.examples import NOT_RUN, ON_A_REAL_POOL, PAGES, ROOT, Reader, blocks, examples, listed


def config_of(name):
    """The page's own, but for the commands that simulated hosts know by other names."""
    config = {}
    for block in blocks(PAGES[name], "toml"):
        for key, value in tomllib.loads(block).items():
            config[key] = config[key] | value if key in config else value
    config["commands"] = config.get("commands", {}) | {
        name: name for name in ("install", "reboot", "rollback")
    }
    return "".join(f"{key} = {toml(value)}\n" for key, value in config.items())


@pytest.fixture
def open_page(new_site):
    with ExitStack() as stack:

        def start(name, hosts=3, workers=1, config=""):
            site = new_site(hosts, workers, config_of(name) + config)
            environment = {"SIMULATED_POOL": str(site.server.path), "PYTHONPATH": str(ROOT)}
            return site, stack.enter_context(Reader(name, site.argv(), site.folder, environment=environment))

        yield start


@pytest.mark.parametrize("name", PAGES)
def test_no_example_is_passed_over(name):
    commands = [command for command, _ in examples(PAGES[name])]
    excuses = ON_A_REAL_POOL.get(name, {}) | NOT_RUN.get(name, {})
    assert all(any(command.startswith(words) for command in commands) for words in excuses)
    if not all(listed(name, command, {name: excuses}) for command in commands):
        assert f"test_{name.lower().replace('-', '_')}" in globals()


def test_readme(open_page):
    site, run = open_page("README")
    pool = site.pool
    for host in ("wn001", "wn002"):
        pool[host].add_job(owner="alice", self_checkpoints=True)
    plain = [pool[host].add_job(owner="alice") for host in ("wn002", "wn003")]
    pool.when("evicted", lambda: [pool[job.machine].end_job(job) for job in plain])
    run("upgrade --yes")
    assert {host.build for host in pool.hosts.values()} == {NEW_BUILD}


def test_quickstart(open_page):
    site, run = open_page("quickstart")
    host = site.pool["wn001"]
    host.add_job(owner="alice")
    site.pool.when("closed", host.end_jobs)
    run("status")
    assert "Go ahead?" in run("reboot")
    story = [each.what for each in site.pool.log if each.host == host.name]
    promised = ["closed", "job-ended", "rebooted", "tested"]
    assert [what for what in story if what in promised][:4] == promised and host.as_found


def test_kernel(open_page):
    site, run = open_page("kernel")
    pool, stale = site.pool, "! needs-restarting -r"
    for host in pool.hosts.values():
        host.failing = set() if host in pool.execute[:2] else {stale}
        pool.when("rebooted", partial(host.failing.add, stale), host.name)
    job = pool["wn001"].add_job(owner="alice", limit=3600)
    run("reboot")
    site.await_waiting(1, "wn001", "due to end")
    run("status")
    assert job.id in pool["wn001"].jobs
    run("amend")
    pool["wn001"].end_job(job)
    run("watch")
    assert sorted(pool.hosts_that("rebooted")) == ["wn001", "wn002"] and site.ledger.run(1).evict_after_set


def test_bad_disk(open_page):
    site, run = open_page("bad-disk")
    host = site.pool.add_host("wn017", ["STARTD"])
    host.add_job(owner="alice")
    run("offline")
    run("status")
    assert host.closed and host.jobs
    run("vacate")
    run("prove")
    assert host.closed and site.pool.hosts_that("evicted") == site.pool.hosts_that("tested") == ["wn017"]
    run("online")
    assert host.as_found


def test_power_cut(open_page):
    site, run = open_page("power-cut")
    host = site.pool["wn001"]
    job = host.add_job(owner="alice")
    run("outage")
    until(lambda: site.ledger.run(1).state == "running", PATIENCE, "the announcement")
    run("notice")
    end = site.ledger.plan(1).outage.end
    run("amend")
    until(lambda: site.ledger.plan(1).outage.end == end + 7200, PATIENCE, "the later end")
    run("cancel")
    assert site.settled(1).state == "cancelled" and host.as_found and job.id in host.jobs


def test_major_upgrade(open_page):
    site, run = open_page("major-upgrade")
    pool = site.pool
    for host in pool.hosts.values():  # They do not have it.
        host.failing.add("condor_upgrade_check --no-warnings --ignore PY-API")
    pool["wn001"].breaks_jobs = "the wrapper is broken"
    run("rolling-upgrade")
    assert site.settled(1).state == "failed" and pool.hosts_that("ran", "install") == ["wn001"]
    run("undo")
    assert pool["wn001"].as_found and pool["wn001"].build == OLD_BUILD
    run("upgrade")
    assert {host.build for host in pool.hosts.values()} == {NEW_BUILD}


def test_black_hole(open_page):
    site, run = open_page("black-hole", workers=0)
    site.configure(config_of("black-hole").replace('"black_hole"', '"every" = "1s", "black_hole"'))
    pool, host, now = site.pool, site.pool["wn003"], time.time()
    host.breaks_jobs = "no scratch"
    for number in range(15):
        pool.attempts += [
            JobStart("alice", "fit", host.name, now, 1, trouble="exit status 1", id=f"1.{number}"),
            JobStart("alice", "fit", pool.execute[number % 2].name, now - 300, 300, id=f"1.{number + 15}"),
        ]
    site.start_worker()

    def states():
        return [each.state for each in compliance(site.config.current(), site.ledger).rules[0].hosts]

    until(lambda: states() == ["needs-a-person"], PATIENCE, "the test job to fail")
    run("status", tries=20)  # The rule repeats its test job, ever more rarely.
    run("rules", tries=20)
    pool.when("ran", partial(setattr, host, "breaks_jobs", ""))
    run("repair")
    assert pool.hosts_that("ran", "cvmfs_config wipecache") == ["wn003"]
    run("rearm")
    until(lambda: host.as_found, PATIENCE, "the host to reopen")


def test_access_point(open_page):
    site, run = open_page("access-point")
    pool = site.pool
    pool["wn001"].add_job()
    run("drain-queue")
    assert [each.reason for each in pool["ap"].refusals.values()] == ["use ap2 from now on"]
    pool["wn001"].end_jobs()
    run("status")
    run("remove-host")
    assert not pool["ap"].running


def test_puppet(open_page):
    site, run = open_page("puppet")
    run("reboot")
    for host in site.pool.execute[:2]:
        commands = [each.detail for each in site.pool.log if (each.host, each.what) == (host.name, "ran")]
        assert commands == ["puppet agent --disable", "reboot", "puppet agent --enable"]


def test_rules(open_page):
    site, run = open_page("rules", workers=0)
    for host in site.pool.hosts.values():
        host.failing = {"! cvmfs_config probe", "! needs-restarting -r"}
    site.pool["wn001"].failing.remove("! needs-restarting -r")
    assert "wn001" in run("--dry-run") and not site.pool.hosts_that("closed")


def test_rolling(open_page):
    site, run = open_page("rolling")
    run("roll")
    assert len(site.pool.hosts_that("ran", "fwupdmgr update -y")) == 3
    run("restart")
    assert site.pool.hosts_that("restarted") == ["wn001"]
    assert all(host.as_found for host in site.pool.hosts.values())


def test_upgrading(open_page):
    site, run = open_page("upgrading")
    run("shutdown")
    assert not any(host.running for host in site.pool.hosts.values())
    run("start")
    assert all(host.as_found for host in site.pool.hosts.values())


def test_runs(open_page):
    site, run = open_page("runs")
    site.pool["wn002"].failing.add("health")
    site.cli("reboot", "wn[001-003]", "--reason", "new kernel", "--yes", status=1, SUDO_USER="ana")
    run("show")
    assert "nothing left to do on ap" in site.cli("skip", "1", "ap", status=2).stderr
    site.pool["wn002"].failing.clear()
    run("retry")
    assert site.pool.hosts_that("rebooted") == ["wn001", "wn002", "wn003"]


def test_windows(open_page):
    site, run = open_page("windows", workers=0, config='groups.gpu = "wn001"')
    write_spans(site.folder / "exams.ics", (time.time() - 60, time.time() + 3600))
    assert run("windows").count("patch-night") == 10
    assert "It begins by waiting for freeze exams" in run("rolling-upgrade")
    assert [each.request.window for each in site.ledger.runs()] == ["patch-night"]
    run("freeze")
    assert site.ledger.freeze()
    run("thaw")
    assert not site.ledger.freeze()


def test_rights(open_page):
    _, run = open_page("rights", workers=0, config='groups.room-3 = "wn001"')
    assert len(run("token").split()) == 1
    assert [line.split()[-1] for line in run("--list").splitlines()] == ["OPENS", "all"]
    run("--revoke")


def test_api(open_page):
    site, run = open_page("api", config='people.ana.role = "admin"')
    _, _, script = blocks(PAGES["api"], "sh")[0].partition("\n")  # The server gets a free port instead.
    with Served(site.spawn("serve", "--port", "0")) as server:
        script = run.functions + script.replace("http://127.0.0.1:8765", server.url)
        reply = subprocess.check_output(["bash", "-ec", script], env=run.environment | {"no_proxy": "*"})
    assert site.settled(json.loads(reply)["id"]).request.by == "ana"
    assert site.pool["wn001"].closed


def test_deployment(open_page):
    site, run = open_page("deployment", workers=0)
    site.config_file.write_text(f'state_dir = "{site.state_dir}"')
    try:
        assert "wn003" in run("status")
        run("service status")
        run("service stop")
        assert not site.json("service", "status")["running"]
    finally:
        site.cli("service", "stop")


def test_writing_a_workflow(open_page):
    site, run = open_page("writing-a-workflow", workers=0)
    (site.folder / "workflows").mkdir(mode=0o755)
    example, _ = blocks(PAGES["writing-a-workflow"], "python")
    (site.folder / "workflows/wipe_scratch.py").write_text(example)
    site.start_worker()
    run("wipe-scratch")
    story = [each.what for each in site.pool.log if each.host == site.pool["wn001"].name]
    assert story[-4:] == ["closed", "ran", "tested", "opened"]
    assert site.pool.hosts_that("ran", "find /scratch -mindepth 1 -delete") == ["wn001"]


def test_reports(open_page):
    site, run = open_page("reports")
    site.pool["wn001"].add_job(started=time.time() - 3600, cpus=2)
    site.run("reboot wn001 --jobs evict")
    site.run("offline wn003 --reason 'bad disk'")
    assert "1 evicted" in run("report")
