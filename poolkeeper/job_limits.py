"""How a job declares its longest run: the expression `[jobs] limit`, and sites' conventions for it."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

lazy import classad2

SECONDS_IN = {
    "AllowedJobDuration": 1,
    "MaxRuntime": 1,  # CERN
    "RequestRuntime": 1,  # DESY
    "MaxRuntimeHours": 3600,  # Bonn
    "MaxWallTimeMins": 60,  # CMS
    "JobTimeLimit": 1,  # ARC
    "BatchRuntime": 1,  # HTCondor-CE
}
CERN_FLAVOURS = (
    "[espresso = 1200; microcentury = 3600; longlunch = 7200; workday = 28800; "
    "tomorrow = 86400; testmatch = 259200; nextweek = 604800]"
)
CONVENTIONS = [
    *(name if unit == 1 else f"({name} * {unit})" for name, unit in SECONDS_IN.items()),
    f'({CERN_FLAVOURS}[JobFlavour ?: "none"])',
]

NAME = r"[A-Za-z_]\w*"
KEYWORDS = {"true", "false", "undefined", "error", "is", "isnt"}
# An attribute of the job is a name that is no function, no field of something else, and not being defined.
STRING_OR_ATTRIBUTE = re.compile(
    rf'"[^"]*"|(?<![\w.])(?:MY\.)?(?P<name>{NAME})(?!\w|\s*(?:\(|=(?![=?!])))', re.IGNORECASE | re.ASCII
)


def require_valid(limit: str) -> None:
    """It goes into hosts' config files, where a slip must not get."""
    if re.fullmatch(NAME, limit, re.ASCII) and limit.lower() not in KEYWORDS:
        return
    if re.search(r"[$\\'#]|//|/\*|[^ -~\t\r\n]|\bTARGET\.|\beval\s*\(", limit, re.IGNORECASE):
        raise ValueError("limit takes plain ASCII, with no $, backslash, ', comment, TARGET or eval")
    try:
        classad2.ExprTree(limit)
    except ValueError, classad2.ClassAdException:
        raise ValueError(f"limit {limit!r} is not a ClassAd expression") from None


def attributes(limit: str) -> list[str]:
    names = (found["name"] for found in STRING_OR_ATTRIBUTE.finditer(limit))
    return list(dict.fromkeys(name for name in names if name and name.lower() not in KEYWORDS))


def seen_from_slot(limit: str, longest: float | None) -> str:
    """With each attribute named as the job's, since the slot may have one of the same name."""

    def of_the_job(found: re.Match[str]) -> str:
        return f"TARGET.{name}" if (name := found["name"]) and name.lower() not in KEYWORDS else found[0]

    text = STRING_OR_ATTRIBUTE.sub(of_the_job, " ".join(limit.split()))
    if re.fullmatch(NAME, limit) and not longest:
        return text
    text = f"({text}) ?: {math.ceil(longest)}" if longest else text
    # With no job it must be undefined, or a default would make the gate look open.
    return f"ifThenElse(TARGET.JobUniverse > 0, {text}, undefined)"


@cache
def vacatable_seen_from_slot(saves_state: str | None, preemptable: str) -> str:
    """True of the jobs that lose nothing when vacated. What is unfit for a config file is left out."""
    ways = [f"{preemptable} == True"]
    with suppress(ValueError):
        require_valid(saves_state or "")
        ways.append(f"({saves_state})")
    return seen_from_slot(" || ".join(ways), None)


def declaring(limit: str, seconds: float) -> dict[str, int]:
    """The attributes by which a job of ours declares that limit, as far as their units are known."""
    known = {name.lower(): unit for name, unit in SECONDS_IN.items()}
    units = {limit.lower(): 1} if re.fullmatch(NAME, limit) else known
    return {
        name: math.ceil(seconds / units[name.lower()]) for name in attributes(limit) if name.lower() in units
    }


def first_of(limits: Iterable[str]) -> str:
    return " ?: ".join(limits)
