"""Whether a job would run again after a vacate. Like `calls`, this runs only in children."""

import re
from typing import Any

import classad2
import htcondor2

from poolkeeper.pool.condor.calls import IDLE, RUNNING, located, one_of, unparsable, value

OWN_POLICY = {"periodic_hold": "PeriodicHold", "periodic_remove": "PeriodicRemove"}
SYSTEM_POLICY = re.compile(r"(\w+\.)*SYSTEM_PERIODIC_(HOLD|REMOVE)(?!\w*_(NAMES|REASON|SUBCODE)$)\w*", re.I)
STARTS = ("NumJobStarts", "NumShadowStarts", "NumJobMatches", "JobRunCount")
START_DATES = ("JobCurrentStartDate", "JobCurrentStartExecutingDate", "ShadowBday", "LastMatchTime")
RUN_TIMES = ("RemoteWallClockTime", "CumulativeSlotTime")


def vacate_risks(schedd: str, ids: list[str], downtime: float) -> dict[str, str]:
    """For each of the jobs that a vacate could leave held, removed or idle for good, the reason."""
    if not ids:
        return {}
    try:
        system = system_policy(schedd)
    except htcondor2.HTCondorException:
        return dict.fromkeys(ids, "its schedd's policy cannot be read")
    # The schedd adds whatever the attributes that are asked for refer to.
    projection = ["GlobalJobId", "WhenToTransferOutput", "TransferOutput", "Requirements", "RemoteHost"]
    projection += ["JobCurrentStartDate", *OWN_POLICY.values()]
    projection += set(re.findall(r"[A-Za-z_]\w*", " ".join(system.values())))
    ads = htcondor2.Schedd(located(schedd)).query(one_of("GlobalJobId", ids), projection)
    return {ad["GlobalJobId"]: why for ad in ads if (why := risk(ad, system, downtime))}


def system_policy(schedd: str) -> dict[str, str]:
    """Like the schedd, this ignores a policy that does not parse."""
    config = htcondor2.RemoteParam(located(schedd))
    found = {name: config[name] for name in config if SYSTEM_POLICY.fullmatch(name)}
    unset = [name for name, text in found.items() if text.strip() in ("", "Not defined")]
    return {name: found[name] for name in sorted(found.keys() - {*unset, *unparsable(found)})}


def risk(ad: Any, system: dict[str, str], downtime: float) -> str:
    """`ad` is changed, into what it would be after the vacate and then after the next start."""
    if value(ad, "WhenToTransferOutput", "") == "ON_EXIT_OR_EVICT" and value(ad, "TransferOutput", ""):
        return "it would be held if a file in its transfer_output_files did not exist yet"
    policies = {f"its {name}": attribute for name, attribute in OWN_POLICY.items() if attribute in ad}
    for number, (name, text) in enumerate(system.items()):
        policies[name] = f"PoolkeeperPolicy{number}"
        ad[policies[name]] = classad2.ExprTree(text)
    now = value(ad, "ServerTime", 0)
    take_time_from_ad(ad)
    ad["CurrentTime"] = now
    as_vacated = vacated(ad, now)
    ad.update(dict.fromkeys(STARTS, 0))
    could_start = ad.eval("Requirements") is not False

    later = now + int(downtime)
    as_started = {name: as_vacated[name] + 1 for name in STARTS} | dict.fromkeys(START_DATES, later)
    as_started |= {"JobStatus": RUNNING, "LastJobStatus": IDLE, "EnteredCurrentStatus": later}
    for changes in (as_vacated, {"CurrentTime": later, "ServerTime": later}, as_started):
        ad.update(changes)
        if fired := [name for name, attribute in policies.items() if is_true(ad, attribute)]:
            return f"{fired[0]} would become true"
        if changes is as_vacated and could_start and ad.eval("Requirements") is False:
            return "its requirements allow no second start"
    return ""


def vacated(ad: Any, now: int) -> dict[str, Any]:
    """The attributes that a vacate changes."""
    started = value(ad, "JobCurrentStartDate", now)
    return {
        # The schedd's count of starts lags, and can be 0 while the job runs.
        **{name: max(1, value(ad, name, 0)) for name in STARTS},
        **{name: value(ad, name, 0.0) + now - started for name in RUN_TIMES},
        **dict.fromkeys(["EnteredCurrentStatus", "LastVacateTime"], now),
        "JobStatus": IDLE,
        "LastJobStatus": RUNNING,
        "NumVacates": value(ad, "NumVacates", 0) + 1,
        "JobLastStartDate": started,
        "LastRemoteHost": value(ad, "RemoteHost", ""),
    }


def take_time_from_ad(ad: Any) -> None:
    """time() would be this machine's clock, and could not be put forward."""
    for name, expression in list(ad.items()):
        if isinstance(expression, classad2.ExprTree) and "time()" in (text := str(expression)).lower():
            ad[name] = classad2.ExprTree(re.sub(r"(?i)\btime\(\)", "CurrentTime", text))


def is_true(ad: Any, attribute: str) -> bool:
    result = ad.eval(attribute)
    return type(result) in (bool, int, float) and bool(result)
