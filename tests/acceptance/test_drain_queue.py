"""Retiring an access point."""

import time
from datetime import datetime

import pytest

from sandbox import Host, jobs, until
from sandbox.lab import LabError
from tests.acceptance.judging import is_closed, our_files, state_of
from tests.acceptance.variants import variant

REASON = 'use ap2: "$(FULL_HOSTNAME)" $ENV(HOME) \\" 100%s é # \\'
SITES_OWN = """
{0}SUBMIT_REQUIREMENT_NAMES = Small
SUBMIT_REQUIREMENT_Small = TARGET.RequestMemory =!= 999
SUBMIT_REQUIREMENT_Small_REASON = "too big"
"""


def refusal(submit, lab, **options):
    with pytest.raises(LabError) as error:
        submit(lab, **options)
    return str(error.value)


def queue_work(lab):
    """Each of these has jobs that its schedd has yet to see or to start. The first node holds up the DAG."""
    first, inner, cluster = (jobs.Job(lab, kind) for kind in ("first", "inner", "cluster"))
    first._describe({})
    inner._describe({"seconds": 0})
    first._write("inner", f"JOB B {inner.folder}/submit\n")
    first._write("outer", "JOB A submit\nSUBDAG EXTERNAL S inner\nPARENT A CHILD S\n")
    first._as_alice("condor_submit_dag outer")
    cluster._describe({"extra": "max_materialize = 1\nallowed_job_duration = 3600"}, count=3)
    cluster._submit()
    local = [
        jobs.local(lab, seconds=0, extra=f"universe = {kind}\nhold = true") for kind in ("local", "scheduler")
    ]
    first.wait_running()
    return first, inner, cluster, local


@pytest.mark.parametrize(("htcondor", "prefix"), [variant("23", ""), ("25", "SCHEDD.")])
def test_a_drained_queue_refuses_new_jobs_and_finishes_its_own(new_lab, keeper, htcondor, prefix):
    local_config = {"/etc/condor/condor_config.local": SITES_OWN.format(prefix)}
    both = Host("access,execute", "DAGMAN_USER_LOG_SCAN_INTERVAL = 1", local_config)
    lab = new_lab(workers=0, extra={"ap": both}, htcondor=htcondor)
    k = keeper(lab)
    assert "No schedd runs on cm" in k("drain-queue", "cm", "--reason", "x", status=2).stderr
    first, inner, cluster, local = queue_work(lab)

    assert "2 held" in k("drain-queue", "ap", "--reason", REASON).stdout
    for submit in (jobs.plain, jobs.stream, jobs.dag, jobs.local):
        assert f"This access point takes no new jobs: {REASON}" in refusal(submit, lab)
    assert "too big" in refusal(jobs.plain, lab, extra="+DAGManJobId = 1\nrequest_memory = 999")
    status = state_of(k, "ap")
    assert (status["state"], status["problem"], status["holds"][0]["reason"]) == ("draining", "", REASON)

    k("offline", "ap", "--reason", "a look at its disk")
    assert is_closed(lab, "ap") and "takes no new jobs" in refusal(jobs.plain, lab)
    assert "would be lost" in k("undo", "1", "--yes", status=2).stderr
    k("undo", "2", "--yes")
    assert not is_closed(lab, "ap")

    lab.on("ap", "condor_release -all")
    first.release()
    for job in (*local, inner):
        job.wait_done()
    until(lambda: "dagman" not in lab.on("ap", "condor_q -allusers -af Cmd"), 60, "the DAGs to end")
    status = state_of(k, "ap")
    assert status["queue"] == "1 running, 2 to come"
    assert datetime.fromisoformat(status["ends"]).timestamp() - time.time() == pytest.approx(
        3 * 3600, abs=300
    )
    cluster.release()
    until(lambda: not lab.on("ap", "condor_q -allusers -af ClusterId"), 90, "the queue to empty")
    assert len(cluster.events(jobs.TERMINATED)) == 3

    k("restart", "ap", "--prove", "none", "--yes")
    k("prove", "ap", "--yes")
    assert "takes no new jobs" in refusal(jobs.plain, lab)
    assert state_of(k, "ap")["queue"] == "empty"

    k("online", "ap")
    jobs.plain(lab)
    assert "too big" in refusal(jobs.plain, lab, extra="request_memory = 999")
    assert not our_files(lab)
