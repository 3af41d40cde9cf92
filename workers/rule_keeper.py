"""Keeps one pool's rules: takes in what has been seen, has each rule decide, and makes its requests."""

import time
from collections import defaultdict
from contextlib import suppress

from redis import RedisError

from poolkeeper.engine.model.run import Run
from poolkeeper.engine.pool import Inventory, Pool
from poolkeeper.engine.store.ledger import SOCKET_TIMEOUT, Change
from poolkeeper.errors import Fault, Trouble
from poolkeeper.requests import remedies
from poolkeeper.requests.compliance import breaker_of, terms_of
from poolkeeper.requests.handler import RequestHandler
from poolkeeper.requests.planning import write_plan
from poolkeeper.rules import casebook
from poolkeeper.rules.case import Action, Case, Observation
from poolkeeper.rules.casebook import Casebook, Outdated
from poolkeeper.rules.decisions import RuleDecision, note
from poolkeeper.rules.facts import FailedRunHolds, facts_of
from poolkeeper.rules.outcomes import RequestState, record_result
from poolkeeper.rules.rule import Rule, rule_of
from poolkeeper.rules.watch import Watch
from poolkeeper.values import Duration
from poolkeeper.workers.rule_news import Reporter
from poolkeeper.workers.rule_runs import halt_after_undo, tidy_runs

TICK = 1.0
SHARE_OF_A_CORE = 0.04  # Passes are spaced out to use no more, however large the pool.
SOONEST_LISTING, HOSTS_A_SECOND = 5, 100
REMOVED_RULE = Rule(every=Duration(10))
"""Stands in for a rule that has left the config. It applies nowhere, so its hosts are proved and released."""


