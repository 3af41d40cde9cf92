"""What a policy that is still on disk would do to today's jobs. Like `calls`, these run only in children."""

import re
from contextlib import suppress
from typing import Any

import classad2
import htcondor2
from htcondor2 import AdType

from poolkeeper.pool.condor.calls import ON_A_HOST, located, one_of, query, settings, unparsable, value
from poolkeeper.pool.condor.expressions import conjuncts
from poolkeeper.pool.condor.facts import PolicyEffect
from poolkeeper.pool.condor.slots import job_in

UNIVERSES = {5: "_VANILLA", 13: "_VM"}
POLICY = ["START", "MAXJOBRETIREMENTTIME", "DAEMON_SHUTDOWN", "DAEMON_SHUTDOWN_FAST"]
POLICY += [name + end for name in ("PREEMPT", "SUSPEND", "WANT_SUSPEND") for end in ("", *UNIVERSES.values())]
ANY_JOB = {"Owner": "nobody", "JobUniverse": 5, "RequestCpus": 1, "RequestMemory": 1, "RequestDisk": 1}
PERIODIC = re.compile(r"SYSTEM_PERIODIC_(HOLD|REMOVE|VACATE)(?!.*_(NAMES|REASON|SUBCODE)$)\w*")
# The figures that a job's starter reports only after a while, and what they are taken to be until then.
MEASURED = (
    r"\w+(?:Usage|SetSize(?:Kb)?)|(?:Recent)?Block(?:Read|Write)(?:s|K?Bytes)"
    r"|Network(?:In|Out)|IOWait|ScratchDirFileCount"
)
A_LITTLE = 0.1
MOST_NAMED = 1000


def on_slots(startd: str, collectors: list[str], knobs: dict[str, str]) -> PolicyEffect:
    """`knobs` are the startd's settings as they are on disk, by upper-case name."""
    slots, effect = query([startd], AdType.Startd, "true", []), PolicyEffect()
    told = job_ads(collectors, [job for slot in slots if (job := job_in(slot))])
    loaded = settings(startd, ["STARTD_ATTRS", *(name for name in knobs if name.endswith("START"))])
    loaded |= settings(startd, attribute_names(loaded))
    policy = " ".join(knobs.values())
    for slot in slots:
        running = job_in(slot)
        job = told.get(running or "") or classad2.ClassAd(ANY_JOB)
        old, new = with_start(slot, loaded), with_policy(slot, knobs, loaded)
        effect.fault = effect.fault or fault_in_start(new, job)
        effect.refuses |= answer("START", old, job) is True and answer("START", new, job) is not True
        if running and any(is_evicted(new, ad, running in told) for ad in (job, once_measured(job, policy))):
            effect.evicts.append(label(running, value(slot, "RemoteOwner", "")))
    return effect


def once_measured(job: Any, policy: str) -> Any:
    """A job that has just started has reported no use of anything yet. It will use at least a little."""
    copy = classad2.ClassAd(dict(job))
    for name in re.findall(rf"\b(?:{MEASURED})\b", policy, re.IGNORECASE):
        copy[name] = value(job, name, A_LITTLE)
    return copy


def now_or_once_measured(rule: str) -> str:
    """As `once_measured`, for a schedd to evaluate over its own ads."""

    def with_default(found: re.Match[str]) -> str:
        return found["string"] or f"({found[0]} ?: {A_LITTLE})"

    string_or_figure = rf'(?P<string>"(?:\\.|[^"\\])*")|\b(?:\w+\.)?(?:{MEASURED})\b'
    later = re.sub(string_or_figure, with_default, rule, flags=re.IGNORECASE)
    return f"(({rule}) ?: false) || (({later}) ?: false)"


def label(job: str, owner: str) -> str:
    return f"{job.rpartition('#')[0]} ({owner.partition('@')[0]})"


def job_ads(collectors: list[str], jobs: list[str]) -> dict[str, Any]:
    """Those that their schedds tell of."""
    found: dict[str, Any] = {}
    with suppress(htcondor2.HTCondorException):
        owners = one_of("Name", [job.partition("#")[0] for job in jobs])
        for schedd in query(collectors, AdType.Schedd, owners, []) if jobs else ():
            found |= {
                ad["GlobalJobId"]: ad for ad in htcondor2.Schedd(schedd).query(one_of("GlobalJobId", jobs))
            }
    return found


