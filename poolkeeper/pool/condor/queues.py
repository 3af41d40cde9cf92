"""Calls about whole job queues. Like `calls`, these run only in children."""

import re
from functools import cache
from typing import Any, get_args

import classad2
import htcondor2
from msgspec.structs import astuple

from poolkeeper.errors import Refused
from poolkeeper.job_limits import attributes
from poolkeeper.pool.condor.calls import (
    FREE_STATES,
    GRID_UNIVERSE,
    LOCAL_UNIVERSE,
    MACHINE_OF_JOB,
    SCHEDULER_UNIVERSE,
    located,
    one_of,
    parsed,
    query,
    require_access,
    value,
)
from poolkeeper.pool.condor.dropins import TEST_JOB
from poolkeeper.pool.condor.queued import Analysis, JobState, OwnedJob, Prospect, QueuedJob
from poolkeeper.pool.condor.running import limit_of
from poolkeeper.sections import Jobs

STATES: tuple[JobState, ...] = get_args(JobState)
SLOTLESS = (SCHEDULER_UNIVERSE, GRID_UNIVERSE, LOCAL_UNIVERSE)


def constraint(
    ids: list[str] | None, hosts: list[str] | None, owner: str | None, state: JobState | None, own: str | None
) -> str:
    """All of the conditions that are given. With both `ids` and `hosts`, either will do."""
    named = [with_id(each) for each in ids or ()]
    named += [one_of(MACHINE_OF_JOB, hosts)] if hosts else []
    terms = [f"({' || '.join(named) or 'false'})"] if ids is not None else []
    terms += [f"Owner == {classad2.quote(owner)}"] if owner is not None else []
    terms += [f"JobStatus == {STATES.index(state) + 1}"] if state else []
    terms += [parsed(own)] if own is not None else []
    return " && ".join(terms) or "true"


def with_id(job: str) -> str:
    cluster, _, proc = job.partition(".")
    return f"(ClusterId == {int(cluster)}" + (f" && ProcId == {int(proc)})" if proc else ")")


def answers(schedd: str) -> None:
    htcondor2.ping(schedd, "READ")


def listing(schedd: str, name: str, wanted: str, most: int) -> list[QueuedJob]:
    projection = ["ClusterId", "ProcId", "Owner", "JobStatus", "EnteredCurrentStatus", "RemoteHost"]
    projection += ["Cmd", "HoldReason", "JobUniverse", "QDate"]
    ads = htcondor2.Schedd(located(schedd)).query(wanted, projection, limit=most)
    return [
        QueuedJob(
            id=f"{ad['ClusterId']}.{ad['ProcId']}",
            access_point=name,
            owner=value(ad, "Owner", ""),
            state=STATES[(value(ad, "JobStatus", 1) - 1) % len(STATES)],
            since=value(ad, "EnteredCurrentStatus", 0.0),
            submitted=value(ad, "QDate", 0.0),
            host=value(ad, "RemoteHost", "").rpartition("@")[2].lower(),
            command=value(ad, "Cmd", "").rpartition("/")[2][:100],
            hold_reason=value(ad, "HoldReason", "")[:500],
            needs_slot=value(ad, "JobUniverse", 0) not in SLOTLESS,
        )
        for ad in sorted(ads, key=lambda ad: (ad["ClusterId"], ad["ProcId"]))
    ]


def owned_jobs(schedd: str, site: Jobs, owner: str | None, most: int) -> list[OwnedJob]:
    """Those that run on a host, and then those that wait for one."""
    queue = htcondor2.Schedd(located(schedd))
    users = f"!member(JobUniverse, {{{', '.join(map(str, SLOTLESS))}}}) && {TEST_JOB} =?= undefined"
    projection = ["ClusterId", "ProcId", "Owner", "JobStatus", "RemoteHost", "JobCurrentStartDate"]
    projection += ["WhenToTransferOutput", "SuccessCheckpointExitCode", site.preemptable]
    projection += [*attributes(site.limit), *attributes(site.saves_state or "")]
    wanted = [f"{users} && {constraint(None, None, owner, state, None)}" for state in ("running", "idle")]
    return [owned_job(ad, site) for each in wanted for ad in queue.query(each, projection, limit=most)]


