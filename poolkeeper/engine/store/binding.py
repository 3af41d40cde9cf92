"""Ties a pool in the ledger to its collectors, so that another pool's config cannot act on its hosts."""

import re
from typing import Self

from msgspec import Struct
from msgspec.json import decode

from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.ledger import Change, Ledger
from poolkeeper.engine.store.transaction import encode
from poolkeeper.errors import Fault, Refused
from poolkeeper.pool.machine import Machine
from poolkeeper.sections import PoolConfig, listed
lazy from poolkeeper.pool.condor.client import Condor


class Binding(Struct, frozen=True):
    """`condor_config` is the file that names the collectors, if the pool's settings give one."""

    collectors: list[str]
    condor_config: str = ""

    @classmethod
    def of(cls, collectors: list[str], settings: PoolConfig) -> Self:
        spelled_alike = {re.sub(r"\.?(:9618)?$", "", collector.lower()) for collector in collectors}
        return cls(sorted(spelled_alike), str(settings.condor_config or ""))


def stored(ledger: Ledger) -> Binding | None:
    text = ledger.redis.get(key(ledger.pool, "collectors"))
    return decode(text, type=Binding) if text else None


def bind(change: Change, pool: str, new: Binding, was: Binding | None) -> None:
    name = key(pool, "collectors")
    change.expect("GET", name, gives=encode(was) if was else None)
    change.write("SET", name, encode(new))


def looks_unchanged(ledger: Ledger, settings: PoolConfig) -> bool:
    """As far as the settings tell. Only the bindings can read COLLECTOR_HOST, and they are slow to load."""
    if (bound := stored(ledger)) is None:
        return not settings.collector
    return Binding.of(listed(settings.collector) or bound.collectors, settings) == bound


def require_own_pool(ledger: Ledger, condor: Condor, settings: PoolConfig) -> None:
    """Refuse a config that names another pool's collectors. Follow one whose collector has moved."""
    named, bound = Binding.of(condor.collectors, settings), stored(ledger)
    if named == bound or not named.collectors:
        return
    known = {name: machine for name, machine in ledger.machines().items() if not machine.removed}
    if not known:
        return  # The first inventory binds it, so a misspelt collector never does.
    ours = bound.collectors if bound else [name for name, machine in known.items() if machine.central]
    if set(named.collectors).isdisjoint(ours):
        try:
            if not lists_these_hosts(condor, known):
                raise refusal(ledger.pool, named.collectors, ours, "lists other hosts")
        except Fault:
            if bound is None:
                return  # A ledger of an older release, whose pool may be off and must be able to start.
            raise refusal(ledger.pool, named.collectors, ours, "does not answer") from None
    change = ledger.change()
    bind(change, ledger.pool, named, was=bound)
    change.commit()


def lists_these_hosts(condor: Condor, known: dict[str, Machine]) -> bool:
    """A few hosts in common prove nothing: test pools are made of hosts that production has given up."""
    ads = [ad for ad in condor.ads("MASTER") if ad.machine in known]
    same_master = any(known[ad.machine].central and known[ad.machine].address == ad.address for ad in ads)
    return same_master or 2 * len({ad.machine for ad in ads}) > len(known)


def refusal(pool: str, named: list[str], ours: list[str], why: str) -> Refused:
    return Refused(
        f"In this ledger, pool {pool} has the collector {', '.join(ours)}. This config names "
        f"{', '.join(named)}, which {why}. If that is another pool, give its config a state_dir of its own, "
        "or another name under [pools] if it has a redis_url. If the collector has moved, name both the old "
        "and the new one under `collector` until the hosts have followed."
    )
