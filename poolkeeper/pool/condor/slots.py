"""Calls about a startd and its slots. Like `calls`, these run only in children."""

import re
from typing import Any

import classad2
import htcondor2
from htcondor2 import AdType

from poolkeeper.errors import Fault
from poolkeeper.pool.condor.calls import FREE_STATES, exchange, located, query, value
from poolkeeper.pool.condor.dropins import REASON, Gate, gate_name, is_gated, stamp_name, term_name
from poolkeeper.pool.condor.expressions import conjuncts
from poolkeeper.pool.condor.facts import Load, Slot, Startd
from poolkeeper.values import printable

LIMITS = "WithinResourceLimits"
UPDATE_MACHINE_AD = 1200, {"Command": "CA_UPDATE_MACHINE_AD"}


def loads(collectors: list[str], site: str) -> dict[str, Load]:
    """One ad for each partitionable or static slot, so the cost follows hosts and not jobs."""
    projection = ["Machine", "State", "NumDynamicSlots", "TotalCpus", "DrainReason", term_name(site)]
    projection += [name(each) for each in (site, "") for name in (stamp_name, gate_name)]
    found: dict[str, Load] = {}
    for ad in query(collectors, AdType.Startd, "DynamicSlot =!= true", projection):
        machine = value(ad, "Machine", "").lower()
        claims = value(ad, "NumDynamicSlots", 0) + (value(ad, "State", "") not in FREE_STATES)
        claims += found[machine].claims if machine in found else 0
        stamp = stamp_in(ad, site) if term_name(site) in ad else stamp_in(ad, "")
        found[machine] = Load(claims, value(ad, "TotalCpus", 1), stamp, drained_by_hand_for(ad))
    return found


def advertised(collectors: list[str], attribute: str) -> dict[str, str]:
    """Each host's value of a slot attribute, as text, where it has one."""
    found = {}
    for ad in query(collectors, AdType.Startd, "DynamicSlot =!= true", ["Machine", attribute]):
        # Undefined and Error are integers too, of a type of their own.
        if attribute in ad and type(given := ad.eval(attribute)) in (str, int, float, bool):
            found[value(ad, "Machine", "").lower()] = f"{given:g}" if isinstance(given, float) else str(given)
    return found


def stamp_in(slot: Any, site: str) -> str:
    """Any user of the host may switch the gate, and leave its stamp as it was."""
    stamp = value(slot, stamp_name(site), "")
    return "" if stamp and value(slot, gate_name(site), False) else stamp


def drained_by_hand_for(slot: Any) -> str:
    reason = value(slot, "DrainReason", "")
    return "" if re.search(r"^defrag|\[Poolkeeper", reason, re.IGNORECASE) else reason[:200]


def job_in(slot: Any) -> str | None:
    """A data slot (HTCondor 25) holds jobs' common files, under the id of the first, which may have ended."""
    without_one = slot.get("Activity") == "Idle" or value(slot, "IsDataSlot", False)
    return None if without_one else value(slot, "GlobalJobId", "") or None


def startd(address: str, site: str) -> Startd:
    policy = ["Requirements", "Start", LIMITS, "SlotBrokenReason", term_name(site), gate_name(site)]
    projection = ["Name", "State", "DynamicSlot", "GlobalJobId", "RemoteOwner", "JobStart", "Cpus"]
    projection += ["IsDataSlot", *policy]
    slots = query(
        [address],
        AdType.Startd,
        "true",
        [*projection, "Activity", "RetirementTimeRemaining", "DrainReason", stamp_name(site)],
    )
    if not slots:
        raise Fault("its startd lists no slots")
    reason, in_use = value(slots[0], "DrainReason", ""), any(map(job_in, slots))
    policies = [{name.lower(): str(ad[name]) for name in policy if name in ad} for ad in slots]
    limits = own_limits(slots)
    return Startd(
        slots=[
            Slot(
                name=value(ad, "Name", ""),
                # Since HTCondor 24.5, a broken dynamic slot may stay until its startd restarts.
                claimed=value(ad, "State", "") not in FREE_STATES
                or (value(ad, "DynamicSlot", False) and "SlotBrokenReason" not in ad),
                job=job_in(ad),
                idle=(ad.get("State"), ad.get("Activity")) == ("Claimed", "Idle")
                or (value(ad, "IsDataSlot", False) and not in_use),
                owner=value(ad, "RemoteOwner", "").partition("@")[0],
                job_started=value(ad, "JobStart", 0.0),
                cpus=value(ad, "Cpus", 1),
                retirement=value(ad, "RetirementTimeRemaining", 0.0),
                broken=value(ad, "SlotBrokenReason", ""),
            )
            for ad in slots
        ],
        drained_for=drained_by_hand_for(slots[0]),
        drained_by_us=f"[{stamp_name(site)} " in reason,
        stamp=min(stamp_in(ad, site) for ad in slots),
        gated=all(is_gated(each, site) for each in policies),
        has_term=all(term_name(site) in ad for ad in slots)
        and (not limits or all(outlasts_a_drain(each, site) for each in policies)),
        limits=limits,
    )


def own_limits(slots: list[Any]) -> str | None:
    """WithinResourceLimits without any poolkeeper's term. A slot that drains does not show it."""
    found = {
        " && ".join(term for term in conjuncts(str(ad[LIMITS])) if "Poolkeeper" not in term)
        for ad in slots
        if LIMITS in ad
    }
    if not found and any(ad.get("Requirements") is False for ad in slots):
        return None
    # A copy of a consumption policy's would match no job once that policy was turned off.
    return printable(found.pop()) if len(found) == 1 and "Consumption" not in str(found) else ""


def outlasts_a_drain(policy: dict[str, str], site: str) -> bool:
    return LIMITS.lower() not in policy or is_gated(policy | {"start": "true"}, site)


def set_gate(address: str, site: str, gate: Gate | None) -> None:
    """The startd reads no config for this, so no fault in its files can hurt it."""
    update_ads(
        address,
        {
            gate_name(site): classad2.ExprTree(gate.expression) if gate else True,
            stamp_name(site): gate.stamp if gate else "",
            REASON: printable(gate.reason) if gate else classad2.Value.Undefined,
        },
    )


def update_ads(address: str, attributes: dict[str, Any]) -> None:
    """Set attributes on every slot, for the startd's life. It also advertises at once."""
    command, request = UPDATE_MACHINE_AD
    if value(reply := exchange(address, command, request | attributes), "Result", "") != "Success":
        raise Fault(f"its startd would not update its ads: {value(reply, 'ErrorString', '')}")


def cancel_drain(address: str) -> None:
    htcondor2.Startd(located(address)).cancelDrainJobs()


def vacate_slot(address: str, slot: str) -> None:
    htcondor2.Startd(located(address)).vacateSlot(slot)
