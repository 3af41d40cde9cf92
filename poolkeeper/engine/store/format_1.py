"""Converts the records of format 1. The names of steps are spelled out, since the code's may change."""

from contextlib import suppress
from typing import Any

from poolkeeper.errors import Refused
from poolkeeper.pool import selection
from poolkeeper.pool.machine import Machine

type Record = dict[str, Any]

RENAMED_STEPS = {
    "CoveredBy": "OtherCollectorsUp",
    "Gated": "HoldsInForce",
    "HeldOffAhead": "HeldOffUnlessSchedd",
    "Hooked": "HookRan",
    "NeedsNoMore": "ConditionCleared",
    "OffAhead": "OffUnlessSchedd",
    "Rejoined": "Reopened",
    "Unhindered": "NotHeldBack",
}
DISRUPTIVE_STEPS = {"HeldOffUnlessSchedd", "Off", "OffUnlessSchedd", "Ran", "Rebooted", "Restarted"}
SHARING_STEPS = {
    *("Advertised", "Closed", "ConditionCleared", "Drained", "Empty", "Fit", "FlockCovered", "Healthy"),
    *(
        "HoldsInForce",
        "HookRan",
        "LeftOut",
        "Needs",
        "NotHeldBack",
        "QueueQuiet",
        "ReadyForMajor",
        "Reopened",
    ),
    *("OtherCollectorsUp", "Saved", "Stranded", "Unused", "Vetted"),
}
RENAMED_NOTES = {
    "drained for": "drained_for",
    "hook begun": "hook_begun",
    "hooked": "hooked",
    "installed": "installed",
    "copies": "copies",
    "new": "is_new",
    "old pids": "old_pids",
    "reconfigured": "reconfigured",
    "restarted": "restarted",
    "stranded by": "stranded_by",
    "swapped": "held_off",
    "telling": "sending_reconfig",
    "to prompt": "schedds_to_prompt",
    "vacate sent": "vacate_sent",
    "checkpoints": "checkpoints",
}


def run(old: Record) -> Record:
    new = {name: value for name, value in old.items() if name != "has_turn"}
    if old["request"]["workflow"] in ("offline", "online"):
        new["scope"] = "holds"
    new["needs_second_person"] = "expires" in old or "approved_by" in old
    return new


def plan(old: Record, run: Record, machines: dict[str, Record]) -> Record:
    workflow, arguments = run["request"]["workflow"], run["request"]["arguments"]
    known = {name: Machine(**machine) for name, machine in machines.items() if not machine.get("removed")}
    new = {name: value for name, value in old.items() if name != "takes_over"}
    new["stages"] = [stage(each, run["scope"], len(known)) for each in old["stages"]]
    new["urgent"] = workflow == "shutdown"
    if old.get("takes_over"):
        new["turns_pool"] = "on"
    elif workflow == "shutdown" or (workflow == "upgrade" and arguments.get("stay_off")):
        new["turns_pool"] = "off"
    if workflow == "online" and "started" not in run:  # Its plan lacks the hosts that had no hold yet.
        with suppress(Refused):
            groups = {group for machine in known.values() for group in machine.groups}
            new["selected"] = [
                host.name for host in selection.select(arguments.get("hosts", []), known, groups)
            ]
    return new


def stage(old: Record, scope: str, pool_size: int) -> Record:
    new = old | {"only_if_changed": old.get("if_disturbed", False)}
    new.pop("if_disturbed", None)
    steps = [step | {"step": RENAMED_STEPS.get(step["step"], step["step"])} for step in old["steps"]]
    if steps[0]["step"] == "Begun":  # It did nothing. One more look at the config keeps the steps' numbers.
        steps[0] = steps[1] | {"step": "Vetted"}
    if rolling := old.get("rolling"):
        new["rolling"] = rolling_terms(rolling, old["title"].endswith("alone"), pool_size)
        for step in steps[rolling["clearance"] :]:
            if step["step"] == "OtherCollectorsUp":
                step["last_look"] = True
    acts = [index for index, step in enumerate(steps) if step["step"] in DISRUPTIVE_STEPS]
    reserves = [i for i, step in enumerate(steps) if step["step"] not in SHARING_STEPS or "last_look" in step]
    if scope in ("holds", "none"):
        reserves = acts
    if reserves and old["hosts"] != ["(pool)"]:
        new["reserves_from"] = reserves[0]
    if acts:
        new["proves_from"] = acts[-1] + 1
    return new | {"steps": steps}


def rolling_terms(old: Record, alone: bool, pool_size: int) -> Record:
    limits = [limit | {"total": len(limit["hosts"] or ()) or pool_size} for limit in old["limits"]]
    kept = {name: old[name] for name in ("by", "downtime", "longest_wait")}
    return kept | {"limits": limits, "drained_at": old["clearance"], "alone": alone}


def lane(old: Record, plan: Record) -> Record:
    flags = ("placed", "cleared", "acting", "held", "disturbed", "broken_at")
    new = {name: value for name, value in old.items() if name not in flags}
    notes = lane_notes(old.get("notes", {}))
    return new | {
        "host_state": host_state(old, plan),
        "failed_in_stage": old.get("broken_at"),
        "notes": notes,
    }


def host_state(old: Record, plan: Record) -> str:
    state, stage = old.get("state", "pending"), plan["stages"][old.get("stage", 0)] if plan["stages"] else {}
    is_open, is_held = state in ("pending", "active", "waiting"), old.get("held") or old.get("placed")
    if old.get("disturbed"):
        if not is_open:
            return "half-done" if old.get("held") else "back"
        if old.get("acting"):
            return "mid-change"
        # A rolling run's host is changed, and yet not in mid-change, only if it has started over.
        is_rolling = any("rolling" in each for each in plan["stages"])
        return "half-done" if is_rolling or "broken_at" in old else "changed"
    has_begun = state in ("active", "waiting") and old.get("step", 0) >= stage.get("reserves_from", 10**9)
    if has_begun:
        return "reserved" if is_held else "reserved-in-service"
    return "closed" if is_held and state != "done" else "in-service"


def lane_notes(old: Record) -> Record:
    new = {RENAMED_NOTES[name]: value for name, value in old.items() if name in RENAMED_NOTES}
    new["restarted"] = bool(old.get("restarted"))
    new["failed_tries"] = with_prefix("tries of ", old)
    new["begun_on"] = with_prefix("place of ", old)
    if "on" in old:
        new["found"] = {
            name: old[name] for name in ("on", "off", "build", "address", "started") if name in old
        }
    if "installed" in old:
        new["old_build"] = old["build"]
    if "boot id" in old:
        new["boot_ids"] = {"reboot": old["boot id"]}
    if "told" in old:
        new["reread"] = {
            "pids": old["told"],
            "old_digests": old["differences"],
            "sent_at": old["told at"],
            "stopping": old["stopping"],
            "need_restart": old.get("for a restart", []),
        }
    return new


def with_prefix(prefix: str, notes: Record) -> Record:
    return {name.removeprefix(prefix): value for name, value in notes.items() if name.startswith(prefix)}


def ticket(old: Record) -> Record:
    """Its chain ends after this step, so that the loop decides anew. An old worker can commit nothing."""
    return old | {"end": old["step"] + 1, "not_before": 0}
