"""Jobs that a vacate, a restart or a closed pool would cost, judged by their own logs."""

import json
import subprocess
import sys

import pytest

from sandbox import jobs, until
from tests.acceptance.judging import assert_upgraded, detached, running_daemons, wait_for_text
from tests.acceptance.variants import variant

QUICK = '[timeouts]\nunreachable = "5s"\n'
NO_SSH_TO_AP = '[groups.apart]\nhosts = "ap"\ngate = "remote-config"\n'


def notes(keeper, *request):
    return keeper.json(*request, "--dry-run")["notes"]


def note(notes, opening):
    """The one that begins so, or nothing."""
    return "".join(each for each in notes if each.startswith(opening))


def named(job):
    return f"#{job.id} (alice)"


def test_an_access_point_restarts_only_when_its_parallel_and_interactive_jobs_have_ended(new_lab, keeper):
    # With partitionable slots, a schedd that reads stale ads claims twice, and then disowns the first claims.
    lab = new_lab(workers=2, config=f"{jobs.DEDICATED}\nNUM_CPUS = 2\nuse FEATURE : StaticSlots")
    k = keeper(lab)
    plain, interactive = jobs.plain(lab, host="wn001"), jobs.interactive(lab, host="wn002")
    for job in (plain, interactive):
        job.wait_running()
    # Each node takes what is left of a host. Nodes that fetch their files at one moment can fail to.
    parallel = jobs.parallel(lab, extra="should_transfer_files = NO").wait_running()
    until(lambda: sorted(parallel.hosts) == lab.workers, 30, "a node on each host")

    waits = note(notes(k, "restart", "ap"), "Waits for")
    assert [named(job) in waits for job in (parallel, interactive, plain)] == [True, True, False]
    assert all(named(parallel) in note(notes(k, "reboot", host), "Waits for") for host in lab.workers)

    run = detached(k, "restart", "ap")
    wait_for_text(k, run, "2 jobs: ")
    interactive.finish()
    wait_for_text(k, run, f"1 job: {lab.fqdn('ap')}{named(parallel)}")
    parallel.finish()
    k("watch", run)
    assert [(job.starts, job.evictions) for job in (parallel, interactive, plain.finish())] == [(1, 0)] * 3


@pytest.mark.parametrize("htcondor", ["23", variant("25")])
def test_an_access_point_does_not_reboot_under_a_job_that_sends_its_own_checkpoints(
    new_lab, keeper, htcondor
):
    lab = new_lab(workers=1, htcondor=htcondor)
    k = keeper(lab)
    job = jobs.checkpointing(lab, every=1).wait_running().wait_checkpointed()

    run = detached(k, "reboot", "ap")
    until(
        lambda: named(job) in (shown := k("show", run).stdout) or "succeeded" in shown,
        120,
        "the run",
        every=2,
    )
    job.finish(30)
    k("watch", run)

    assert (job.starts, job.evictions) == (1, 0)


@pytest.mark.parametrize(("htcondor", "waits"), [("23", True), ("25", False)])
def test_a_dag_with_a_service_node_succeeds_though_its_access_point_restarts(
    new_lab, keeper, htcondor, waits
):
    lab = new_lab(workers=1, htcondor=htcondor)
    k = keeper(lab)
    dag = jobs.dag(lab, service=True).wait_running()

    run = detached(k, "restart", "ap")
    until(
        lambda: "nothing is closed" in (shown := k("show", run).stdout) or "succeeded" in shown,
        120,
        "the run",
        every=2,
    )
    dag.finish()
    k("watch", run)

    assert dag.starts == (1 if waits else 2)


