"""Looks after the runs that rules have requested, as a person would look after their own."""

import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import takewhile

from poolkeeper.engine.model.run import Run
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import NotFound, Refused
from poolkeeper.requests import remedies
from poolkeeper.requests.compliance import has_broken_a_host
from poolkeeper.requests.handler import RequestHandler
from poolkeeper.rules.case import Case
from poolkeeper.rules.casebook import Casebook
from poolkeeper.rules.rule import VIA, Rule, owner_of, rule_of
from poolkeeper.steps.commands import Ran
from poolkeeper.workflows.undo import reversible_step

UNDO_IS_RECENT = 86400  # For a rule that is new, or a worker that has just taken over.
STORED_LATE_BY = 60


def tidy_runs(handler: RequestHandler, book: Casebook, rules: Mapping[str, Rule], runs: list[Run]) -> None:
    """Withdraw the hosts that no longer need a remedy. Cancel a stopped run, so that the rest go on."""
    for run in runs:
        name = rule_of(run.request.by) if run.request.via == VIA else None
        if name is None or run.cancelled_by or run.orders:
            continue
        ledger, caller, unwanted = (
            handler.ledger,
            remedies.caller_of(name),
            unwanted_hosts(run, book.cases[name]),
        )
        with suppress(Refused):  # The run has moved on meanwhile.
            if run.state == "failed" and name in rules and not has_broken_a_host(ledger, rules[name], run):
                handler.command("cancel", run.id, caller)
            elif unwanted and not run.started:
                handler.command("cancel", run.id, caller)  # Its other hosts get a new one.
            elif unwanted and run.phase == "work":
                lanes = ledger.lanes(run.id, hosts=unwanted).values()
                if hosts := [
                    lane.host for lane in lanes if lane.open and not lane.was_changed_or_reconfigured
                ]:
                    handler.withdraw(run.id, hosts, caller)


def unwanted_hosts(run: Run, cases: Mapping[str, Case]) -> list[str]:
    hosts = run.request.arguments["hosts"] if run.takes_hosts and run.request.workflow != "prove" else []
    return [host for host in hosts if not (case := cases.get(host)) or case.run != run.id or case.withdrawn]


def halt_after_undo(ledger: Ledger, book: Casebook, rules: Mapping[str, Rule], last_look: float) -> float:
    """A rule must not make again the change that someone has just undone. Returns the time of this look."""
    now = time.time()
    since = max(now - UNDO_IS_RECENT, last_look - STORED_LATE_BY)
    recent = takewhile(lambda run: run.created > since, ledger.runs())
    for undo in reversed(
        [run for run in recent if run.request.workflow == "undo" and run.pool == ledger.pool]
    ):
        for name, rule in rules.items():
            status = book.statuses[name]
            if undo.id > status.last_undo and would_redo(
                ledger, name, rule, int(undo.request.arguments["run"])
            ):
                status.last_undo = undo.id
                status.halted = (
                    f"run {undo.id} undoes what the rule would do again. "
                    f"When that is safe: poolkeeper rearm {name}"
                )
    return now


def would_redo(ledger: Ledger, name: str, rule: Rule, undone: int) -> bool:
    try:
        run = ledger.run(undone)
    except NotFound:
        return False
    if run.request.by == owner_of(name) and run.takes_hosts:
        return True
    return any(map(remedies.installs, rule.remedies)) and isinstance(
        reversible_step(ledger.plan(undone)), Ran
    )
