"""How the rules stand: which hosts, since when, due when, and what each waits for."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from msgspec import Struct

from poolkeeper.engine.model.run import Run
from poolkeeper.engine.pool import Inventory
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import Refused, suggestion
from poolkeeper.pool.selection import folded, select
from poolkeeper.requests import remedies
from poolkeeper.requests.rights import Caller, check_admin
from poolkeeper.rules.case import Case, RuleStatus, State
from poolkeeper.rules.casebook import Casebook, Outdated, wake
from poolkeeper.rules.deadlines import due_of
from poolkeeper.rules.decisions import Breaker, Terms
from poolkeeper.rules.rule import Rule, owner_of
from poolkeeper.sections import Config
from poolkeeper.values import Time, iso


class HostCompliance(Struct):
    name: str
    since: str
    due: str | None
    state: State
    why: str
    evidence: str
    held: bool
    run: int | None
    tried: list[str]


class UnknownHost(Struct):
    name: str
    since: str
    why: str


class RuleView(Struct):
    """`problem` says why it does not work, or does not act. `unknown` are the hosts where it cannot look."""

    name: str
    hosts: list[HostCompliance]
    unknown: list[UnknownHost]
    problem: str = ""
    enabled: bool = True
    tripped: bool = False


class Compliance(Struct):
    rules: list[RuleView]
    freeze: str | None

    def lines(self) -> Iterator[str]:
        if self.freeze:
            yield f"No rule acts, since the pool is {self.freeze}."
        for rule in self.rules:
            if rule.problem:
                yield f"Rule {rule.name}: {rule.problem}"
            if not rule.enabled:
                yield f"Rule {rule.name} is not enabled."
            if rule.tripped:
                yield f"Rule {rule.name} closes no more hosts, since max_held is reached."

    def rows(self) -> list[tuple[str, ...]]:
        """Hosts that stand alike share a row."""
        alike: dict[tuple[str, ...], list[str]] = {}
        for rule in self.rules:
            for host in rule.hosts:
                row = rule.name, host.state, short(host.since), short(host.due), host.why
                alike.setdefault(row, []).append(host.name)
            for each in rule.unknown:
                alike.setdefault((rule.name, "unknown", short(each.since), "", each.why), []).append(
                    each.name
                )
            if not (rule.hosts or rule.unknown or rule.problem) and rule.enabled:
                alike[rule.name, "", "", "", "It applies to no host."] = []
        rows = ((rule, folded(hosts), *rest) for (rule, *rest), hosts in alike.items())
        return [("RULE", "HOSTS", "STATE", "SINCE", "DUE", "WHY"), *rows]


def short(moment: str | None) -> str:
    return (moment or "")[:16].replace("T", " ")


def compliance(config: Config, ledger: Ledger, name: str | None = None) -> Compliance:
    book, rules = Casebook(ledger), remedies.read_rules(config, ledger.pool)
    views = [
        view_of(each, rules, book.cases[each], book.statuses[each])
        for each in chosen(
            [*rules.good, *rules.bad, *(rule for rule, cases in book.cases.items() if cases)], name
        )
    ]
    return Compliance(views, str(freeze) if (freeze := ledger.freeze()) else None)


def chosen(names: list[str], name: str | None) -> list[str]:
    if name is not None and name not in names:
        raise Refused(f"This pool has no rule named {name}.{suggestion(name, names)}")
    return sorted(set(names)) if name is None else [name]


def view_of(
    name: str, rules: remedies.CheckedRules, cases: Mapping[str, Case], status: RuleStatus
) -> RuleView:
    rule = rules.good.get(name, Rule())
    hosts = [
        HostCompliance(
            host,
            str(Time(case.since or case.steady_since)),
            iso(due_of(rule, case)),
            case.state,
            case.why if case.since else "a run is changing it, or has only just done so",
            case.detail if case.applies else "",
            case.held,
            case.run,
            list(map(str, case.tried)),
        )
        for host, case in sorted(cases.items())
        if case.since or case.applies
    ]
    unknown = [
        UnknownHost(host, str(Time(case.steady_since)), case.detail)
        for host, case in sorted(cases.items())
        if case.applies is None and not case.since
    ]
    problem = rules.bad.get(name) or status.problem or status.halted
    return RuleView(name, hosts, unknown, problem, rule.enabled, status.tripped)


def rearm(config: Config, ledger: Ledger, caller: Caller, name: str, typed: list[str]) -> str:
    """Have a rule start again from its first remedy, on some hosts or on all."""
    check_admin(caller, "rearm a rule")
    chosen([rule for each in remedies.read_rules(config, ledger.pool) for rule in each], name)
    named = [host.name for host in select(typed, ledger.machines(), config.groups)]
    text = f"Rule {name} starts again from its first remedy" + (f" on {folded(named)}." if named else ".")
    while True:
        book, change = Casebook(ledger), ledger.change()
        for host in book.cases[name].keys() & (named or book.cases[name]):
            book.cases[name][host].rearm()
        if not named:
            book.statuses[name].halted = ""
        change.record("rearm", text, hosts=named, by=caller.name)
        with suppress(Outdated):
            book.save(change)
            wake(ledger)
            return text


def breaker_of(config: Config, book: Casebook, inventory: Inventory) -> Breaker:
    taken = {host for cases in book.cases.values() for host, case in cases.items() if case.counts_as_held}
    return Breaker(
        config.healing.max_held, sum(not host.glidein for host in inventory.machines.values()), taken
    )


def terms_of(ledger: Ledger, book: Casebook, name: str, rule: Rule, runs: list[Run]) -> Terms:
    stopped = (run for run in runs if run.request.by == owner_of(name) and run.state == "failed")
    broken = next((run.id for run in stopped if has_broken_a_host(ledger, rule, run)), None)
    return Terms(
        rolling=set(filter(remedies.is_rolling, rule.remedies)),
        frozen=str(ledger.freeze() or ""),
        halted=book.statuses[name].halted,
        stopped=f"run {broken} has stopped, since a host failed. Retry or cancel it" if broken else "",
    )


def has_broken_a_host(ledger: Ledger, rule: Rule, run: Run) -> bool:
    """One that was in service, so that the remedy may be at fault."""
    lanes = () if rule.offline else ledger.lanes(run.id).values()
    return any(lane.notes.question or (lane.state == "failed" and lane.was_changed) for lane in lanes)
