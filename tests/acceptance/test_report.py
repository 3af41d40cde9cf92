"""`report`, held against what the jobs' own logs and ads say."""

import json
import time
from datetime import datetime

from pytest import approx

from sandbox import jobs, until
from tests.acceptance.judging import detached, wait_for_text

CORES = 4


def stays(job):
    """Each start's host, beginning and end."""
    times = {
        code: [datetime.fromisoformat(text[:19]).timestamp() for _, text in job.events(code)]
        for code in (jobs.EXECUTE, jobs.EVICTED, jobs.TERMINATED)
    }
    ends = [*times[jobs.EVICTED], *times[jobs.TERMINATED], time.time()]
    return list(zip(job.hosts, times[jobs.EXECUTE], ends, strict=False))


def times_of_holds(keeper, host):
    """By the worker's log, which has fractions of a second."""
    entries = [json.loads(line) for line in keeper.log_tail(1000).splitlines() if f'"host": "{host}.' in line]
    times = [entry["timestamp"] for entry in entries if entry.get("kind") in ("held", "released")]
    return [datetime.fromisoformat(each).timestamp() for each in times]


def test_the_report_agrees_with_the_jobs_logs_through_a_restart_a_power_cut_and_a_lost_history(
    new_lab, keeper
):
    lab = new_lab(workers=2)
    k = keeper(lab, commands={"nothing": "true"})
    long = jobs.plain(lab, host="wn001", extra="allowed_job_duration = 3600")
    saving, plain = jobs.saving(lab, host="wn002"), jobs.plain(lab, host="wn002", extra="request_cpus = 2")
    for job in (long, saving, plain):
        job.wait_running()

    drain = detached(k, "roll", "nothing", "wn001", "--jobs", "wait", "--prove", "none")
    wait_for_text(k, drain, f"#{long.id} (alice), due to end by")
    # The backfill comes and goes with no worker to see it.
    k("service", "stop")
    backfill = jobs.plain(lab, host="wn001", seconds=12, extra="allowed_job_duration = 60\nrequest_cpus = 2")
    backfill.wait_done()
    until(lambda: time.time() > stays(plain)[0][1] + 45, 50, "some work to lose")

    k("offline", "wn002", "--reason", "bad fan")
    k("vacate", "wn002", "--jobs", "evict", "--yes")
    lab.power_off("wn002")
    long.finish()
    k("watch", drain)
    k("report")
    lab.on("ap", "rm $(condor_config_val HISTORY)*")
    time.sleep(15)
    end = int(time.time())
    report = k.json("report", "--from", "30d", "--to", datetime.fromtimestamp(end).isoformat())

    held = {"wn001": times_of_holds(k, "wn001"), "wn002": [*times_of_holds(k, "wn002")[:1], end]}
    idle = {host: CORES * (last - first) for host, (first, last) in held.items()}
    for job, cpus in ((long, 1), (saving, 1), (plain, 2), (backfill, 2)):
        for host, began, ended in stays(job):
            idle[host] -= cpus * max(0, min(ended, held[host][1]) - max(began, held[host][0]))
    wasted = float(lab.on("ap", f"condor_q {plain.id} -af 'RemoteWallClockTime * RequestCpus'"))
    assert report["idle_core_hours"] * 3600 == approx(sum(idle.values()), rel=0.05)
    assert report["core_hours_lost"] * 3600 == approx(wasted, rel=0.05)
    assert (report["jobs_vacated"], report["jobs_evicted"]) == (saving.evictions, plain.evictions) == (1, 1)
    assert [run["workflow"] for run in report["runs"]] == ["roll", "offline", "vacate"]
    assert [(hold["host"], hold["reason"]) for hold in report["holds"]] == [(lab.fqdn("wn002"), "bad fan")]
