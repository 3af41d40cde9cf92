"""A dry run: the plan's own checks, made on every host, with nothing changed."""

import time
from collections import defaultdict

from msgspec import Struct

from poolkeeper.engine.host import Batch, Host
from poolkeeper.engine.model.lane import POOL, Lane
from poolkeeper.engine.model.plan import Plan
from poolkeeper.engine.model.run import Request, Run
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.step import Leave, load
from poolkeeper.errors import Fault, Trouble
from poolkeeper.pool.selection import folded
from poolkeeper.requests.questions import question
from poolkeeper.steps.rehearsal import Rehearsed
from poolkeeper.values import printable

TRIES = 3
NOT_TRIED = "The change is tried on the hosts only once an admin has approved it."


class DryRunReport(Struct):
    """`problems` would keep the run from being done on every host."""

    problems: list[str]
    notes: list[str]


@question
def dry_run(pool: Pool, request: Request, plan: Plan, by_admin: bool) -> DryRunReport:
    stages = [
        (stage.members, [step for step in map(load, stage.steps) if isinstance(step, Rehearsed)])
        for stage in plan.stages
        if stage.phase == "work"
    ]
    if not by_admin and any(step.tries_the_request for _, steps in stages for step in steps):
        return DryRunReport([], [NOT_TRIED])

    def problem_on(host: Host) -> str:
        # A plan may close a host several times, and one look is enough.
        steps = {type(step): step for members, steps in stages if host.name in members for step in steps}
        for step in steps.values():
            if (outcome := rehearse(step, host)) is not None:
                return printable(outcome)
        return ""

    run = Run(0, pool.name, request, "", "none", "queued", time.time())
    hosts = Batch(pool, [Lane(name) for name in sorted(plan.hosts - {POOL})], run).hosts
    problems = {
        host.name: [problem] for host, problem in zip(hosts, pool.each(problem_on, hosts), strict=True)
    }
    return DryRunReport(lines(problems), lines({host.name: host.remarks for host in hosts}))


def rehearse(step: Rehearsed, host: Host) -> str | None:
    """None if the host would go on. Otherwise why not, which is empty for one that is rightly passed over."""
    while True:
        try:
            verdict = step.rehearse(host)
        except Trouble as trouble:
            host.lane.faults += 1
            if not isinstance(trouble, Fault) or host.lane.faults >= TRIES:
                return str(trouble)
        else:
            return verdict.why if isinstance(verdict, Leave) else None


def lines(texts: dict[str, list[str]]) -> list[str]:
    """Hosts with the same text share a line."""
    alike = defaultdict(list)
    for host, found in texts.items():
        for text in filter(None, found):
            alike[text].append(host)
    return [f"{folded(hosts)}: {text}" for text, hosts in alike.items()]
