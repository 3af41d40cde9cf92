"""What the ledger says of a rule's hosts: their holds, and how its requests stand."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache

from poolkeeper.engine.model.desired_state import DesiredState
from poolkeeper.engine.model.run import Run
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import NotFound
from poolkeeper.pool.machine import Machine
from poolkeeper.rules.case import Case
from poolkeeper.rules.decisions import HostFacts
from poolkeeper.rules.outcomes import RequestState, outcome_of
from poolkeeper.rules.rule import owner_of


def facts_of(
    ledger: Ledger, rule: str, cases: Mapping[str, Case], machines: Mapping[str, Machine]
) -> dict[str, HostFacts]:
    # In this order, so that the holds are never older than the outcome of the run that changed them.
    outcomes, desired = outcomes_of(ledger, cases), ledger.desired(cases)
    owner, leftovers, untouched = owner_of(rule), FailedRunHolds(ledger), DesiredState()

    def of_host(host: str) -> HostFacts:
        holds = (state := desired.get(host, untouched)).holds
        left = leftovers.among(state, host)
        return HostFacts(
            held=any(hold.owner == owner for hold in holds),
            left_closed=owner in left.values(),
            being_changed_by=next((hold.run for hold in holds if hold.in_use and hold.run not in left), None),
            changed_at=state.changed_at,
            outcome=outcomes.get(host),
            runs_jobs=host in machines and "STARTD" in machines[host].roles,
        )

    return {host: of_host(host) for host in cases}


def outcomes_of(ledger: Ledger, cases: Mapping[str, Case]) -> dict[str, RequestState]:
    by_run = defaultdict[int, list[str]](list)
    for host, case in cases.items():
        if case.run:
            by_run[case.run].append(host)
    outcomes: dict[str, RequestState] = {}
    for number, hosts in by_run.items():
        try:
            run = ledger.run(number)
        except NotFound:
            run = None
        lanes = ledger.lanes(number, hosts=hosts)
        outcomes |= {host: outcome_of(run, lanes.get(host)) for host in hosts}
    return outcomes


class FailedRunHolds:
    """Finds the holds that runs have left on hosts where they failed."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.run = ledger, cache(ledger.run)

    def among(self, desired: DesiredState, host: str) -> dict[int, str]:
        """Those runs, each with its requester."""
        runs = (self.run(hold.run) for hold in desired.holds if hold.run)
        return {run.id: run.request.by for run in runs if run.ended or self.has_left(run, host)}

    def has_left(self, run: Run, host: str) -> bool:
        return any(not lane.open for lane in self.ledger.lanes(run.id, hosts=[host]).values())
