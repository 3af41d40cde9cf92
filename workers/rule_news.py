"""What people are told of rules. Each thing is told once, since that is stored together with the event."""

import time
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from poolkeeper.engine.pool import Pool
from poolkeeper.engine.store.ledger import Change
from poolkeeper.pool.condor.job import Job
from poolkeeper.rules.case import Case
from poolkeeper.rules.casebook import Casebook
from poolkeeper.rules.deadlines import due_of, why_late
from poolkeeper.rules.decisions import RuleDecision
from poolkeeper.rules.rule import Rule, owner_of
from poolkeeper.values import clock, span

LONGEST_UNKNOWN = 3600
LATEST_FORECAST = 600


class Reporter:
    def __init__(self, pool: Pool) -> None:
        self.pool, self.aside = pool, ThreadPoolExecutor(1)
        self.jobs: Future[list[Job]] | None = None
        self.asked_for_jobs = 0.0

    def report(
        self,
        change: Change,
        book: Casebook,
        decisions: Mapping[str, RuleDecision],
        *problems: Mapping[str, str],
    ) -> None:
        """`problems` say why rules do not work."""
        now, failing = time.time(), {name: why for each in problems for name, why in each.items()}
        jobs = self.jobs_if_due(book, decisions)
        for name in {*book.statuses, *failing, *decisions}:
            status, news = book.statuses[name], defaultdict[tuple[str, str], list[str]](list)
            if (problem := failing.get(name, "")) and not status.problem:
                news["rule-failed", f"Rule {name} does not work: {problem}"] = []
            status.problem = problem
            if decision := decisions.get(name):
                if (tripped := is_tripped(decision, book)) and not status.tripped:
                    news["breaker", breaker_text(name, decision)] = decision.held_back
                status.tripped = tripped or (status.tripped and decision.breaker.is_full)
                for host, case in book.cases[name].items():
                    for kind, text in self.news_of(
                        decision.rule, case, None if jobs is None else jobs[host], now
                    ):
                        news[kind, f"Rule {name}: {text}"].append(host)
            for (kind, text), hosts in news.items():
                change.record(kind, text, hosts=hosts, by=owner_of(name))

    def news_of(self, rule: Rule, case: Case, jobs: list[Job] | None, now: float) -> list[tuple[str, str]]:
        news = {}
        if case.confirmed:
            news["rule-applies"] = case.detail or "its condition holds"
        if case.state == "needs-a-person" and not case.called_off:
            news["needs-a-person"] = f"a person is needed. {case.why}"
        lasted = min(LONGEST_UNKNOWN, 10 * rule.period)
        if case.applies is None and now - case.steady_since > lasted:
            news["rule-unknown"] = f"its condition has been unknown for over {span(lasted)}: {case.detail}"
        elif case.applies is not None and "rule-unknown" in case.told:
            case.told -= {"rule-unknown"}
        if jobs is not None and (why := why_late(self.pool.config, rule, case, jobs, now)):
            news["late"] = f"it is due at {clock(due_of(rule, case) or 0)}, and may be late. {why}"
        # A person who was needed earlier is told again if further remedies have failed since.
        marks = {kind: f"{kind} {len(case.tried)}" if kind == "needs-a-person" else kind for kind in news}
        fresh = [(kind, text) for kind, text in news.items() if marks[kind] not in case.told]
        if fresh:
            case.told = case.told.union(marks.values())
        return fresh

    def jobs_if_due(
        self, book: Casebook, decisions: Mapping[str, RuleDecision]
    ) -> defaultdict[str, list[Job]] | None:
        """The running jobs by host, now and then, while any host has a deadline."""
        if (asked := self.jobs) and asked.done():
            self.jobs, by_host = None, defaultdict(list)
            for job in asked.result():
                for host in job.machines:
                    by_host[host].append(job)
            return by_host
        rules = ((each.rule, book.cases[name].values()) for name, each in decisions.items())
        spans = [rule.within for rule, cases in rules if rule.within and any(case.since for case in cases)]
        if (
            spans
            and not asked
            and time.monotonic() - self.asked_for_jobs > min(LATEST_FORECAST, min(spans) / 20)
        ):
            self.jobs, self.asked_for_jobs = self.aside.submit(self.pool.jobs), time.monotonic()
        return None


def is_tripped(decision: RuleDecision, book: Casebook) -> bool:
    """Hosts that only wait for their turn at a repair need nobody."""
    if not decision.held_back or decision.rule.offline:
        return bool(decision.held_back)
    return not any(
        case.run for cases in book.cases.values() for case in cases.values() if case.counts_as_held
    )


def breaker_text(name: str, decision: RuleDecision) -> str:
    return (
        f"Rule {name} applies, but rules already keep as many hosts closed as max_held allows, which is "
        f"{decision.breaker.size}. They close no more. Is its condition right?"
    )
