"""Whether a pool can be maintained safely, and the fix for whatever stands in the way."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct
lazy from redis import ResponseError

from poolkeeper.engine.pool import Pool
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import Refused, Trouble
from poolkeeper.pool.condor.facts import DeclaredLimits
from poolkeeper.pool.selection import folded
from poolkeeper.requests import catalogue
from poolkeeper.requests.examination import Finding, Level, examine
from poolkeeper.requests.inspection import hosts_of
from poolkeeper.requests.questions import question
from poolkeeper.values import counted

OLDEST_REDIS = 6, 2
# What each must be, and what happens otherwise.
REDIS_SETTINGS: dict[str, tuple[str, Level, str]] = {
    "appendonly": ("yes", "problem", "A restart of Redis would lose runs and holds."),
    "maxmemory-policy": ("noeviction", "problem", "Redis would drop runs and holds when it is full."),
    "appendfsync": ("always", "warning", "A power cut could lose the last requests."),
}


class Diagnosis(Struct):
    """`healthy` means that no finding is a problem. There may be warnings."""

    healthy: bool
    hosts_examined: int
    findings: list[Finding]
    job_limits: str = ""

    @classmethod
    def of(cls, findings: list[Finding], hosts_examined: int = 0, job_limits: str = "") -> Diagnosis:
        """Hosts with the same finding share one. Problems come first."""
        alike = defaultdict[tuple[Level, str, str, str], list[str]](list)
        for each in findings:
            alike[each.level, each.subject, each.text, each.fix] += each.hosts
        merged = [Finding(*finding, hosts=hosts) for finding, hosts in sorted(alike.items())]
        for each in merged:
            each.fix = each.fix.replace("HOSTS", folded(each.hosts))
        return cls(all(each.level != "problem" for each in merged), hosts_examined, merged, job_limits)

    def rows(self) -> list[tuple[str, str]]:
        rows = [("jobs", self.job_limits)] if self.job_limits else []
        for each in self.findings:
            hosts = f"{folded(each.hosts)}: " if each.hosts else ""
            rows += [(each.level, hosts + each.text), ("  fix", each.fix)]
        return rows

    def verdict(self) -> str:
        problems = sum(each.level == "problem" for each in self.findings)
        outcome = (
            "the pool can be maintained safely" if self.healthy else f"{counted(problems, 'problem')} to fix"
        )
        return f"Examined {counted(self.hosts_examined, 'host')}: {outcome}."


@question
def doctor(pool: Pool, hosts: list[str]) -> Diagnosis:
    findings = [*redis_findings(pool.ledger), *worker_findings(pool.ledger)]
    findings += [
        Finding("problem", "workflows", text, "Mend or remove it.") for text in catalogue.load(pool.config)
    ]
    fix = (
        "If the pool is off, run `poolkeeper start`. "
        f"Otherwise check the collector, and `collector` and `domains` under [pools.{pool.name}]."
    )
    try:
        inventory = pool.inventory()
        everyone = pool.select(inventory, ["all"])
    except Refused as refusal:
        return Diagnosis.of([*findings, Finding("problem", "collector", str(refusal), fix)])
    findings += [
        Finding("problem", "collector", text, fix) for text in inventory.warnings if text != inventory.doubt
    ]
    if inventory.doubt:
        findings.append(
            Finding("warning", "collector", inventory.doubt, "Run `poolkeeper doctor` again then.")
        )
    findings += [
        Finding("warning", "groups", text, "Mend the name under [groups], or take it out.")
        for text in pool.misspelt(inventory, hosts or [f"@{name}" for name in pool.config.groups])
    ]
    machines = pool.select(inventory, hosts) if hosts else everyone
    for found in pool.each(examine, hosts_of(pool, [each for each in machines if not each.glidein])):
        findings += found
    limits = DeclaredLimits()
    with suppress(Trouble):
        limits = (
            limits if hosts else pool.condor.ask_collector("declared.count_limits", pool.config.jobs.limit)
        )
    if limits.better:
        text = "Draining hosts stand idle, though some jobs say how long they run."
        fix = f"If your site enforces these limits, set under [jobs]: limit = {json.dumps(limits.better)}"
        findings.append(Finding("warning", "job limits", text, fix))
    return Diagnosis.of(findings, len(machines), str(limits))


def redis_findings(ledger: Ledger) -> Iterator[Finding]:
    try:
        facts = ledger.redis.info()
        if tuple(map(int, str(facts["redis_version"]).split(".")[:2])) < OLDEST_REDIS:
            text = f"Redis {facts['redis_version']} is too old."
            yield Finding("problem", "redis", text, "Install Redis {}.{} or later.".format(*OLDEST_REDIS))
        # One at a time, as Redis before 7.0 takes them.
        settings = {name: ledger.redis.config_get(name).get(name) for name in REDIS_SETTINGS}
    except ResponseError:
        wanted = ", ".join(f"{name} {value}" for name, (value, *_) in REDIS_SETTINGS.items())
        yield Finding("warning", "redis", "Redis does not show its settings.", f"See that it has: {wanted}.")
        return
    for name, (wanted, level, risk) in REDIS_SETTINGS.items():
        if settings[name] != wanted:
            yield Finding(level, "redis", risk, f"Put `{name} {wanted}` in redis.conf.")
    if facts.get("aof_last_write_status", "ok") != "ok":
        yield Finding("problem", "redis", "Redis cannot write its data.", "Make room on its disk.")


def worker_findings(ledger: Ledger) -> Iterator[Finding]:
    if not (workers := ledger.workers()):
        fix = f"Run: poolkeeper --pool {ledger.pool} worker"
        yield Finding("problem", "workers", f"No worker serves pool {ledger.pool}.", fix)
    for worker in workers:
        if worker.problem:
            text = f"The worker on {worker.machine} takes no work: {worker.problem}"
            fix = "Give it a token for an identity in ALLOW_ADMINISTRATOR, from condor_token_create."
            fix = fix if "ALLOW_ADMINISTRATOR" in worker.problem else "Check `collector` in its config."
            yield Finding("problem", "workers", text, fix)