class RuleKeeper:
    def __init__(self, pool: Pool, worker: str) -> None:
        self.pool, self.ledger, self.worker = pool, pool.ledger, worker
        self.handler = RequestHandler(pool.config_file, pool.ledger)
        self.watch, self.reporter = Watch(pool), Reporter(pool)
        self.book: Casebook | None = None
        self.config, self.rules = pool.config, remedies.read_rules(pool.config, pool.name)
        self.inventory, self.listed_hosts_at = Inventory({}), 0.0
        self.looked_for_undos = 0.0

    def tick(self) -> float:
        if not self.ledger.leads(self.worker):
            return TICK / 4
        book, self.book = self.book, None  # After any error, all is read afresh.
        began = time.thread_time()
        with suppress(Outdated):
            book = book if book and book.is_current() else Casebook(self.ledger)
            self.make_pass(book)
            self.book = book
        rested = time.monotonic() + max(TICK, (time.thread_time() - began) / SHARE_OF_A_CORE)
        while (left := rested - time.monotonic()) > 0.01:
            if woken_by := casebook.sleep(self.ledger, min(left, SOCKET_TIMEOUT / 2)):
                if woken_by == casebook.CUT_SHORT:
                    self.watch.poll_at_once()
                break
        return 0

    def make_pass(self, book: Casebook) -> None:
        if (config := self.pool.config) is not self.config:
            self.config, self.rules = config, remedies.read_rules(config, self.pool.name)
            self.listed_hosts_at = 0
        if not (self.config.rules or any(book.cases.values())) or self.ledger.shutdown():
            return
        rules = {name: rule for name, rule in self.rules.good.items() if rule.enabled}
        self.refresh_hosts(book, rules)
        self.take_observations(book, rules)
        self.looked_for_undos = halt_after_undo(self.ledger, book, rules, self.looked_for_undos)
        removed = dict.fromkeys(book.cases.keys() - {*self.rules.good, *self.rules.bad}, REMOVED_RULE)
        rules = {name: rule for name, rule in rules.items() if name in self.watch.hosts} | removed
        runs, breaker = self.ledger.unfinished_runs(), breaker_of(self.config, book, self.inventory)
        decisions = {}
        for name, rule in rules.items():
            cases, terms = book.cases[name], terms_of(self.ledger, book, name, rule, runs)
            decisions[name] = RuleDecision(rule, terms, breaker, time.time()).make(
                cases, facts_of(self.ledger, name, cases, self.inventory.machines)
            )
        for name in book.cases.keys() - rules.keys():  # It is bad or not enabled, so it cannot confirm them.
            for case in book.cases[name].values():
                case.withdrawn = case.action == "remedy"
        # Holds first, since jobs are being lost meanwhile.
        requests = [
            (name, *each) for name, decision in decisions.items() for each in decision.requests.items()
        ]
        for name, (action, remedy), hosts in sorted(requests, key=lambda each: each[1][0] != "hold"):
            self.request(book, name, rules[name], action, remedy, hosts)
        change = self.ledger.change()
        self.reporter.report(change, book, decisions, self.rules.bad, self.watch.problems)
        book.save(change)
        tidy_runs(self.handler, book, rules, runs)

    def refresh_hosts(self, book: Casebook, rules: dict[str, Rule]) -> None:
        pause = max(SOONEST_LISTING, len(self.inventory.machines) / HOSTS_A_SECOND)
        if not self.listed_hosts_at or time.monotonic() - self.listed_hosts_at > pause:
            self.listed_hosts_at = time.monotonic()
            self.watch.ask_for_inventory()
            self.adopt_holds(book)
        self.inventory = self.watch.refresh_hosts(rules)

    def adopt_holds(self, book: Casebook) -> None:
        """A rule's hold with no case, as after `undo` of its release, would otherwise stay for good."""
        leftovers = FailedRunHolds(self.ledger)
        for host, desired in self.ledger.desired().items():
            owners = [*(hold.owner for hold in desired.holds), *leftovers.among(desired, host).values()]
            for name in filter(None, map(rule_of, owners)):
                book.cases[name].setdefault(host, Case())

    def take_observations(self, book: Casebook, rules: dict[str, Rule]) -> None:
        for name, observations in self.watch.look(book.cases):
            for host, seen in observations.items():
                if host in self.watch.hosts.get(name, ()):
                    note(rules[name], book.cases[name], host, seen)
        clear = Observation(False, time.time())
        for name, cases in book.cases.items():
            is_removed = name not in self.rules.good and name not in self.rules.bad
            if is_removed or name in self.watch.hosts:
                for host in cases.keys() - self.watch.hosts.get(name, {}).keys():
                    if host in self.inventory.machines:
                        note(REMOVED_RULE, cases, host, clear)
                    else:
                        del cases[host]

    def request(
        self, book: Casebook, name: str, rule: Rule, action: Action, remedy: str, hosts: list[str]
    ) -> None:
        """The run is stored together with the cases that wait for it, so no crash can lose or double it."""
        cases = [book.cases[name][host] for host in hosts]

        def attach(change: Change, run: Run) -> None:
            for case in cases:
                case.action, case.remedy, case.run = action, remedy, run.id
            book.add_to(change)

        details = {case.detail for case in cases}
        detail = details.pop() if len(details) == 1 else ""
        try:
            request = remedies.request_for(name, rule, action, remedy, hosts, detail)
            plan = write_plan(self.pool, request)
        except RedisError:
            raise
        except Exception as error:  # A site's own workflow may raise anything.
            # What is refused for one kind of host, say for want of a command, may do for the others.
            if len(kinds := self.by_kind(hosts)) > 1:
                for alike in kinds:
                    self.request(book, name, rule, action, remedy, alike)
                return
            for case in cases:
                case.action, case.remedy = action, remedy
                why = str(error) if isinstance(error, Trouble) else repr(error)
                record_result(
                    rule,
                    case,
                    RequestState("dropped" if isinstance(error, Fault) else "failed", why),
                    time.time(),
                )
        else:
            self.handler.submit(request, plan, remedies.caller_of(name), along=attach)

    def by_kind(self, hosts: list[str]) -> list[list[str]]:
        kinds = defaultdict(list)
        for host in map(self.inventory.machines.__getitem__, hosts):
            kinds[tuple(host.groups), tuple(host.roles)].append(host.name)
        return list(kinds.values())