def setting_for(slot: Any, name: str, knobs: dict[str, str]) -> str:
    prefixes = (
        f"SLOT_TYPE_{abs(value(slot, 'SlotTypeID', 0))}_",
        f"SLOT{value(slot, 'SlotID', 0)}_",
        "STARTD.",
        "",
    )
    return next((text for prefix in prefixes if (text := knobs.get(prefix + name, "").strip())), "")


def with_start(slot: Any, knobs: dict[str, str]) -> Any:
    """The slot with the site's own START. A drain or a gate may be in its place just now."""
    copy = classad2.ClassAd(dict(slot))
    own = (term for term in conjuncts(setting_for(slot, "START", knobs)) if not term.startswith("Poolkeeper"))
    start = " && ".join(own)
    copy["START"] = False if unparsable({"": start}) else classad2.ExprTree(start)
    return copy


def with_policy(slot: Any, knobs: dict[str, str], loaded: dict[str, str]) -> Any:
    copy, attributes = classad2.ClassAd(dict(slot)), attribute_names(knobs)
    for name in attribute_names(loaded):
        if name not in attributes or (loaded.get(name) and not setting_for(slot, name, knobs)):
            copy.pop(name, None)
    for name in [*attributes, *POLICY]:
        if (text := setting_for(slot, name, knobs)) and not unparsable({"": text}):
            copy[name] = classad2.ExprTree(text)
    return copy


def attribute_names(knobs: dict[str, str]) -> list[str]:
    """As a startd splits them, so a stray quote is part of a name."""
    return re.findall(r"[^,\s]+", knobs.get("STARTD_ATTRS", "").upper())


def answer(name: str, slot: Any, job: Any) -> Any:
    """As the startd takes it: a number is a truth value."""
    result = classad2.ExprTree(f"MY.{name}").eval(slot, job)
    return bool(result) if type(result) in (int, float) else result


def fault_in_start(slot: Any, job: Any) -> str:
    result = answer("START", slot, job)
    if result is classad2.Value.Undefined:
        for term in conjuncts(str(slot.get("START"))):
            is_a_name = re.fullmatch(r"[A-Za-z_]\w*", term) and term.lower() not in ("true", "false")
            if is_a_name and term not in slot and term not in job:
                return f"needs {term}, which its slots do not have. If jobs do, write TARGET.{term}"
        return ""
    return "" if isinstance(result, bool) else "is neither true nor false"


def is_evicted(slot: Any, job: Any, is_known: bool) -> bool:
    """For a job whose ad could not be had, a policy that depends on the ad may be true."""

    def holds(name: str) -> bool:
        own = answer(name + UNIVERSES.get(value(job, "JobUniverse", 0), ""), slot, job)
        result = own if isinstance(own, bool) else answer(name, slot, job)
        return result is True or (not is_known and name in slot and result is not False)

    if holds("DAEMON_SHUTDOWN") or holds("DAEMON_SHUTDOWN_FAST"):
        return True
    if slot.get("State") != "Claimed":
        return False  # It is on its way out already.
    if slot.get("Activity") == "Retiring":
        allowed = classad2.ExprTree("MY.MaxJobRetirementTime - (MY.MyCurrentTime - MY.JobStart)").eval(
            slot, job
        )
        return type(allowed) not in (int, float) or allowed < value(slot, "RetirementTimeRemaining", 0) - 60
    is_looked_at = (
        slot.get("Activity") == "Suspended"
        or holds("SUSPEND")
        or answer("WANT_SUSPEND", slot, job) is not True
    )
    return is_looked_at and holds("PREEMPT")


def on_queue(schedd: str, changed: dict[str, str]) -> PolicyEffect:
    """`changed` are the schedd's settings that differ on disk."""
    rules = [text for name, text in changed.items() if PERIODIC.fullmatch(name.rpartition(".")[2])]
    hit = [now_or_once_measured(text) for text in rules if not unparsable({"": text})]
    queue, most = htcondor2.Schedd(located(schedd)), changed.get("MAX_JOBS_RUNNING", "")
    allowed = None if unparsable({"": most}) else classad2.ExprTree(most).eval()
    # A schedd evicts jobs until it has no more running than this.
    if isinstance(allowed, int) and len(queue.query(ON_A_HOST, ["ClusterId"], limit=allowed + 1)) > allowed:
        hit.append("true")
    constraint = f"{ON_A_HOST} && ({' || '.join(hit)})"
    ads = queue.query(constraint, ["GlobalJobId", "Owner"], limit=MOST_NAMED) if hit else []
    return PolicyEffect([label(ad["GlobalJobId"], value(ad, "Owner", "")) for ad in ads])
