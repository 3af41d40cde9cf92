"""Calls about running jobs. Like `calls`, these run only in children."""

import re
import time
from typing import Any

import classad2
import htcondor2
from msgspec.structs import replace

from poolkeeper.job_limits import attributes
from poolkeeper.pool.condor import dependence
from poolkeeper.pool.condor.calls import (
    MACHINE_OF_JOB,
    ON_A_HOST,
    RUNNING,
    SUSPENDED,
    TRANSFERRING,
    located,
    one_of,
    parsed,
    settings,
    value,
)
from poolkeeper.pool.condor.job import EVICTED, Job
from poolkeeper.pool.condor.vacate_risk import vacate_risks
from poolkeeper.sections import Jobs
from poolkeeper.values import LONGEST, printable

REMOVED, COMPLETED, HELD = 3, 4, 5
VANILLA_UNIVERSE, JAVA_UNIVERSE, PARALLEL_UNIVERSE = 5, 10, 11
CLOCKS_AGREE = 2  # ServerTime is in whole seconds, and a query takes a moment.


def jobs(schedd: str, machines: list[str] | None, site: Jobs, downtime: float) -> list[Job]:
    queue = htcondor2.Schedd(located(schedd))
    constraint = f"{ON_A_HOST} && (JobUniverse == {PARALLEL_UNIVERSE} || {one_of(MACHINE_OF_JOB, machines)})"
    vouch, limit = site.saves_state, classad2.ExprTree(site.limit)
    vouched = queue.query(f"{constraint} && {parsed(vouch)}", ["GlobalJobId"]) if vouch else []
    saving = {ad["GlobalJobId"] for ad in vouched}
    projection = ["GlobalJobId", "Owner", "RemoteHost", "JobCurrentStartDate", "RequestCpus", "JobUniverse"]
    projection += ["WhenToTransferOutput", "SuccessCheckpointExitCode", "TransferOutFinished", "Cmd"]
    projection += ["JobLeaseDuration", "NumJobCompletions", "InteractiveJob", "AllRemoteHosts"]
    asked = time.time()
    ads = queue.query(
        constraint, [*projection, *dependence.ATTRIBUTES, *attributes(site.limit), site.preemptable]
    )
    ahead, dependent = clock_ahead(ads, asked, time.time()), dependence.dependent(queue, ads)
    found = [
        Job(
            id=ad["GlobalJobId"],
            owner=value(ad, "Owner", ""),
            started=value(ad, "JobCurrentStartDate", 0.0),
            machine=hosts[0],
            other_machines=tuple(hosts[1:]),
            slot=value(ad, "RemoteHost", ""),
            schedd=schedd,
            cpus=value(ad, "RequestCpus", 1),
            limit=limit_of(ad, limit, None if dependence.is_local(ad) else site.longest),
            sends_files_on_evict=value(ad, "WhenToTransferOutput", "") == "ON_EXIT_OR_EVICT",
            self_checkpoints="SuccessCheckpointExitCode" in ad,
            # The shadow sets it, so it too is by the access point's clock.
            checkpointed=value(ad, "TransferOutFinished", 0.0) if "SuccessCheckpointExitCode" in ad else 0,
            saves_state=ad["GlobalJobId"] in saving,
            preemptable=value(ad, site.preemptable, False),
            local=dependence.is_local(ad),
            dagman=dependence.is_dagman(ad),
            has_lease=value(ad, "JobLeaseDuration", 0) >= max(1, downtime),
            completions=value(ad, "NumJobCompletions", 0),
            ordinary=is_ordinary(ad),
            dependent=ad["GlobalJobId"] in dependent,
            upsets_recovery=ad["GlobalJobId"] in dependent and dependence.is_unmarked_node(ad),
            clock_ahead=ahead,
        )
        for ad in ads
        for hosts in [machines_of(ad)]
        if machines is None or not set(hosts).isdisjoint(machines)
    ]
    risks = vacate_risks(schedd, [job.id for job in found if job.survives_vacate], downtime)
    return [replace(job, vacate_risk=risks.get(job.id, "")) for job in found]


def limit_of(ad: Any, limit: Any, longest: float | None = None) -> float | None:
    if (seconds := limit.eval(ad)) is classad2.Value.Undefined:
        return float(longest) if longest else None
    return float(seconds) if type(seconds) in (int, float) and 0 < seconds < LONGEST else None


def is_ordinary(ad: Any) -> bool:
    """Docker and container jobs are vanilla ones. An interactive job ends with its terminal."""
    return ad["JobUniverse"] in (VANILLA_UNIVERSE, JAVA_UNIVERSE) and not value(ad, "InteractiveJob", False)


