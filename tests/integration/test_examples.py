"""The docs' examples, page by page, on the simulated pool. tests/examples.py lists those that need more."""

import json
import subprocess
import time
import tomllib
from contextlib import ExitStack
from functools import partial

import pytest

from sandbox.serving import Served
from sandbox.simulated.host import NEW_BUILD
from sandbox.simulated.site import toml
from tests.calendars import write_spans
from tests.examples import NOT_RUN, ON_A_REAL_POOL, PAGES, ROOT, Reader, blocks, examples, listed


def config_of(name):
    """The page's own, but for the commands that simulated hosts know by other names."""
    config = {}
    for block in blocks(PAGES[name], "toml"):
        for key, value in tomllib.loads(block).items():
            config[key] = config[key] | value if key in config else value
    config["commands"] = config.get("commands", {}) | {"install": "install", "reboot": "reboot"}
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

    pool.add_host("wn017", ["STARTD"])
    before = len(pool.log)
    assert run("status").count("online") == 6
    assert "Install: ap,cm,wn[001-003,017]" in run("--dry-run")
    assert pool.log[before:] == []
    run("offline")
    run("reboot")
    assert len(pool.hosts_that("rebooted")) == 6
    assert [host for host in pool.hosts.values() if host.closed] == [pool["wn017"]]


def test_proof(open_page):
    site, run = open_page("proof")
    run("prove")
    run("reboot")
    assert len(site.pool.hosts_that("tested")) == 4

    site.pool["wn001"].breaks_jobs = "no scratch"
    run("rolling-upgrade")
    assert site.settled(3).state == "failed" and site.pool.hosts_that("ran", "install") == ["wn001"]
    site.configure('commands.rollback = "rollback"')
    run("undo")
    assert site.pool["wn001"].as_found


def test_outages(open_page):
    site, run = open_page("outages")
    assert "Jobs must end by 2030-03-09 07:45" in run("--dry-run")
    run("--detach")
    end = site.ledger.plan(1).outage.end
    run("amend")
    assert site.ledger.plan(1).outage.end == pytest.approx(end + 7200, abs=90)
    run("cancel")
    assert site.settled(1).state == "cancelled" and site.pool["wn001"].as_found


def test_rules(open_page):
    site, run = open_page("rules", workers=0)
    for host in site.pool.hosts.values():
        host.failing = {"! cvmfs_config probe", "! needs-restarting -r"}
    site.pool["wn001"].failing.remove("! needs-restarting -r")
    assert "wn001" in run("--dry-run") and not site.pool.hosts_that("closed")
    assert "black-holes" in run("rules   ")
    assert [rule["name"] for rule in json.loads(run("--json"))["rules"]] == ["kernel"]
    run("freeze")
    assert site.ledger.freeze()
    run("thaw")
    assert not site.ledger.freeze()
    assert "starts again" in run("rearm")


def test_offline(open_page):
    site, run = open_page("offline")
    host = site.pool.add_host("wn017", ["STARTD"])
    run("offline")
    assert host.closed
    run("status")
    run("online")
    assert host.as_found
    run("history")


def test_rolling(open_page):
    site, run = open_page("rolling", hosts=10)
    pool, stale = site.pool, "! needs-restarting -r"
    pool.add_host("wn017", ["STARTD"])
    site.configure(config_of("rolling").replace("! alerts --firing", "true"))
    for host in pool.hosts.values():
        host.failing = set() if host in pool.execute[:2] else {stale}
        pool.when("rebooted", partial(host.failing.add, stale), host.name)
    for host in pool.execute[:4]:
        host.files.add("TotalGPUs > 0")
    run("reboot")
    assert sorted(pool.hosts_that("rebooted")) == ["wn001", "wn002"]
    run("rolling-upgrade")
    assert [host.build == NEW_BUILD for host in pool.execute] == [True] * 4 + [False] * 6
    run("roll")
    assert len(pool.hosts_that("ran", "fwupdmgr update -y")) == 10
    run("restart")
    assert pool.hosts_that("restarted")[-1] == "wn017"
    assert all(host.as_found for host in pool.hosts.values())


def test_upgrading(open_page):
    site, run = open_page("upgrading")
    pool = site.pool
    assert "The plan for upgrade" in run("--dry-run") and not pool.hosts_that("closed")
    assert "Go ahead?" in run("upgrade")
    assert {host.build for host in pool.hosts.values()} == {NEW_BUILD}
    run("shutdown")
    assert not any(host.running for host in pool.hosts.values())
    run("start")
    assert all(host.as_found for host in pool.hosts.values())
    pool["wn002"].add_job()
    run("vacate")
    assert pool.hosts_that("evicted") == ["wn002"]


def test_hooks(open_page):
    site, _ = open_page("hooks")
    site.cli("upgrade", "--yes")
    assert len(site.pool.hosts_that("ran", "puppet agent --enable")) == 5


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
    site.pool.add_host("wn017", ["STARTD"])
    write_spans(site.folder / "exams.ics", (time.time() - 60, time.time() + 3600))
    assert run("windows").count("patch-night") == 10
    assert run("--from").count("patch-night") == 4
    assert "It begins by waiting for freeze exams" in run("rolling-upgrade")
    assert "Run 2 is queued" in run("vacate")
    assert [each.request.window for each in site.ledger.runs()] == [None, "patch-night"]


def test_inspecting(open_page):
    site, run = open_page("inspecting")
    job = site.pool["wn001"].add_job()
    run("repair")
    assert site.pool.hosts_that("ran", "systemctl restart sssd") == ["wn001"]
    assert job.id in site.pool["wn001"].jobs and site.pool["wn001"].as_found


def test_rights(open_page):
    _, run = open_page("rights", workers=0, config='groups.room-3 = "wn001"')
    assert len({*run("token").split(), *run("--calendar").split()}) == 2
    assert [line.split()[-1] for line in run("--list").splitlines()] == ["OPENS", "all", "calendar"]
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
    run("report")
    assert json.loads(run("--json"))["jobs_evicted"] == 1
