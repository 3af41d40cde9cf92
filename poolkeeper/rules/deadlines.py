"""Whether a host will meet its rule's `within`."""

from collections.abc import Sequence

from poolkeeper import windows
from poolkeeper.errors import Refused
from poolkeeper.pool.condor.job import Job
from poolkeeper.rules.case import Case
from poolkeeper.rules.rule import Rule
from poolkeeper.sections import Config
from poolkeeper.values import clock, some

LAST_PART = 0.25  # Of `within`. What may or may not end in time is reported when this much is left.


def due_of(rule: Rule, case: Case) -> float | None:
    return case.since + rule.within if rule.within and case.since else None


def why_late(config: Config, rule: Rule, case: Case, jobs: Sequence[Job], now: float) -> str:
    """Empty if nothing says so yet. `jobs` run on the host."""
    if not (rule.within and (due := due_of(rule, case))) or case.applies is False:
        return ""
    is_near = due - now < LAST_PART * rule.within
    in_the_way = [job for job in jobs if (is_near if job.ends is None else job.ends > due)]
    if in_the_way:
        return f"In the way: {some(map(until_when, in_the_way))}"
    if rule.window and not case.tried:
        try:
            opening = windows.open_or_next(rule.window, config.windows[rule.window], now)
        except Refused as refusal:
            return str(refusal)
        if opening is None or opening.start > due:
            return f"Window {rule.window} does not open by then"
    return f"Just now: {case.why}" if is_near and case.state != "mending" else ""


def until_when(job: Job) -> str:
    return f"{job.label}, " + (f"until {clock(job.ends)}" if job.ends else "with no declared limit")
