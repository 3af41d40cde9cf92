"""What each rule would do now, from one fresh look at every host. It changes nothing."""

import time
from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from poolkeeper.engine.pool import Pool
from poolkeeper.errors import Trouble
from poolkeeper.requests import compliance, remedies
from poolkeeper.requests.handler import title
from poolkeeper.requests.planning import write_plan
from poolkeeper.requests.questions import question
from poolkeeper.rules import alerts
from poolkeeper.rules.alertmanager import Alertmanager
from poolkeeper.rules.case import Action, Case, Observation
from poolkeeper.rules.casebook import Casebook
from poolkeeper.rules.checks import run_checks
from poolkeeper.rules.decisions import RuleDecision, note
from poolkeeper.rules.facts import facts_of
from poolkeeper.rules.rule import Rule
from poolkeeper.rules.watch import Watch
from poolkeeper.values import Duration, span


@question
def preview_rules(pool: Pool, only: str | None = None) -> compliance.Compliance:
    """Rules that are not enabled are previewed too."""
    ledger, config, watch = pool.ledger, pool.config, Watch(pool)
    book, every, runs = Casebook(ledger), remedies.read_rules(config, pool.name), ledger.unfinished_runs()
    names = compliance.chosen([*every.good, *every.bad], only)
    rules = {name: rule for name, rule in every.good.items() if name in names}
    watch.inventory = pool.inventory()
    breaker = compliance.breaker_of(config, book, watch.refresh_hosts(rules))
    for name, found in look_once(watch, rules, book).items():
        rule, cases = rules[name], book.cases[name]
        for host in found.keys() & watch.hosts[name].keys():
            note(rule, cases, host, found[host])
        terms = compliance.terms_of(ledger, book, name, rule, runs)._replace(gathers=False)
        at_once = RuleDecision(replace(rule, for_=Duration(0)), terms, breaker, time.time())
        for (action, remedy), hosts in at_once.make(
            cases, facts_of(ledger, name, cases, watch.inventory.machines)
        ).requests.items():
            words = in_words(pool, name, rule, action, remedy, hosts)
            for host in hosts:
                cases[host].why = words
        book.statuses[name].tripped = bool(at_once.held_back)
    for name in names:
        book.statuses[name].problem = watch.problems.get(name, "")
    views = [compliance.view_of(name, every, book.cases[name], book.statuses[name]) for name in names]
    return compliance.Compliance(views, str(freeze) if (freeze := ledger.freeze()) else None)


def look_once(watch: Watch, rules: Mapping[str, Rule], book: Casebook) -> dict[str, dict[str, Observation]]:
    pool, found = watch.pool, {name: dict[str, Observation]() for name in watch.hosts}
    checks = defaultdict[str, dict[str, Rule]](dict)
    for name in found:
        try:
            found[name] = look(watch, name, rules[name], book.cases[name])
        except Trouble as trouble:
            watch.problems[name] = str(trouble)
        for host in watch.hosts[name] if rules[name].if_ else ():
            checks[host][name] = rules[name]
    visits = pool.each(lambda host: run_checks(pool, watch.inventory.machines[host], checks[host]), checks)
    for host, seen in zip(checks, visits, strict=True):
        for name, observation in seen.items():
            found[name][host] = observation
    return found


def look(watch: Watch, name: str, rule: Rule, cases: Mapping[str, Case]) -> dict[str, Observation]:
    if rule.constraint:
        return watch.observe_constraint(name, rule.constraint, list(cases))
    if rule.black_hole:
        return watch.observe_black_holes(name, cases)
    if not rule.alert:
        return {}
    settings, now = watch.pool.config.alertmanager, time.time()
    known = alerts.fetch(Alertmanager(settings), rule.alert, watch.directory) if settings.url else {}
    return alerts.observe(rule.alert, (alerts.known_alerts(watch.pool.ledger) | known).values(), cases, now)


def in_words(pool: Pool, name: str, rule: Rule, action: Action, remedy: str, hosts: list[str]) -> str:
    """Each request is planned, so that one which would be refused says so now."""
    steps = [(action, remedy)]
    if action == "hold":
        steps += [("remedy", each) for each in rule.remedies[:1]]
    words = []
    for action, remedy in steps:
        request = remedies.request_for(name, rule, action, remedy, hosts, "")
        words.append(remedy or title(replace(request, arguments={}, override_freeze=False)))
        try:
            write_plan(pool, request)
        except Trouble as trouble:
            words[-1] += f" (which would be refused: {trouble})"
    once = f", once the condition has held for {span(rule.for_)}" if rule.for_ else ""
    return f"would request {', then '.join(words)}{once}"
