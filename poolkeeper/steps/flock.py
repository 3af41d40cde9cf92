"""Flocked pools stand in for each other, so their central managers are never down together."""

import re
from contextlib import suppress

from poolkeeper.engine.host import Host
from poolkeeper.engine.planner import Planner
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.step import Done, Step, Verdict, Waiting
from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import Fault, NotFound, Refused, suggestion
from poolkeeper.sections import listed


def flock_covered(plan: Planner) -> list[Step]:
    """The step, if some other pool in the config flocks with this one, either way."""
    pool, pools = plan.pool, plan.config.pools
    for name in {name for each in pools.values() for name in each.flocks_with} - pools.keys():
        raise Refused(f"flocks_with names {name}, which is not under [pools].{suggestion(name, pools)}")
    others = [name for name in pools if name != pool.name]
    partners = [name for name in others if flocks(pool, pool.name, name) or flocks(pool, name, pool.name)]
    return [FlockCovered(partners)] if partners else []


def flocks(pool: Pool, source: str, target: str) -> bool:
    """By the config, or by a schedd's FLOCK_TO. The last answer stands while the schedds are down."""
    pools, remembered = pool.config.pools, key(source, "flocks-to", target)
    if target in pools[source].flocks_with:
        return True
    with suppress(Fault):
        schedds = pool.condor.query("ads", listed(pools[source].collector), "SCHEDD", None)
        told = [pool.condor.settings(ad.address, ["FLOCK_TO"]).get("FLOCK_TO", "") for ad in schedds]
        if told:
            found = host_names(told) & host_names(listed(pools[target].collector) or pool.condor.collectors)
            pool.ledger.redis.set(remembered, "yes" if found else "")
    return bool(pool.ledger.redis.get(remembered))


def host_names(texts: list[str]) -> set[str]:
    return {word.partition(":")[0] for word in re.findall(r"[^,\s]+", " ".join(texts).lower())}


def is_under_way(ledger: Ledger, number: int, pool: str) -> bool:
    try:
        run = ledger.run(number)
    except NotFound:
        return False  # Trimmed from the history.
    return run.pool == pool and not run.ended


class FlockCovered(Step, frozen=True):
    """The pools that flock with this one are up, and no run will take their central managers down.

    Each pair of pools has a lock, which holds a run's number and is free once that run has ended.
    """

    partners: list[str]

    def patience(self, host: Host) -> None:
        return None

    def check(self, host: Host) -> Verdict:
        ledger, change = host.pool.ledger, host.pool.ledger.change()
        for partner in self.partners:
            lock = key("flock", *sorted([partner, host.pool.name]))
            holder = ledger.redis.get(lock)
            if holder and is_under_way(ledger, int(holder), partner):
                return Waiting(f"run {holder} to end in pool {partner}, which flocks with this one")
            if not self.answers(host, partner):
                return Waiting(f"the collector of pool {partner}, which flocks with this one")
            change.expect("GET", lock, gives=holder)
            change.write("SET", lock, str(host.run.id))
        return Done() if change.commit() else Waiting("a run in a pool that flocks with this one")

    def answers(self, host: Host, partner: str) -> bool:
        try:
            host.condor.query("ads", listed(host.config.pools[partner].collector), "MASTER", [host.name])
        except Fault:
            return False
        return True