def machines_of(ad: Any) -> list[str]:
    slots = [value(ad, "RemoteHost", "")]
    if ad["JobUniverse"] == PARALLEL_UNIVERSE:
        slots += value(ad, "AllRemoteHosts", "").split(",")
    return list(dict.fromkeys(slot.rpartition("@")[2].lower() for slot in slots if slot)) or [""]


def clock_ahead(ads: list[Any], asked: float, answered: float) -> float:
    """In doubt it is too much, which makes a job look older and dearer to vacate."""
    told = value(ads[0], "ServerTime", asked) if ads else asked
    return 0 if asked - CLOCKS_AGREE <= told <= answered + CLOCKS_AGREE else round(told - asked)


def vacate_job(job: Job) -> bool:
    """Evict a job at its schedd, which ignores retirement time. False if the schedd denies it."""
    try:
        result = htcondor2.Schedd(located(job.schedd)).act(htcondor2.JobAction.Vacate, job.this_start)
    except htcondor2.HTCondorException:
        return False
    return bool(result and result["TotalSuccess"])


def is_superuser(schedd: str) -> bool:
    """Whether the schedd is known to let us act on anyone's jobs."""
    identity = value(htcondor2.ping(schedd, "WRITE"), "MyRemoteUserName", "")
    config = settings(schedd, ["QUEUE_SUPER_USERS", "QUEUE_ALL_USERS_TRUSTED", "UID_DOMAIN"])
    domain = config["UID_DOMAIN"]
    if identity == f"condor@{domain}" or config["QUEUE_ALL_USERS_TRUSTED"].lower() == "true":
        return True
    names = re.findall(r"[^,\s]+", config["QUEUE_SUPER_USERS"])
    if identity not in {name if "@" in name else f"{name}@{domain}" for name in names}:
        return False
    # Being listed is not enough: a schedd denies whoever it has no record of.
    return bool(htcondor2.Schedd(located(schedd)).queryUserAds(one_of("User", [identity]), ["User"]))


def checkpoint_arrived(job: Job) -> bool | None:
    """Whether a vacated job's files reached its access point, or None while its schedd has it running."""
    projection = ["JobStatus", "JobCurrentStartDate", "TransferOutFinished"]
    for ad in htcondor2.Schedd(located(job.schedd)).query(job.constraint, projection):
        if ad["JobStatus"] in (RUNNING, TRANSFERRING) and ad.get("JobCurrentStartDate") == job.started:
            return None
        return value(ad, "TransferOutFinished", 0.0) >= job.started
    return True


def fates(schedd: str, jobs: list[Job]) -> dict[str, str]:
    """What became of each job that has lost the start that it had, by its id. `jobs` are as `jobs` gave them.

    A job that ran to its end is left out, and so is one that is in neither the queue nor the history.
    """
    if not jobs:
        return {}
    queue, by_id = htcondor2.Schedd(located(schedd)), {job.id: job for job in jobs}
    projection = ["GlobalJobId", "JobStatus", "JobCurrentStartDate", "NumJobCompletions", "HoldReason"]
    ads = {ad["GlobalJobId"]: ad for ad in queue.query(one_of("GlobalJobId", list(by_id)), projection)}
    if gone := [job for job in jobs if job.id not in ads]:
        # The history may be gigabytes, newest first but for jobs that lingered in the queue.
        older = f"EnteredCurrentStatus < {min(int(job.started) for job in gone)}"
        since = f'{older} && unparse(LeaveJobInQueue) == "false"'
        wanted = one_of("GlobalJobId", [job.id for job in gone])
        ads |= {ad["GlobalJobId"]: ad for ad in queue.history(wanted, projection, len(gone), since)}
    return {job.id: words for job in jobs if job.id in ads and (words := fate(job, ads[job.id]))}


def fate(job: Job, ad: Any) -> str:
    status = ad["JobStatus"]
    if status == REMOVED:
        return "was removed"
    if status == HELD:
        return f"was held: {printable(value(ad, 'HoldReason', ''))[:300]}"
    if (
        status in (RUNNING, TRANSFERRING, SUSPENDED, COMPLETED)
        and ad.get("JobCurrentStartDate") == job.started
    ):
        return ""
    # With max_retries, a job that ends goes back into the queue by itself.
    requeued = value(ad, "NumJobCompletions", 0) - (status == COMPLETED) > job.completions
    return "" if requeued else EVICTED
