"""What needs a person, from the ledger alone."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from poolkeeper.engine.model.run import Run
from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.ledger import Ledger, mention
from poolkeeper.pool.selection import folded
from poolkeeper.requests.compliance import compliance
from poolkeeper.requests.views import RunView, run_summary
from poolkeeper.rules.rule import VIA as RULE
from poolkeeper.sections import Config
from poolkeeper.workflows.undo import undone

LOST = ("failed", "absent")
Kind = Literal[
    "approval", "paused", "failed", "hosts-failed", "left-offline", "pool-off", "frozen", "not-mended", "rule"
]


class Concern(Struct):
    """`command` deals with it at a terminal. `hosts` are folded into one word."""

    kind: Kind
    text: str
    command: str = ""
    run: RunView | None = None
    rule: str | None = None
    hosts: str = ""

    def __str__(self) -> str:
        return f"{self.text}: poolkeeper {self.command}" if self.command else self.text


def concerns(config: Config, ledger: Ledger) -> Iterator[Concern]:
    yield from of_open_runs(ledger)
    yield from of_hosts_left_offline(ledger)
    if shutdown := ledger.shutdown():
        yield Concern("pool-off", f"The pool has been off since run {shutdown.run}", "start")
    yield from of_rules(config, ledger)


def about(run: Run, kind: Kind, text: str, verb: str = "", hosts: str = "") -> Concern:
    command = verb and f"{verb} {run.id}"
    return Concern(kind, f"Run {run.id} ({run.title}) {text}", command, run_summary(run), hosts=hosts)


def failure(run: Run) -> Concern:
    return about(run, "failed", f"has failed. {run.status}")


def of_open_runs(ledger: Ledger) -> Iterator[Concern]:
    runs = ledger.unfinished_runs()
    running = {run.id: run.phase for run in runs if run.state == "running"}
    lost = ledger.lanes_mentioning(running, *(mention("state", state) for state in LOST))
    for run in runs:
        if run.state == "awaiting-approval":
            yield about(run, "approval", "awaits approval", "approve")
        elif run.state == "paused":
            yield about(run, "paused", "is paused", "resume")
        elif run.state == "failed" and run.settled:
            yield failure(run)
        elif failed := folded(sorted(lane.host for lane in lost.get(run.id, ()) if lane.state in LOST)):
            yield about(run, "hosts-failed", f"goes on without {failed}", "show", failed)


def of_hosts_left_offline(ledger: Ledger) -> Iterator[Concern]:
    held = defaultdict(list)
    for host, each in sorted(ledger.desired().items()):
        for hold in each.holds:
            held[str(hold.run)].append(host)
    for number, run in ledger.records(Run, key("runs"), held).items():
        if run.ended:
            hosts = folded(held[number])
            yield about(run, "left-offline", f"left {hosts} offline", "show", hosts)


def of_rules(config: Config, ledger: Ledger) -> Iterator[Concern]:
    rules = compliance(config, ledger)
    if rules.freeze:
        yield Concern("frozen", f"The pool is {rules.freeze}.")
    for rule in rules.rules:
        if stuck := folded(host.name for host in rule.hosts if host.state == "needs-a-person"):
            text = f"Rule {rule.name} could not mend {stuck}"
            yield Concern("not-mended", text, f"rules {rule.name}", rule=rule.name, hosts=stuck)
        if rule.problem or rule.tripped:
            why = rule.problem or "it closes no more hosts, since max_held is reached."
            yield Concern("rule", f"Rule {rule.name}: {why}", rule=rule.name)


def past_failures(ledger: Ledger) -> list[Concern]:
    """Runs that ended in failure, until they are retried, cancelled or undone. Rules see to their own."""
    runs = [run for run in ledger.runs() if run.pool == ledger.pool]
    failed = (run for run in runs if run.state == "failed" and run.ended and run.request.via != RULE)
    reversed_since = undone(runs)
    return [failure(run) for run in failed if run.id not in reversed_since]
