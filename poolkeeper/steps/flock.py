"""Flocked pools stand in for each other, so their central managers are never down together."""

from poolkeeper.config import Config, listed
from poolkeeper.engine.host import Host
from poolkeeper.engine.ledger import key
from poolkeeper.engine.step import Done, Step, Verdict, Waiting
from poolkeeper.errors import Fault, Refused, suggestion


def partners(config: Config, pool: str) -> list[str]:
    """It is enough that one of two pools names the other."""
    named = config.pools[pool].flocks_with if pool in config.pools else []
    for name in set(named) - config.pools.keys():
        raise Refused(
            f"flocks_with names {name}, which is not under [pools].{suggestion(name, config.pools)}"
        )
    return [
        name
        for name, other in config.pools.items()
        if name != pool and (name in named or pool in other.flocks_with)
    ]


class FlockCovered(Step, frozen=True):
    """The pools that flock with this one are up, and no run will take their central managers down.

    Each pair of pools has a lock, which holds a run's number and is free once that run has ended.
    """

    def patience(self, host: Host) -> None:
        return None

    def check(self, host: Host) -> Verdict:
        ledger, change = host.pool.ledger, host.pool.ledger.change()
        for partner in partners(host.config, host.pool.name):
            lock = key("flock", *sorted([partner, host.pool.name]))
            holder = ledger.redis.get(lock)
            if holder and (run := ledger.run(int(holder))).pool == partner and not run.ended:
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