@pytest.mark.parametrize("htcondor", [variant("23"), "25"])
def test_a_job_is_vacated_only_if_it_would_run_again(new_lab, keeper, htcondor):
    site_policy = """
        NUM_CPUS = 8
        MachineMaxVacateTime = 10
        SYSTEM_PERIODIC_HOLD_NAMES = Restarts
        SYSTEM_PERIODIC_HOLD_Restarts = Fussy && JobRunCount > 1
        SYSTEM_PERIODIC_REMOVE = JobStatus == 5 && time() - EnteredCurrentStatus > 86400
    """
    lab = new_lab(workers=1, config=site_policy, htcondor=htcondor)
    k = keeper(lab)
    late_output = jobs.late_output(lab)
    stale = "+Stale = JobStatus == 1 && time() - QDate > 60\nperiodic_remove = Stale"
    at_risk = {
        late_output: "transfer_output_files",
        jobs.self_removing(lab): "its periodic_remove",
        jobs.saving(lab, extra=stale): "its periodic_remove",
        jobs.saving(lab, extra="+Fussy = True"): "SYSTEM_PERIODIC_HOLD_Restarts",
        jobs.saving(lab, extra="requirements = NumJobStarts == 0"): "its requirements",
    }
    safe = jobs.saving(lab, extra="periodic_hold = NumJobStarts > 10")
    for job in (*at_risk, safe):
        job.wait_running()

    preview = notes(k, "vacate", "wn001")
    k("vacate", "wn001", "--yes")

    assert [job.evictions for job in (*at_risk, safe)] == [0] * len(at_risk) + [1]
    assert safe.wait_running(starts=2).resumed
    for job, why in at_risk.items():
        assert any(named(job) in each and why in each for each in preview), (why, preview)

    report = k("vacate", "wn001", "--jobs", "evict", "--yes").stdout
    assert f"After its vacate, job {lab.fqdn('ap')}{named(late_output)} was held: " in report


def test_a_job_with_retirement_time_is_vacated_over_ssh_or_else_not_promised(new_lab, keeper):
    """The sandbox's administrator is no queue superuser."""
    lab = new_lab(workers=1, config="MAXJOBRETIREMENTTIME = 3600")
    k = keeper(lab, NO_SSH_TO_AP)
    job = jobs.saving(lab).wait_running()

    preview = notes(k, "vacate", "wn001")
    assert not note(preview, "Vacates") and named(job) in note(preview, "Cannot vacate")
    k("vacate", "wn001", "--yes")
    assert job.evictions == 0

    k.configure()
    assert named(job) in note(notes(k, "vacate", "wn001"), "Vacates")
    k("vacate", "wn001", "--yes")
    assert job.evictions == 1 and job.wait_running(starts=2).resumed

    k.configure(NO_SSH_TO_AP)
    lab.write("ap", "/etc/condor/config.d/50-admin.config", "QUEUE_SUPER_USERS = root, condor, admin\n")
    lab.on("ap", "condor_reconfig -schedd && sleep 1")
    assert not note(notes(k, "vacate", "wn001"), "Vacates")  # The schedd has no record of such a user.
    submit = "condor_submit executable=/bin/true hold=True -queue 1"
    lab.on("ap", f"useradd admin && cd /tmp && runuser -u admin -- {submit}")
    until(lambda: note(notes(k, "vacate", "wn001"), "Vacates"), 30, "a superuser to be promised the vacate")
    k("vacate", "wn001", "--yes")
    assert job.evictions == 2


@pytest.mark.parametrize(("htcondor", "counts_every"), [("23", 2), ("23", 300), variant("25", 300)])
def test_the_pool_stays_open_for_jobs_that_wait_for_other_jobs(new_lab, keeper, htcondor, counts_every):
    lab = new_lab(workers=1, config=f"DAGMAN_QUEUE_UPDATE_INTERVAL = {counts_every}", htcondor=htcondor)
    k = keeper(lab)
    dag = jobs.dag(lab, service=True).wait_running()
    submitter = jobs.submitting(lab).wait_running()

    def preview_names_both():
        first = note(notes(k, "shutdown"), "First waits")
        return named(dag.service) in first and named(submitter) in first

    until(preview_names_both, 20, "the preview to name the service node and the local job")
    run = detached(k, "shutdown")
    wait_for_text(k, run, "nothing is closed yet")
    dag.finish()
    submitter.finish()
    k("watch", run)

    assert [job.starts for job in (*dag.nodes.values(), dag.service, submitter)] == [1] * 4
    assert lab.daemons("ap") == {"master"}


