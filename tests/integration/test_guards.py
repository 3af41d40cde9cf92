"""What the engine sees to, whoever wrote the workflow."""

import pytest

from poolkeeper.errors import NotFound, Refused, Unreachable
from poolkeeper.requests import questions
from sandbox.simulated.site import ADMIN

WORKFLOWS = """
from poolkeeper.engine.planner import Planner
from poolkeeper.engine.workflow import Hosts, workflow
from poolkeeper.steps.commands import Ran, Rebooted
from poolkeeper.steps.emptying import Empty
from poolkeeper.steps.eviction import WAIT
from poolkeeper.steps.gate import Closed, Reopened

@workflow()
def wipe(plan: Planner, hosts: Hosts) -> None:
    plan.each("Wipe", hosts, Closed(), Empty(WAIT), Ran("wipe"), Reopened())

@workflow()
def wipe_at_once(plan: Planner, hosts: Hosts) -> None:
    plan.each("Wipe", hosts, Closed(), Ran("wipe"), Reopened())

@workflow()
def wipe_the_others(plan: Planner, hosts: Hosts) -> None:
    plan.each("Close", hosts, Closed())
    plan.each("Empty", hosts[:1], Empty(WAIT))
    plan.each("Wipe", hosts[1:], Ran("wipe"))

@workflow()
def twice(plan: Planner, hosts: Hosts) -> None:
    plan.each("Once", hosts, Closed(), Empty(WAIT), Ran("wipe"), Rebooted(), Ran("wipe"))
    plan.each("Again", hosts, Rebooted(), Reopened())
"""


@pytest.fixture
def own_site(new_site):
    site = new_site(workers=0)
    (folder := site.folder / "workflows").mkdir(mode=0o700)
    (folder / "own.py").write_text(WORKFLOWS)
    site.configure(f'workflows_dir = "{folder}"\ncommands.wipe = "wipe"')
    site.start_worker()
    return site


def start(site, *words):
    return site.json(*words, "--yes", "--detach")["id"]


def test_a_destructive_step_with_no_drain_before_it_is_refused_in_the_preview(own_site):
    assert "needs Closed() and Empty() before Ran" in own_site.cli("wipe-at-once", "wn001", status=2).stderr


def test_the_runner_refuses_a_destructive_step_on_a_host_that_the_plan_did_not_empty(own_site):
    own_site.pool["wn002"].add_job()
    run = own_site.settled(start(own_site, "wipe-the-others", "wn001", "wn002"))

    assert "a job has landed on it" in own_site.lane(run.id, "wn002").why
    assert not own_site.pool.hosts_that("ran") and not own_site.pool.hosts_that("evicted")


def test_a_sites_workflow_waits_for_the_jobs_that_an_access_point_would_lose(own_site):
    job = own_site.pool["ap"].add_job(local=True)
    run = start(own_site, "wipe", "ap")
    own_site.await_waiting(run, "ap", "1 job")
    assert not own_site.pool.hosts_that("ran")

    own_site.pool["ap"].end_job(job)
    assert own_site.settled(run).state == "succeeded" and own_site.pool["ap"].as_found


def test_a_job_that_starts_on_an_access_point_at_the_last_moment_is_waited_for(site):
    jobs = []
    site.pool.when("ran", lambda: jobs.append(site.pool["ap"].add_job(local=True)))
    run = site.submit("rolling-upgrade ap")
    site.await_waiting(run, "ap", "1 job")
    site.pool["ap"].end_job(*jobs)

    assert site.settled(run).state == "succeeded" and not site.pool.hosts_that("evicted")


def test_a_command_or_a_reboot_that_a_plan_has_twice_runs_twice(own_site):
    assert own_site.settled(start(own_site, "twice", "wn001")).state == "succeeded"
    assert [each.detail for each in own_site.pool.log if each.what == "ran"] == ["wipe", "reboot"] * 2


def test_a_retry_sends_a_reboot_command_that_had_done_nothing(new_site):
    site = new_site(config='commands.reboot = "true"\ntimeouts.reboot = "2s"')
    run = site.run("reboot wn001")
    assert "to go down for its reboot" in site.lane(run.id, "wn001").why

    site.configure()
    site.command("retry", run.id)
    assert site.settled(run.id).state == "succeeded" and site.pool.hosts_that("rebooted") == ["wn001"]


def test_a_skipped_host_is_taken_up_again_by_name(site):
    job = site.pool["wn001"].add_job()
    run = site.submit("reboot wn001 wn002 --max-out 2")
    site.await_waiting(run, "wn001", "1 job")
    site.command("skip", run, "wn001")
    assert "Not done on wn001" in site.settled(run).status
    site.pool["wn001"].end_job(job)

    assert "nothing to retry on wn002" in site.cli("retry", str(run), "wn002", status=2).stderr
    site.cli("retry", str(run), "wn001")
    assert site.settled(run).state == "succeeded" and site.pool.hosts_that("rebooted") == ["wn002", "wn001"]


def test_a_dry_run_of_start_keeps_none_of_its_files_addresses(site):
    site.direct.inventory()
    before = site.ledger.machines()
    (file := site.folder / "addresses").write_text("<wn001.sim.test:1234> wn001.sim.test\n")
    site.cli("start", "--addresses", str(file), "--dry-run")
    assert site.ledger.machines() == before


@pytest.mark.parametrize("kind", [NotFound, Refused, Unreachable])
def test_trouble_on_the_worker_keeps_its_kind(new_site, monkeypatch, kind):
    site = new_site(workers=0)

    def fail(pool) -> None:
        raise kind("the cause")

    def answer_at_once(name, text):
        questions.answer(site.direct, text)

    monkeypatch.setitem(questions.QUESTIONS, "fail", fail)
    monkeypatch.setattr(site.ledger, "workers", list)
    monkeypatch.setattr(site.ledger.redis, "rpush", answer_at_once)
    with pytest.raises(kind, match="the cause") as raised:
        questions.ask_worker(site.ledger, fail)
    assert raised.type is kind


def test_checks_that_follow_each_other_ask_a_daemon_for_its_settings_once(new_site):
    site = new_site(1, workers=0)
    _, view = site.handler.show(site.request("reboot wn001"), ADMIN, is_dry_run=True)
    assert not view.problems and site.pool.calls["loaded"] == 1
