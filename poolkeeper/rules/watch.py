"""Looks at the pool for all its rules, each at its own pace, and never keeps the caller waiting."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

from poolkeeper.engine.pool import Inventory, Pool
from poolkeeper.errors import Fault, Refused, Trouble
from poolkeeper.pool.machine import Machine
from poolkeeper.pool.selection import Directory, excepting, select, wanted_and_not
from poolkeeper.rules import alerts, constraints
from poolkeeper.rules.alertmanager import Alertmanager
from poolkeeper.rules.black_holes import WINDOW, Detector
from poolkeeper.rules.case import Case, Observation
from poolkeeper.rules.checks import Timetable, period_for, run_checks
from poolkeeper.rules.rule import Rule
from poolkeeper.sections import listed

MOST_VISITS = 16  # At once, which leaves runs most of the ssh connections.
SOON = 60


def hosts_of(pool: Pool, inventory: Inventory, rule: Rule) -> dict[str, Machine]:
    """A group may be empty just now, which is no mistake."""
    known, groups = inventory.machines, pool.config.groups
    in_use = {f"@{group}" for host in known.values() if not host.glidein for group in host.groups}
    wanted, unwanted = wanted_and_not(listed(rule.hosts))
    wanted = [w for w in wanted if w in in_use or not (w[:1] == "@" and w[1:] in groups)]
    typed = excepting(wanted, unwanted) if wanted else []
    return {host.name: host for host in select(typed, known, groups) if not host.glidein}


class Watch:
    """`problems` has why a rule cannot look at the pool."""

    def __init__(self, pool: Pool) -> None:
        self.pool, self.inventory = pool, Inventory({})
        self.directory = Directory({})
        self.hosts: dict[str, dict[str, Machine]] = {}
        self.problems: dict[str, str] = {}
        self._rules: dict[str, Rule] = {}
        self._listing: Future[Inventory] | None = None
        self._found = SimpleQueue[tuple[str, Mapping[str, Observation]]]()
        self._askers, self._visitors = ThreadPoolExecutor(4), ThreadPoolExecutor(MOST_VISITS)
        self._asking: dict[str, tuple[float, Future[None]]] = {}
        self._visiting: set[str] = set()
        self._timetable, self._detectors = Timetable(), defaultdict[str, Detector](Detector)
        self._bookmarks: dict[tuple[str, str], int] = {}

    def ask_for_inventory(self) -> None:
        if self._listing is None:
            self._listing = self._askers.submit(self.pool.inventory)

    def refresh_hosts(self, rules: dict[str, Rule]) -> Inventory:
        """Work out each rule's hosts, if the rules or the pool's hosts have changed."""
        inventory = self.inventory
        if (asked := self._listing) and asked.done():
            self._listing = None
            with suppress(Trouble):
                inventory = asked.result()
        if not inventory.machines:
            inventory = Inventory(
                {n: host for n, host in self.pool.ledger.machines().items() if not host.removed}
            )
            inventory.missing.clear()
        if rules == self._rules and inventory is self.inventory:
            return inventory
        for name, rule in rules.items():
            try:
                hosts, before = hosts_of(self.pool, inventory, rule), self.hosts.get(name, {})
            except Refused as refusal:
                self.problems[name] = str(refusal)
                self.hosts.pop(name, None)
                continue
            is_new = rule != self._rules.get(name) or name not in self.hosts
            if is_new:
                self._asking.pop(name, None)
                self.problems.pop(name, None)
            # A master that has started afresh may be on a host that was reinstalled.
            for host, machine in hosts.items():
                if is_new or before.get(host, machine).address != machine.address:
                    self._timetable.forget(name, host)
            self.hosts[name] = hosts
        self.hosts = {name: hosts for name, hosts in self.hosts.items() if name in rules}
        self._rules, self.inventory, self.directory = rules, inventory, Directory(inventory.machines)
        return inventory

    def look(self, cases: Mapping[str, Mapping[str, Case]]) -> list[tuple[str, Mapping[str, Observation]]]:
        """Start the looks that are due. Returns what has been seen since the last call, by rule."""
        now, rules = time.time(), {name: self._rules[name] for name in self.hosts}
        firing = (
            alerts.known_alerts(self.pool.ledger).values() if any(r.alert for r in rules.values()) else ()
        )
        for name, rule in rules.items():
            own = cases.get(name, {})
            if rule.alert:
                problem = self.problems.get(name)
                unknown = dict.fromkeys(own, Observation(None, now, problem)) if problem else {}
                self._found.put(
                    (name, unknown | alerts.observe(rule.alert, firing, own.keys() - unknown, now))
                )
            if rule.constraint:
                period = min(rule.period, SOON) if own else rule.period
                self._ask(name, period, partial(self.observe_constraint, name, rule.constraint, list(own)))
            if rule.black_hole:
                self._ask(name, rule.period, partial(self.observe_black_holes, name, own))
            if rule.alert and self.pool.config.alertmanager.url:
                self._ask(name, rule.period, partial(self.poll_alerts, rule.alert))
        if checks := {name: rule for name, rule in rules.items() if rule.if_}:
            self._visit_those_due(checks, cases, now)
        return [self._found.get() for _ in range(self._found.qsize())]

    def poll_at_once(self) -> None:
        for name, rule in self._rules.items():
            if rule.alert and name in self._asking:
                self._asking[name] = -math.inf, self._asking[name][1]

    def _ask(self, name: str, period: float, look: Callable[[], Mapping[str, Observation]]) -> None:
        def ask() -> None:
            try:
                self._found.put((name, look()))
                self.problems.pop(name, None)
            except Trouble as trouble:
                self.problems[name] = str(trouble)

        began, last = self._asking.get(name, (-math.inf, None))
        if last is None or (last.done() and time.monotonic() - began >= period):
            self._asking[name] = time.monotonic(), self._askers.submit(ask)
            if last:
                last.result()  # A crash must not go unseen.

    def observe_constraint(self, name: str, constraint: str, watched: list[str]) -> dict[str, Observation]:
        return constraints.observe(
            self.pool, constraint, self.hosts.get(name, {}), {*watched, *self.inventory.missing}
        )

    def observe_black_holes(self, name: str, cases: Mapping[str, Case]) -> dict[str, Observation]:
        def counted_since(host: str) -> float:
            return max(case.remedy_ended_at, case.closed_at) if (case := cases.get(host)) else 0

        since, news, condor = time.time() - WINDOW, [], self.pool.condor
        schedds, unread = condor.ads("SCHEDD"), list[str]()
        for schedd in schedds:
            try:
                bookmark = self._bookmarks.get((name, schedd.name), 0)
                changed = condor.query("history.changed_attempts", schedd.address, since, bookmark)
                starts, self._bookmarks[name, schedd.name] = changed
                news += starts
            except Trouble as trouble:  # The other access points' jobs may still tell.
                unread.append(f"the jobs of {schedd.name} cannot be read: {trouble}")
        if unread and len(unread) == len(schedds):
            raise Fault(unread[0])
        found = self._detectors[name].look(news, now := time.time(), counted_since)
        return {host: Observation(True, now, evidence) for host, evidence in found.items()}

    def poll_alerts(self, labels: dict[str, str]) -> dict[str, Observation]:
        alerts.poll(self.pool.ledger, Alertmanager(self.pool.config.alertmanager), labels, self.directory)
        return {}

    def _visit_those_due(
        self, rules: dict[str, Rule], cases: Mapping[str, Mapping[str, Case]], now: float
    ) -> None:
        machines = self.inventory.machines
        for host in machines.keys() - self._visiting:
            periods = {
                name: period_for(rule, cases.get(name, {}).get(host), now)
                for name, rule in rules.items()
                if host in self.hosts[name]
            }
            if due := self._timetable.take_due(host, periods, len(machines), now):
                self._visiting.add(host)
                self._visitors.submit(self._visit, machines[host], {name: rules[name] for name in due})

    def _visit(self, machine: Machine, rules: dict[str, Rule]) -> None:
        try:
            for name, seen in run_checks(self.pool, machine, rules).items():
                self._found.put((name, {machine.name: seen}))
        finally:
            self._visiting.discard(machine.name)
