"""How jobs have fared lately. Like `calls`, these run only in children."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Any
from zlib import crc32

import htcondor2

from poolkeeper.pool.condor.calls import (
    MACHINE_OF_JOB,
    RUNNING,
    SUSPENDED,
    TRANSFERRING,
    located,
    one_of,
    value,
)
from poolkeeper.pool.condor.dropins import TEST_JOB
from poolkeeper.pool.condor.facts import Stay
from poolkeeper.pool.condor.job import JobStart
from poolkeeper.pool.condor.running import COMPLETED, HELD, PARALLEL_UNIVERSE, REMOVED, clock_ahead
from poolkeeper.values import printable

MOST_JOBS = 50_000
HELD_BY_A_PERSON = 1
CLOCKS_DIFFER_BY = 600
LISTED_LATE_BY = 5
PROJECTION = [
    *("Owner", "Cmd", "JobStatus", "JobCurrentStartDate", "EnteredCurrentStatus", "ServerTime"),
    *("RemoteHost", "LastRemoteHost", "ExitCode", "ExitBySignal", "ExitSignal", "NumShadowExceptions"),
    *("HoldReason", "HoldReasonCode", "LastHoldReason", "LastHoldReasonCode"),
    *("GlobalJobId", "Requirements"),
]


def attempts(schedd: str, since: float) -> list[JobStart]:
    """From the queue and the history, the last start of each job that started since then, by our clock."""
    return changed_attempts(schedd, since, 0)[0]


def changed_attempts(schedd: str, since: float, bookmark: int) -> tuple[list[JobStart], int]:
    """Only those that have started or ended since the call that gave `bookmark`, and the next bookmark."""
    queue, earliest = htcondor2.Schedd(located(schedd)), int(since - CLOCKS_DIFFER_BY)
    on_a_host = "(RemoteHost ?: LastRemoteHost) =!= undefined"
    wanted = f"JobCurrentStartDate >= {earliest} && {TEST_JOB} =?= undefined && {on_a_host}"
    is_news = f"max({{EnteredCurrentStatus, JobCurrentStartDate}}) >= {bookmark}"
    asked, ahead = time.time(), schedds_clock_ahead(queue)
    queued = queue.query(f"{wanted} && JobStatus != {COMPLETED} && {is_news}", PROJECTION, limit=MOST_JOBS)
    ended = queue.history(
        wanted, PROJECTION, MOST_JOBS, since=f"EnteredCurrentStatus < {max(earliest, bookmark)}"
    )
    found = (attempt(ad, time.time() + ahead, ahead) for ad in [*queued, *ended])
    return [each for each in found if each and each.started >= since], int(asked + ahead - LISTED_LATE_BY)


def schedds_clock_ahead(queue: Any) -> float:
    asked = time.time()
    return clock_ahead(queue.query("true", ["ClusterId"], limit=1), asked, time.time())


def attempt(ad: Any, now: float, ahead: float) -> JobStart | None:
    """None if its end says nothing about its host, as when its owner removed it."""
    is_running, trouble = value(ad, "JobStatus", 0) in (RUNNING, TRANSFERRING, SUSPENDED), trouble_with(ad)
    if not (is_running or trouble or value(ad, "JobStatus", 0) == COMPLETED):
        return None
    started = value(ad, "JobCurrentStartDate", 0.0)
    slot = value(ad, "RemoteHost" if is_running else "LastRemoteHost", "")
    return JobStart(
        owner=value(ad, "Owner", ""),
        program=value(ad, "Cmd", "").rpartition("/")[2],
        machine=slot.rpartition("@")[2].lower(),
        started=started - ahead,
        seconds=(now if is_running else value(ad, "EnteredCurrentStatus", 0.0)) - started,
        running=is_running,
        trouble="" if is_running else printable(trouble)[:200],
        id=value(ad, "GlobalJobId", "").rpartition("#")[0],
        requirements=crc32(str(ad.get("Requirements")).encode()),
    )


def trouble_with(ad: Any) -> str:
    status = value(ad, "JobStatus", 0)
    if status == COMPLETED:
        if value(ad, "ExitBySignal", False):
            return f"killed by signal {value(ad, 'ExitSignal', 0)}"
        return f"exit status {code}" if (code := value(ad, "ExitCode", 0)) else ""
    # A site's policy may remove a job soon after it is held.
    prefix = {HELD: "", REMOVED: "Last"}.get(status)
    if prefix is not None and value(ad, f"{prefix}HoldReasonCode", HELD_BY_A_PERSON) != HELD_BY_A_PERSON:
        return f"held: {value(ad, f'{prefix}HoldReason', '')}"
    return "a shadow exception" if prefix is None and value(ad, "NumShadowExceptions", 0) else ""


def stays(schedd: str, hosts: list[str], since: float) -> list[Stay]:
    """From the queue and the history, the last start of each job that has been on these hosts since then."""
    queue = htcondor2.Schedd(located(schedd))
    ahead = schedds_clock_ahead(queue)
    earliest = int(since + ahead - LISTED_LATE_BY)
    states = f"{{{RUNNING}, {TRANSFERRING}, {SUSPENDED}}}"
    has_left = f"member(LastJobStatus, {states}) && EnteredCurrentStatus >= {earliest}"
    is_here = one_of(MACHINE_OF_JOB.replace("RemoteHost", "RemoteHost ?: LastRemoteHost"), hosts)
    wanted = f"(member(JobStatus, {states}) || {has_left}) && {TEST_JOB} =?= undefined"
    wanted += f" && (JobUniverse == {PARALLEL_UNIVERSE} || {is_here})"
    projection = ["GlobalJobId", "JobStatus", "JobCurrentStartDate", "EnteredCurrentStatus", "RemoteHost"]
    projection += ["LastRemoteHost", "AllRemoteHosts", "CpusProvisioned", "RequestCpus"]
    # The history is newest first, but for jobs that lingered in the queue.
    older = f'EnteredCurrentStatus < {earliest} && unparse(LeaveJobInQueue) == "false"'
    ads = [*queue.query(wanted, projection), *queue.history(wanted, projection, since=older)]
    return [stay for ad in ads for stay in stays_of(ad, ahead)]


def stays_of(ad: Any, ahead: float) -> Iterator[Stay]:
    is_running = value(ad, "JobStatus", 0) in (RUNNING, TRANSFERRING, SUSPENDED)
    if not (started := value(ad, "JobCurrentStartDate", 0.0)):
        return
    end = None if is_running else value(ad, "EnteredCurrentStatus", 0.0) - ahead
    slots = value(ad, "AllRemoteHosts", "") or value(ad, "RemoteHost", "") or value(ad, "LastRemoteHost", "")
    cpus = value(ad, "CpusProvisioned", 0) or value(ad, "RequestCpus", 1)
    for host, nodes in Counter(slot.rpartition("@")[2].lower() for slot in slots.split(",")).items():
        yield Stay(f"{ad['GlobalJobId']} {started:.0f}", host, nodes * cpus, started - ahead, end)
