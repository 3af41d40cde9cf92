"""Steps that only a rule's runs have."""

import time

from poolkeeper.engine.host import Host
from poolkeeper.engine.model.desired_state import DesiredState
from poolkeeper.engine.step import Done, Step, Verdict, Waiting
from poolkeeper.errors import Trouble
from poolkeeper.rules import alerts, casebook, constraints
from poolkeeper.rules.case import Observation
from poolkeeper.rules.checks import run_checks
from poolkeeper.rules.facts import FailedRunHolds
from poolkeeper.rules.rule import Rule, owner_of, read_rule
from poolkeeper.steps.gate import Released


class StillNeeded(Step, frozen=True):
    """The rule still calls for its remedy."""

    rule: str

    @property
    def reserves_host(self) -> bool:
        """So that no other run mends the host between this look and the remedy."""
        return True

    def patience(self, host: Host) -> None:
        return None  # The rule withdraws a remedy that it no longer needs.

    def check(self, host: Host) -> Verdict:
        if host.lane.was_changed_or_reconfigured:
            return Done()
        try:
            seen = self.last_word(host, read_rule(host.config, self.rule))
        except Trouble as trouble:
            seen = Observation(None, time.time(), str(trouble))
        if seen.applies and not host.notes.rule_in_doubt:
            return Done()
        why = seen.detail or "the condition has cleared"
        # A drain of days is not given up for one look that fails.
        if seen.applies is False or host.waited > host.config.timeouts.start:
            host.notes.rule_in_doubt = host.notes.rule_in_doubt or why
        return Waiting(f"rule {self.rule} to confirm or withdraw it: {why}")

    def last_word(self, host: Host, rule: Rule) -> Observation:
        case, now = casebook.stored_case(host.pool.ledger, self.rule, host.name), time.time()
        if case is None or case.run != host.run.id or case.withdrawn or not rule.enabled:
            return Observation(False, now, "the rule has no more need of it")
        if case.held and all(hold.owner != owner_of(self.rule) for hold in host.desired.holds):
            return Observation(False, now, "its hold has been released")
        return Observation(True, now) if case.failed_proof else self.look(host, rule)

    def look(self, host: Host, rule: Rule) -> Observation:
        pool, batch, now = host.pool, host.batch, time.time()
        if rule.if_:
            return run_checks(pool, host.machine, {self.rule: rule})[self.rule]
        if constraint := rule.constraint:
            machines = {each.name: each.machine for each in batch.hosts}
            return batch.shared("rule", lambda: constraints.observe(pool, constraint, machines, machines))[
                host.name
            ]
        if labels := rule.alert:
            known = batch.shared("alerts", lambda: alerts.known_alerts(pool.ledger))
            return batch.shared("rule", lambda: alerts.observe(labels, known.values(), batch.names, now))[
                host.name
            ]
        return Observation(True, now)  # A black hole that drains runs no more jobs to judge it by.


class ReleasedByRule(Released, frozen=True):
    """The rule's hold is gone, and those that its failed remedies have left."""

    def before(self, desired: DesiredState, host: Host) -> None:
        if not host.lane.since:
            for run, requester in FailedRunHolds(host.pool.ledger).among(desired, host.name).items():
                if requester == host.run.request.by:
                    desired.release_run(run)
        super().before(desired, host)
