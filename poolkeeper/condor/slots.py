"""Calls about a startd and its slots. Like `calls`, these run only in children."""

import re
from typing import Any

import htcondor2
from htcondor2 import AdType

from poolkeeper.condor.calls import FREE_STATES, located, query, value
from poolkeeper.condor.dropins import gate_name, stamp_name
from poolkeeper.condor.expressions import requires
from poolkeeper.condor.facts import Load, Slot, Startd
from poolkeeper.errors import Fault


def loads(collectors: list[str], site: str) -> dict[str, Load]:
    """One ad for each partitionable or static slot, so the cost follows hosts and not jobs."""
    stamps = [stamp_name(site), stamp_name("")]
    projection = ["Machine", "State", "NumDynamicSlots", "TotalCpus", "DrainReason", *stamps]
    found: dict[str, Load] = {}
    for ad in query(collectors, AdType.Startd, "DynamicSlot =!= true", projection):
        machine = value(ad, "Machine", "").lower()
        claims = value(ad, "NumDynamicSlots", 0) + (value(ad, "State", "") not in FREE_STATES)
        claims += found[machine].claims if machine in found else 0
        stamp = drain_stamp(ad, site) or value(ad, stamps[0], "") or value(ad, stamps[1], "")
        found[machine] = Load(claims, value(ad, "TotalCpus", 1), stamp)
    return found


def job_in(slot: Any) -> str | None:
    """A data slot (HTCondor 25) holds jobs' common files, under the id of the first, which may have ended."""
    without_one = slot.get("Activity") == "Idle" or value(slot, "IsDataSlot", False)
    return None if without_one else value(slot, "GlobalJobId", "") or None


def startd(address: str, site: str) -> Startd:
    projection = ["Name", "State", "DynamicSlot", "GlobalJobId", "RemoteOwner", "JobStart", "Cpus", "Start"]
    projection += ["IsDataSlot", "SlotBrokenReason"]
    slots = query(
        [address],
        AdType.Startd,
        "true",
        [*projection, "Activity", "RetirementTimeRemaining", "DrainReason", stamp_name(site)],
    )
    if not slots:
        raise Fault("its startd lists no slots")
    reason, in_use = value(slots[0], "DrainReason", ""), any(map(job_in, slots))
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
            )
            for ad in slots
        ],
        drained_for="" if re.search(r"^defrag|\[Poolkeeper", reason, re.IGNORECASE) else reason[:200],
        drain=min(drain_stamp(ad, site) for ad in slots),
        stamp=min(value(ad, stamp_name(site), "") for ad in slots),
        # A slot that is evicting or draining has no START: it takes nothing.
        gated=all(
            ad.get("Start", False) is False or requires(str(ad.get("Start")), gate_name(site)) for ad in slots
        ),
    )


def drain_stamp(ad: Any, site: str) -> str:
    found = re.search(rf"\[{stamp_name(site)} (\w+)\]$", value(ad, "DrainReason", ""))
    return found[1] if found else ""


def drain_if_empty(address: str, reason: str) -> bool:
    """A drain evicts at once, but the startd tests `check_expr` and begins in one go, so none can be hit."""
    empty = 'State == "Unclaimed" || State == "Owner"'
    try:
        htcondor2.Startd(located(address)).drainJobs(check_expr=empty, start_expr="False", reason=reason)
    except htcondor2.HTCondorException:
        return False
    return True


def cancel_drain(address: str) -> None:
    htcondor2.Startd(located(address)).cancelDrainJobs()


def vacate_slot(address: str, slot: str) -> None:
    htcondor2.Startd(located(address)).vacateSlot(slot)
