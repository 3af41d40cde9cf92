"""Whether this worker may administer its pool."""

import time

from poolkeeper.engine.pool import Pool
from poolkeeper.errors import Denied, Refused, Trouble, Unreachable
from poolkeeper.pool.machine import Machine

MOST_ASKED = 32


def lack_of_access(pool: Pool) -> Trouble | None:
    """Any master that it knows of will do, since the collector may be off. Unreachable is not denied."""
    try:
        pool.require_own_hosts()
    except Trouble as stranger:
        return stranger
    machines = pool.ledger.machines()
    if machines and not (trouble := ask_masters(pool, machines)):
        return None
    if machines and not isinstance(trouble, Denied) and is_off_for_an_outage(pool):
        return None  # Only a worker can switch the pool on again.
    try:
        fresh = pool.inventory().machines
    except Refused as refusal:
        return Unreachable(str(refusal))
    return trouble if machines and fresh == machines else ask_masters(pool, fresh)


def is_off_for_an_outage(pool: Pool) -> bool:
    runs = (run for run in pool.ledger.unfinished_runs() if run.scope == "outage" and run.started)
    return any((times := pool.ledger.plan(run.id).outage) and times.may_be_off(time.time()) for run in runs)


def ask_masters(pool: Pool, machines: dict[str, Machine]) -> Trouble | None:
    def ask(machine: Machine) -> Trouble | None:
        try:
            pool.condor.build(machine.address)
        except Denied as denial:
            return Denied(f"{denial} on {machine.name} and the pool's other hosts.")
        except Trouble as trouble:
            return trouble
        return None

    ours = (m for m in machines.values() if m.address and not (m.glidein or m.removed))
    masters = sorted(ours, key=lambda m: not m.central)
    if masters and ask(masters[0]) is None:
        return None
    troubles = pool.each(ask, masters[:MOST_ASKED])
    if None in troubles:
        return None
    return next(
        (trouble for trouble in troubles if isinstance(trouble, Denied)),
        Unreachable(
            f"No master of pool {pool.name} takes a command from this worker. If they are up, it needs "
            "a token for an identity in their ALLOW_ADMINISTRATOR, and their domain in `domains`."
        ),
    )
