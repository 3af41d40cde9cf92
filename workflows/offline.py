import time

from poolkeeper.engine.planner import Planner
from poolkeeper.engine.workflow import Hosts, workflow
from poolkeeper.errors import Refused
from poolkeeper.pool.selection import folded
from poolkeeper.steps.emptying import Drained
from poolkeeper.steps.gate import Held, Released
from poolkeeper.values import Time, some
from poolkeeper.workflows.drain_queue import drain_queue


@workflow("holds", asks_first=False)
def offline(
    plan: Planner,
    hosts: Hosts,
    *,
    until: Time | None = None,
    wait: bool = False,
    allow_preemptable: bool = False,
) -> None:
    """Let no new job start on hosts. Running jobs are not disturbed.

    until: Release the hold at this time.
    wait: Return only when the hosts are empty.
    allow_preemptable: Let jobs marked as preemptable go on filling the hosts.
    """
    if not plan.request.reason.strip():
        raise Refused("offline needs --reason, so that colleagues know why.")
    if until is not None and until <= time.time():
        raise Refused(f"--until {until} has passed.")
    held = Held(until and float(until), allow_preemptable)
    plan.each("Take offline", hosts, *([held, Drained()] if wait else [held]))


TAKE_HOLDS = offline.name, drain_queue.name


@workflow("holds", asks_first=False)
def online(plan: Planner, hosts: Hosts, *, force: bool = False) -> None:
    """Release your holds on hosts. A host opens when its last hold is gone.

    force: Release other people's and runs' holds too. This is recorded.
    """
    coming = about_to_be_held(plan).intersection(host.name for host in hosts)
    desired = plan.pool.ledger.desired(host.name for host in hosts)
    applied = plan.pool.ledger.applied(desired)
    held = {name for name, each in desired.items() if each.holds} | coming
    owners = sorted({hold.owner for each in desired.values() for hold in each.holds})
    if owners and not (force or coming) and plan.request.by not in owners:
        raise Refused(
            f"You have no hold on {folded(sorted(held))}. To release those of {some(owners)}, add --force."
        )
    if free := [host.name for host in hosts if host.name not in held]:
        plan.note(f"No hold on {folded(free)}.")
    behind = {name for name, each in desired.items() if each.serial != applied.get(name, 0)}
    plan.each("Release", [host for host in hosts if host.name in held | behind], Released(force))


def about_to_be_held(plan: Planner) -> set[str]:
    """The hosts of `offline` and `drain-queue` runs under way, which may not have taken their holds yet."""
    ledger = plan.pool.ledger
    runs = (run for run in ledger.unfinished_runs() if run.request.workflow in TAKE_HOLDS)
    at_once = (run for run in runs if run.started or (run.state == "queued" and not run.request.is_scheduled))
    return {host for run in at_once for host in ledger.plan(run.id).hosts}
