"""What a run waits for, and what it keeps open meanwhile."""

import time

import pytest
from msgspec.structs import replace

from sandbox import until


def test_a_schedd_stays_on_for_the_jobs_of_a_host_that_stays_silent(site):
    host = site.pool["wn001"]
    job = host.add_job()
    site.pool.when("closed", lambda: setattr(host, "cut", True), "wn001")
    run = site.submit("shutdown")
    site.await_waiting(run, "ap", "1 job")
    time.sleep(3 * site.config.current().timeouts.unreachable)
    assert "SCHEDD" in site.pool["ap"].running

    host.end_job(job)  # As its schedd does when the lease ends.
    site.settled(run)
    assert not site.pool["ap"].running


@pytest.mark.parametrize(
    "request_", ["upgrade", "shutdown", "restart ap", "remove-host ap", "upgrade --jobs wait"]
)
def test_nothing_is_closed_until_a_dependent_job_has_ended(site, request_):
    job = site.pool["ap"].add_job(local=True, dependent=True)
    assert any("First waits" in note for note in site.handler.preview(site.request(request_)).notes)
    run = site.submit(request_)
    site.await_waiting(run, "ap", "nothing is closed yet")
    assert not any(desired.holds for desired in site.ledger.desired().values())

    site.pool["ap"].end_job(job)
    until(lambda: site.lane(run, "ap").was_changed, 60, "the run to go on")


@pytest.mark.parametrize("option", ["--jobs evict", "--evict-after 1s"])
def test_a_wait_that_the_request_bounds_does_not_keep_the_pool_open(site, option):
    site.pool["ap"].add_job(local=True, dependent=True)
    assert site.run(f"shutdown {option}").state == "succeeded"


@pytest.mark.parametrize(
    ("request_", "name"), [("upgrade", "ap"), ("upgrade", "wn001"), ("restart ap", "ap")]
)
def test_hosts_are_given_back_for_a_job_that_turns_out_to_depend_on_others(site, request_, name):
    host = site.pool[name]
    job = host.add_job(local=name == "ap")
    run = site.submit(request_)
    site.await_waiting(run, name, "^1 job")
    assert not host.as_found

    host.jobs[job.id] = replace(job, dependent=True)
    site.await_waiting(run, "ap", "nothing is closed yet")
    host.jobs[job.id] = job  # The jobs that gave it away have left the queue.
    until(lambda: all(each.as_found for each in site.pool.hosts.values()), 60, "every host to reopen")
    time.sleep(2)
    assert "nothing is closed yet" in site.lane(run, "ap").why

    host.end_job(job)
    assert site.settled(run).state == "succeeded"
    assert not site.pool.hosts_that("evicted")


def test_the_pool_stays_closed_while_an_ordinary_job_is_waited_for_too(site):
    site.pool["wn001"].add_job()
    job = site.pool["wn002"].add_job()
    run = site.submit("upgrade")
    site.await_waiting(run, "wn002", "^1 job")
    site.pool["wn002"].jobs[job.id] = replace(job, dependent=True)

    until(lambda: site.lane(run, "wn002").wait == "deadlocked", 60, "the job to be found")
    time.sleep(1)
    assert not site.pool.hosts_that("opened")


def test_a_job_that_is_removed_long_after_its_vacate_is_reported(site):
    host = site.pool["wn001"]
    vacated, plain = host.add_job(sends_files_on_evict=True), site.pool["wn002"].add_job()
    run = site.submit("shutdown")
    until(lambda: site.lane(run, "wn001").notes.vacated, 60, "the vacate")
    host.note("removed", vacated.id)
    site.pool["wn002"].end_job(plain)

    site.settled(run)
    assert f"After its vacate, job {vacated.label} was removed." in site.lane(run, "wn001").remarks