def owned_job(ad: Any, site: Jobs) -> OwnedJob:
    saves_state = parse_once(site.saves_state or "false").eval(ad) is True
    sends_files = value(ad, "WhenToTransferOutput", "") == "ON_EXIT_OR_EVICT"
    is_idle = value(ad, "JobStatus", 0) == STATES.index("idle") + 1
    return OwnedJob(
        id=f"{ad['ClusterId']}.{ad['ProcId']}",
        owner=value(ad, "Owner", ""),
        host="" if is_idle else value(ad, "RemoteHost", "").rpartition("@")[2].lower(),
        started=0 if is_idle else value(ad, "JobCurrentStartDate", 0.0),
        limit=limit_of(ad, parse_once(site.limit), site.longest),
        checkpoints=saves_state or sends_files or "SuccessCheckpointExitCode" in ad,
        vacatable=saves_state or value(ad, site.preemptable, False),
    )


@cache
def parse_once(text: str) -> Any:
    return classad2.ExprTree(parsed(text))


def require_write_access(schedd: str) -> str:
    """Returns who the schedd takes this worker for."""
    return value(require_access(schedd, "WRITE"), "MyRemoteUserName", "this worker")


def remove(schedd: str, ids: list[str], reason: str) -> None:
    """The schedd's own counts are not to be trusted: look at the queue afterwards."""
    try:
        # The bindings drop a reason that is not paired with a code.
        htcondor2.Schedd(located(schedd)).act(htcondor2.JobAction.Remove, ids, (reason, None))
    except htcondor2.HTCondorException:
        answers(schedd)  # It also raises when it removes nothing.


def analyse(collectors: list[str], schedd: str, job_id: str, site: Jobs) -> Analysis:
    if not (found := htcondor2.Schedd(located(schedd)).query(with_id(job_id))):
        raise Refused(f"Job {job_id} has just left the queue.")
    job, hosts = found[0], dict[str, Prospect]()
    unmet = {term: classad2.ExprTree(term) for term in terms(str(job.get("Requirements", "true")))}
    for slot in query(collectors, htcondor2.AdType.Startd, "DynamicSlot =!= true", []):
        free = value(slot, "State", "") in FREE_STATES and holds("WithinResourceLimits =!= false", slot, job)
        for resource in ("Cpus", "Memory", "Disk", "GPUs"):
            slot[resource] = int(value(slot, f"TotalSlot{resource}", value(slot, resource, 0)))
        prospect = Prospect(holds("Requirements", job, slot), is_willing(slot, job), free)
        machine = value(slot, "Machine", "").lower()
        hosts[machine] = max(prospect, hosts.get(machine, prospect), key=astuple)
        unmet = {term: tree for term, tree in unmet.items() if tree.eval(job, slot) is not True}
    rejection = value(job, "LastRejMatchReason", "")
    return Analysis(hosts, [with_values(term, job) for term in unmet], rejection, owned_job(job, site))


def is_willing(slot: Any, job: Any) -> bool:
    """Not START alone: HTCondor 25 lets a site add other terms to a slot's requirements."""
    policy = terms(str(slot.get("Requirements", "Start")))
    return all(holds(term, slot, job) for term in policy if "WithinResourceLimits" not in term)


def holds(expression: str, own: Any, other: Any) -> bool:
    result = classad2.ExprTree(expression).eval(own, other)
    return type(result) in (bool, int) and bool(result)


def terms(expression: str) -> list[str]:
    """The operands of the outermost &&, or the whole of anything else."""
    depth, start, found = 0, 0, []
    for token in re.finditer(r'"(\\.|[^"\\])*"|=\?=|&&|\|\||[?(){}\[\]]', expression):
        depth += (token[0] in "({[") - (token[0] in ")}]")
        if depth == 0 and token[0] in ("||", "?"):
            return [expression]
        if depth == 0 and token[0] == "&&":
            found.append(expression[start : token.start()].strip())
            start = token.end()
    return [*found, expression[start:].strip()]


def with_values(term: str, job: Any) -> str:
    return re.sub(r"\bRequest\w+", lambda name: str(job.eval(name[0]) if name[0] in job else name[0]), term)
