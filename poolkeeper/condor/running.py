"""Calls about running jobs. Like `calls`, these run only in children."""

from typing import Any

import htcondor2

from poolkeeper.condor.calls import (
    LOCAL_UNIVERSE,
    MACHINE_OF_JOB,
    ON_A_HOST,
    RUNNING,
    SCHEDULER_UNIVERSE,
    SUSPENDED,
    TRANSFERRING,
    located,
    one_of,
    parsed,
    value,
)
from poolkeeper.condor.job import Job
from poolkeeper.values import printable

REMOVED, COMPLETED, HELD = 3, 4, 5


def jobs(
    schedd: str, machines: list[str] | None, limit: str, preemptable: str, vouch: str | None, downtime: float
) -> list[Job]:
    queue = htcondor2.Schedd(located(schedd))
    constraint = ON_A_HOST + " && " + one_of(MACHINE_OF_JOB, machines)
    vouched = queue.query(f"{constraint} && {parsed(vouch)}", ["GlobalJobId"]) if vouch else []
    saving = {ad["GlobalJobId"] for ad in vouched}
    projection = ["GlobalJobId", "Owner", "RemoteHost", "JobCurrentStartDate", "RequestCpus", "JobUniverse"]
    projection += ["WhenToTransferOutput", "SuccessCheckpointExitCode", "TransferOutFinished", "Cmd"]
    return [
        Job(
            id=ad["GlobalJobId"],
            owner=value(ad, "Owner", ""),
            started=value(ad, "JobCurrentStartDate", 0.0),
            machine=value(ad, "RemoteHost", "").rpartition("@")[2].lower(),
            slot=value(ad, "RemoteHost", ""),
            schedd=schedd,
            cpus=value(ad, "RequestCpus", 1),
            limit=value(ad, limit, 0.0) or None,
            sends_files_on_evict=value(ad, "WhenToTransferOutput", "") == "ON_EXIT_OR_EVICT",
            self_checkpoints="SuccessCheckpointExitCode" in ad,
            checkpointed=value(ad, "TransferOutFinished", 0.0) if "SuccessCheckpointExitCode" in ad else 0,
            saves_state=ad["GlobalJobId"] in saving,
            preemptable=value(ad, preemptable, False),
            local=ad["JobUniverse"] in (SCHEDULER_UNIVERSE, LOCAL_UNIVERSE),
            dagman=ad["JobUniverse"] == SCHEDULER_UNIVERSE and value(ad, "Cmd", "").endswith("condor_dagman"),
            has_lease=value(ad, "JobLeaseDuration", 0) >= max(1, downtime),
            completions=value(ad, "NumJobCompletions", 0),
        )
        for ad in queue.query(
            constraint, [*projection, "JobLeaseDuration", "NumJobCompletions", limit, preemptable]
        )
    ]


def same_job(job: Job) -> str:
    cluster, proc = map(int, job.id.split("#")[-2].split("."))
    return f"ClusterId == {cluster} && ProcId == {proc}"


def vacate_job(job: Job) -> bool:
    """Evict a job at its schedd, which ignores retirement time. False if the schedd denies it."""
    this_start = f"{same_job(job)} && JobCurrentStartDate == {int(job.started)}"
    try:
        result = htcondor2.Schedd(located(job.schedd)).act(htcondor2.JobAction.Vacate, this_start)
    except htcondor2.HTCondorException:
        return False
    return bool(result and result["TotalSuccess"])


def checkpoint_arrived(job: Job) -> bool | None:
    """Whether a vacated job's files reached its access point, or None while its schedd has it running."""
    projection = ["JobStatus", "JobCurrentStartDate", "TransferOutFinished"]
    for ad in htcondor2.Schedd(located(job.schedd)).query(same_job(job), projection):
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
    return "" if requeued else "was evicted"
