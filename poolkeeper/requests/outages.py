"""The outages that have been announced, and are not over."""

import time
from typing import NamedTuple

from poolkeeper.engine.model.outage import Outage
from poolkeeper.engine.model.run import Run
from poolkeeper.engine.store.ledger import Ledger


class AnnouncedOutage(NamedTuple):
    run: Run
    times: Outage
    hosts: frozenset[str]


def announced_outages(ledger: Ledger) -> list[AnnouncedOutage]:
    """The soonest first. One that awaits approval, or is being cancelled, is not announced."""
    runs = (run for run in ledger.unfinished_runs() if run.scope == "outage" and not run.cancelled_by)
    plans = ((run, ledger.plan(run.id)) for run in runs if run.state != "awaiting-approval")
    found = (AnnouncedOutage(run, plan.outage, plan.hosts) for run, plan in plans if plan.outage)
    coming = (each for each in found if not is_over_for_users(ledger, each.run, each.times))
    return sorted(coming, key=lambda each: each.times.start)


def is_over_for_users(ledger: Ledger, run: Run, times: Outage) -> bool:
    """The pool works again, and the run waits only for execute hosts that have not come back."""
    if time.time() < times.end or not run.started:
        return False
    lanes = ledger.lanes(run.id)
    execute, access_points, central = (
        [lanes[name] for name in tier if name in lanes] for tier in times.tiers
    )
    still_open = [lane for lane in execute if lane.open]
    return (
        bool(still_open)
        and all(lane.notes.is_overdue for lane in still_open)
        and not any(lane.open for lane in access_points + central)
    )
