"""Calls about settings. Like `calls`, these run only in children."""

import re
import time

import classad2
import htcondor2

from poolkeeper.pool.condor.calls import each_setting, located, one_of, query, unparsable, value


def master_times(collectors: list[str], machines: list[str]) -> dict[str, tuple[int, int]]:
    """For each master, the modification time of the binary that it runs, and when it last read its config."""
    constraint = one_of("Machine", machines) + " && IS_GLIDEIN =!= true"
    binary, reconfig = "MASTER_Timestamp", "DaemonLastReconfigTime"
    return {
        value(ad, "Machine", "").lower(): (value(ad, binary, 0), value(ad, reconfig, 0))
        for ad in query(collectors, htcondor2.AdType.Master, constraint, ["Machine", binary, reconfig])
    }


def loaded(address: str, names: list[str], pattern: str, seconds: float) -> tuple[dict[str, str], list[str]]:
    """These of a daemon's settings, and any other that it has whose name fits the pattern, if there is one.

    It gives those that it has after `seconds`, and the names of the rest.
    """
    ends, found = time.monotonic() + seconds, {}
    remote = htcondor2.RemoteParam(located(address))
    fitting = filter(re.compile(pattern).search, map(str.upper, remote)) if pattern else ()
    names = list(dict.fromkeys([*names, *fitting]))
    for name, text in each_setting(remote, names):
        found[name] = text
        if time.monotonic() > ends:
            break
    return found, names[len(found) :]


def mistyped(values: dict[str, tuple[str, str]]) -> list[str]:
    """Of these values, each with its expected type and range, those on which a daemon would exit."""
    return [name for name, (text, expects) in values.items() if not fits(text, expects)]


def fits(text: str, expects: str) -> bool:
    if unparsable({"": text}):
        return False
    result = classad2.ExprTree(text).eval()
    if result is classad2.Value.Undefined:
        # A few are evaluated against a slot or a job. A bare word, though, is a slip: "yes", or "often".
        return not re.fullmatch(r"\w+", text.strip())
    bounds = re.search(r"from (\S+) to (\S+)", expects)
    return type(result) in (bool, int, float) and (
        not bounds or float(bounds[1]) <= result <= float(bounds[2])
    )


def operating_systems(collectors: list[str]) -> set[str]:
    ads = query(collectors, htcondor2.AdType.Startd, "DynamicSlot =!= true", ["OpSysName"])
    return {value(ad, "OpSysName", "") for ad in ads}
