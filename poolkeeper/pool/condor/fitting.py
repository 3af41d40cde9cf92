"""Whether hosts would take the test job, by their ads. Like `calls`, these run only in children."""

import re
from collections import defaultdict
from typing import Any

import classad2
from htcondor2 import AdType

from poolkeeper.pool.condor.calls import FREE_STATES, one_of, query, unparsable, value
from poolkeeper.pool.condor.expressions import conjuncts
from poolkeeper.pool.condor.proof import Draft, HostRefusal
from poolkeeper.pool.condor.slots import LIMITS
from poolkeeper.values import printable

CHANGES_BY_THE_HOUR = re.compile(
    r"Idle|LoadAvg|Clock|Time\b|Awake|Entered|MonitorSelfAge|State\b", re.IGNORECASE
)
GRAVITY = ["busy", "for now", "no room", "policy"]


def job_ad(draft: Draft, owner: str) -> Any:
    lines = (line for line in draft.ad.splitlines() if "=" in line)
    job = classad2.parseOne("\n".join(lines), classad2.ParserType.Old)
    job["Owner"], job["User"] = owner, f"{owner}@{draft.uid_domain}"
    return job


def unmet_submit_requirement(draft: Draft, owner: str) -> str:
    job = job_ad(draft, owner)
    for name, text in draft.submit_requirements.items():
        if not unparsable({name: text}) and classad2.ExprTree(text).eval(job, job) is not True:
            return f"its schedd's SUBMIT_REQUIREMENT_{name} is {printable(text.strip())[:200]}"
    return ""


def refusals(
    collectors: list[str], machines: list[str], draft: Draft, owner: str
) -> dict[str, HostRefusal | None]:
    """For each host that is listed, as if its gate were open. None if it has a free slot for the job."""
    job, by_machine = job_ad(draft, owner), defaultdict(list)
    for slot in query(
        collectors, AdType.Startd, f"DynamicSlot =!= true && {one_of('Machine', machines)}", []
    ):
        by_machine[value(slot, "Machine", "").lower()].append(slot)
    found = {}
    for machine, slots in by_machine.items():
        job["PoolkeeperHost"] = machine
        each = [refusal(slot, job) for slot in slots]
        mildest = min(filter(None, each), key=lambda it: GRAVITY.index(it.kind), default=None)
        found[machine] = None if None in each else mildest
    return found


def refusal(slot: Any, job: Any) -> HostRefusal | None:
    for name in [name for name in slot if name.startswith("PoolkeeperGate")]:
        slot[name] = True
    if value(slot, "Draining", False):
        return HostRefusal("for now", "it is being drained")
    empty = as_if_empty(slot)
    if term := false_term("Start", empty, job):
        may_pass = any(map(CHANGES_BY_THE_HOUR.search, [term, *references(term, slot)]))
        return HostRefusal("for now" if may_pass else "policy", f"its START needs {term[:200]}")
    if term := false_term("Requirements", job, empty):
        return HostRefusal("policy", f"the test job needs {term[:200]}")
    is_free = value(slot, "State", "") in FREE_STATES
    if is_free and not (false_term("Requirements", job, slot) or false_term(LIMITS, slot, job)):
        return None
    if not is_free or value(slot, "NumDynamicSlots", 0):
        return HostRefusal("busy", "its slots are taken")
    return HostRefusal("no room", f"it is empty, and has only {value(slot, 'Disk', 0)} KiB of disk for jobs")


def as_if_empty(slot: Any) -> Any:
    """With room on its disk too, since a full one is a fault and not a policy."""
    copy = classad2.ClassAd(dict(slot))
    for name in (name for name in slot if name.startswith("TotalSlot") and name != "TotalSlots"):
        copy[name.removeprefix("TotalSlot")] = slot[name]
    copy["Disk"] = 2**50
    copy.pop("RemoteUser", None)
    return copy


def false_term(attribute: str, ad: Any, other: Any) -> str:
    def is_true(text: str) -> bool:
        result = classad2.ExprTree(text).eval(ad, other)
        return type(result) in (bool, int, float) and bool(result)

    whole = str(ad.get(attribute, True))
    if is_true(whole):
        return ""
    return printable(next((term for term in conjuncts(whole) if not is_true(term)), whole))


def references(text: str, ad: Any) -> set[str]:
    """The texts of the attributes that an expression leads to."""
    seen, names, found = set(), re.findall(r"\w+", text), set()
    while names:
        if (name := names.pop().lower()) not in seen and isinstance(ad.get(name), classad2.ExprTree):
            seen.add(name)
            found.add(str(ad[name]))
            names += re.findall(r"\w+", str(ad[name]))
    return found
