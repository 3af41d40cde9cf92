"""Conditions that are a site's command: when each is due on a host, and what its exit status means."""

import math
import time
from collections.abc import Mapping
from zlib import crc32

from poolkeeper.engine.pool import Pool
from poolkeeper.errors import Trouble
from poolkeeper.pool.machine import Machine
from poolkeeper.pool.ssh.shell import Outcome
from poolkeeper.rules.case import Case, Observation
from poolkeeper.rules.rule import Rule
from poolkeeper.values import span

TIMED_OUT = 124  # From here up, an exit status is the shell's or a signal's, and no answer.
SOON, OFTEN = 60, 300
FIRST_LOOKS_A_SECOND = 2


def run_checks(pool: Pool, machine: Machine, rules: Mapping[str, Rule]) -> dict[str, Observation]:
    """In one ssh visit."""
    config, began = pool.config, time.time()
    access, seconds = config.access(machine.groups), min(config.timeouts.check, config.timeouts.ssh / 2)
    names = {rule.if_ or "" for rule in rules.values()}
    commands = {name: text for name in names if (text := access.commands.get(name, "").strip())}
    try:
        if access.gate != "ssh":
            raise Trouble('a check needs ssh, and the config has gate = "remote-config"')
        outcomes = pool.shell.checks(machine, commands, seconds) if commands else {}
    except Trouble as trouble:
        return dict.fromkeys(rules, Observation(None, began, str(trouble)))
    return {
        name: meaning(rule.if_ or "", outcomes.get(rule.if_ or ""), seconds, began)
        for name, rule in rules.items()
    }


def meaning(command: str, outcome: Outcome | None, seconds: float, at: float) -> Observation:
    if outcome is None:
        return Observation(None, at, f"the config has no command named {command} for it")
    if not outcome.started:
        return Observation(None, at, "it is booting or shutting down")
    if outcome.status is None:
        return Observation(None, at, f"{command} did not end in {span(seconds)}")
    if outcome.status >= TIMED_OUT:
        return Observation(
            None, at, f"{command} could not run: exit status {outcome.status} {outcome.output}"
        )
    said = f": {outcome.output}" if outcome.output else ""
    return (
        Observation(True, at, f"{command} is true{said}") if outcome.status == 0 else Observation(False, at)
    )


def period_for(rule: Rule, case: Case | None, now: float) -> float:
    """Shorter where the rule is waiting for an answer, or the host is out of service meanwhile."""
    if case is None or (case.applies is False and not case.since):
        return rule.period
    if case.applies is None:
        return min(rule.period, OFTEN)
    is_certain = (
        case.confirmed and case.applies and case.observed_at >= case.remedy_ended_at + rule.time_to_settle
    )
    if not (is_certain and rule.is_fresh(case.observed_at, now)):
        return min(rule.period, SOON)
    return min(rule.period, OFTEN) if rule.offline else rule.period


class Timetable:
    """Each host has its own moment in every period, so the visits are spread, and rules share them."""

    def __init__(self) -> None:
        self.looked: dict[tuple[str, str], float] = {}
        self.first_look: dict[tuple[str, str], float] = {}

    def due_at(self, rule: str, host: str, period: float, hosts: int, now: float) -> float:
        offset = crc32(host.encode()) / 2**32
        if (looked := self.looked.get((rule, host))) is None or looked > now + period:
            spread = min(period, hosts / FIRST_LOOKS_A_SECOND)
            return self.first_look.setdefault((rule, host), now + offset * spread)
        return (math.floor(looked / period - offset + 1e-6) + 1 + offset) * period

    def take_due(self, host: str, periods: Mapping[str, float], hosts: int, now: float) -> list[str]:
        """The rules to check now. Those that would fall due before the host's next visit come along."""
        due = {rule: self.due_at(rule, host, period, hosts, now) for rule, period in periods.items()}
        if not (shortest := min((periods[rule] for rule in due if due[rule] <= now), default=0)):
            return []
        rules = [
            rule for rule in due if due[rule] <= now or (due[rule] < now + shortest < now + periods[rule])
        ]
        self.looked |= {(rule, host): max(now, due[rule]) for rule in rules}
        return rules

    def forget(self, rule: str, host: str) -> None:
        self.looked.pop((rule, host), None)
        self.first_look.pop((rule, host), None)