def test_a_pool_is_reopened_for_a_job_that_submits_only_after_it_has_closed(new_lab, keeper):
    lab = new_lab(workers=1)
    k = keeper(lab, QUICK)
    before = running_daemons(lab)
    local = jobs.local(lab).wait_running()
    run = detached(k, "upgrade")
    wait_for_text(k, run, f"1 job: {lab.fqdn('ap')}{named(local)}")

    # To the schedd, this is as if the local job had submitted it.
    child = jobs.plain(lab, seconds=1).wait_done(60)
    wait_for_text(k, run, "nothing is closed yet")
    local.finish()
    k("watch", run)

    assert_upgraded(lab, before)
    assert [(job.starts, job.evictions) for job in (local, child)] == [(1, 0)] * 2


ASK_WITH_A_WRONG_CLOCK = """
import json, sys, time
from poolkeeper.pool.condor import calls, running
from poolkeeper.steps.eviction import Eviction

true_time = time.time
time.time = lambda: true_time() + int(sys.argv[1])
(schedd,) = calls.ads([], "SCHEDD", None)
(job,) = running.jobs(schedd.address, None, running.Jobs(), 900)
print(json.dumps([job.at_stake(time.time()), job.ends - time.time(), Eviction().allows(job, time.time())]))
"""


def test_ages_do_not_depend_on_the_access_point_agreeing_with_our_clock(new_lab):
    lab = new_lab(workers=1)
    jobs.checkpointing(lab, extra="allowed_job_duration = 7200").wait_running().wait_checkpointed()

    for ours_is_ahead in (900, -900):
        answer = lab.on_admin(sys.executable, "-c", ASK_WITH_A_WRONG_CLOCK, str(ours_is_ahead))
        at_stake, time_left, vacated = json.loads(answer)
        assert at_stake < 120 and 7080 < time_left < 7205 and vacated


TELL_FATES = """
import json
from poolkeeper.pool.condor import calls, running

(schedd,) = calls.ads([], "SCHEDD", None)
before = running.jobs(schedd.address, None, running.Jobs(), 900)
print(len(before), flush=True)
input()
print(json.dumps({id.split("#")[1]: fate for id, fate in running.fates(schedd.address, before).items()}))
"""


def test_a_schedd_tells_which_jobs_lost_their_start(new_lab):
    lab = new_lab(workers=1, config="NUM_CPUS = 8")
    running, done, evicted, held, removed = (jobs.plain(lab) for _ in range(5))
    requeued = jobs.plain(
        lab, extra="on_exit_remove = NumJobCompletions > 1\nrequirements = NumJobStarts == 0"
    )
    for job in (running, done, evicted, held, removed, requeued):
        job.wait_running()

    argv, pipe = lab.admin(sys.executable, "-c", TELL_FATES), subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, text=True) as asker:
        assert asker.stdout.readline() == "6\n"
        lab.on(
            "ap",
            f"condor_vacate_job {evicted.id}; condor_hold -reason mine {held.id}; condor_rm {removed.id}",
        )
        done.finish()
        requeued.release()
        evicted.wait_running(starts=2)
        until(
            lambda: len(lab.on("ap", "condor_q -all -run -af ClusterId").split()) == 2,
            30,
            "the rest to leave",
        )
        fates = json.loads(asker.communicate("\n", timeout=60)[0])

    assert fates.pop(held.id).startswith("was held: mine")
    assert fates == {evicted.id: "was evicted", removed.id: "was removed"}
