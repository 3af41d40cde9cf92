"""Measures a queue's backlog. Like `calls`, this runs only in children."""

import time
from contextlib import suppress
from statistics import fmean
from typing import Any

import classad2
import htcondor2

from poolkeeper.job_limits import attributes
from poolkeeper.pool.condor.backlog import Backlog, time_to_finish
from poolkeeper.pool.condor.calls import RUNNING, SUSPENDED, TRANSFERRING, located, value
from poolkeeper.pool.condor.declared import USERS_JOBS
from poolkeeper.pool.condor.dependence import is_dagman, is_local
from poolkeeper.pool.condor.running import COMPLETED, HELD, REMOVED, limit_of
from poolkeeper.sections import Jobs
from poolkeeper.values import LONGEST

NODES_TO_COME = ["DAG_NodesUnready", "DAG_NodesReady", "DAG_NodesPrerun"]
ATTRIBUTES = ["ProcId", "JobStatus", "JobUniverse", "Cmd", "JobCurrentStartDate", "DAG_NodesTotal"]
ATTRIBUTES += ["TotalSubmitProcs", "JobMaterializeNextProcId", *NODES_TO_COME]
RECENT_JOBS = 100


def backlog(schedds: list[str], site: Jobs) -> Backlog:
    queues = [htcondor2.Schedd(located(address)) for address in schedds]
    projection, with_clusters = [*ATTRIBUTES, *attributes(site.limit)], htcondor2.QueryOpt.IncludeClusterAd
    ads = [ad for queue in queues for ad in queue.query("true", projection, opts=with_clusters)]
    usual, limit, now = usual_run_time(queues) if ads else None, classad2.ExprTree(site.limit), time.time()
    found, running, waiting, is_known = Backlog(), list[float](), list[tuple[int, float]](), True

    for ad in ads:
        status = value(ad, "JobStatus", 0)
        longest = None if is_local(ad) else site.longest
        seconds = limit_of(ad, limit) or usual or longest
        if value(ad, "ProcId", -1) < 0:
            count = unmaterialized(ad)
            found.to_come += count
        elif status in (REMOVED, COMPLETED):
            continue
        elif status == HELD:
            found.held += 1
            continue
        elif is_dagman(ad):
            count, seconds = sum(value(ad, name, 0) for name in NODES_TO_COME), usual or site.longest
            found.dags += 1
            found.to_come += count
            is_known &= "DAG_NodesTotal" in ad
        elif status in (RUNNING, TRANSFERRING, SUSPENDED):
            count, age = 0, now - value(ad, "JobCurrentStartDate", now)
            found.running += 1
            is_known &= bool(seconds)
            # One that has outlived the estimate is given as long again.
            running.append(seconds - age if seconds and seconds > age else age)
        else:
            count = 1
            found.idle += 1
        is_known &= bool(seconds or not count)
        waiting.append((count, seconds or 0))

    if is_known and (running or any(count for count, _ in waiting)):
        left = time_to_finish(running, waiting)
        found.ends = now + left if left < LONGEST else None
    return found


def unmaterialized(cluster: Any) -> int:
    total = value(cluster, "TotalSubmitProcs", 0)
    return max(0, total - value(cluster, "JobMaterializeNextProcId", total))


def usual_run_time(queues: list[Any]) -> float | None:
    """The mean of the last jobs to have completed."""
    times: list[float] = []
    for queue in queues:
        with suppress(htcondor2.HTCondorException):
            done = queue.history(
                f"JobStatus == {COMPLETED} && {USERS_JOBS}", ["RemoteWallClockTime"], RECENT_JOBS
            )
            times += (value(ad, "RemoteWallClockTime", 0.0) for ad in done)
    return fmean(times) if times else None
