"""The outages that have been announced, and are not over."""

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
    return sorted(found, key=lambda each: each.times.start)
