"""Puts a backup in place of the ledger. Whatever can refuse it comes before the first write."""

import time
from contextlib import suppress
from itertools import batched

from msgspec.json import decode

from poolkeeper.config import ConfigFile
from poolkeeper.engine.model.plan import Plan
from poolkeeper.engine.model.run import Run
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.store import binding, dump, migration
from poolkeeper.engine.store.backup import Backup
from poolkeeper.engine.store.keys import FORMAT, key
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import Denied, Fault, Refused, Trouble
from poolkeeper.pool.machine import Machine
from poolkeeper.requests.catalogue import load_workflows
from poolkeeper.requests.restore_catch_up import CatchUp, freeze_unattended_work, pause_runs
from poolkeeper.requests.tokens import TOKENS
from poolkeeper.service import redis_url
from poolkeeper.values import clock, counted, some

MOST_ASKED = 32


class Restore:
    def __init__(self, config: ConfigFile, backup: Backup, replace: bool) -> None:
        """With `replace`, the present ledger may have finished runs and tokens, which are lost."""
        self.config, self.backup, self.replace = config, backup, replace
        self.url = redis_url(config.current())
        self.pools = [Pool.real(config, Ledger(self.url, name)) for name in config.current().pool_names]
        self.redis = self.pools[0].ledger.redis

    def check(self) -> None:
        theirs = pools_among({command[1] for command in self.backup.commands})
        if lacking := theirs.difference(pool.name for pool in self.pools):
            raise Refused(
                f"The backup has pool {some(sorted(lacking))}, which this config lacks. "
                "Restore it with the config that it was made with."
            )
        self.require_unused()
        for pool in self.pools:
            machines = self.backup.records(Machine, key(pool.name, "machines"))
            if known := {name: machine for name, machine in machines.items() if not machine.removed}:
                self.require_same_pool(pool, known)
                self.require_answer(pool, known)

    def carry_out(self, by: str) -> list[str]:
        """Returns what a person should know. Until it ends, no worker or command opens the ledger."""
        self.require_unused()
        if workers := [each.machine for ledger in self.present_ledgers() for each in ledger.workers()]:
            raise Refused(
                f"The ledger is in use by a worker on {some(sorted(set(workers)))}. "
                "Stop every worker, restore, and start them again."
            )
        left_out = load_workflows(self.config.current())  # Their steps are asked what was done.
        self.redis.set(key("restoring"), "1")
        for page in batched(set(dump.names(self.redis)) - {key("restoring")}, dump.PAGE, strict=False):
            self.redis.delete(*page)
        dump.load(self.redis, self.backup.commands)
        if int(self.backup.value(key("format"))) < FORMAT:
            migration.migrate(self.redis)
        lines = [f"Restored the ledger of {clock(self.backup.made)}.", *left_out]
        for pool in self.pools:
            pool.ledger.site = self.backup.value(key("site"))
            pool.ledger.record("ledger-restored", lines[0], by=by)
            news = CatchUp(pool, self.backup.made).carry_out() if pool.ledger.knows_hosts() else []
            news += [*pause_runs(pool.ledger), *freeze_unattended_work(pool, by)]
            if news and len(self.pools) > 1:
                lines.append(f"In pool {pool.name}, where commands begin `poolkeeper --pool {pool.name}`:")
                news = [f"  {line}" for line in news]
            lines += news
        if tokens := self.redis.hlen(TOKENS):
            lines.append(f"It has {counted(tokens, 'API token')}. Revoke again any that you revoked since.")
        self.redis.delete(key("restoring"))
        return lines

    def present_ledgers(self) -> list[Ledger]:
        """Other configs may keep their pools in the same Redis."""
        return [Ledger(self.url, name) for name in sorted(pools_among(set(dump.names(self.redis))))]

    def require_unused(self) -> None:
        if self.redis.exists(key("restoring")):
            return  # A restore that was cut short.
        for ledger in self.present_ledgers():
            uses = [f"run {run.id} is unfinished" for run in ledger.unfinished_runs()]
            uses += [f"{host} is held" for host, desired in ledger.desired().items() if desired.holds]
            if uses:
                raise Refused(
                    f"The ledger is in use: in pool {ledger.pool}, {some(uses)}. "
                    "Cancel its runs and release its holds first, or restore into an empty Redis."
                )
        runs, tokens = self.redis.hlen(key("runs")), self.redis.hlen(TOKENS)
        if (runs or tokens) and not self.replace:
            raise Refused(
                f"The ledger has {counted(runs, 'finished run')} and {counted(tokens, 'API token')}, "
                "which would be lost. To go ahead, add --replace."
            )

    def require_same_pool(self, pool: Pool, known: dict[str, Machine]) -> None:
        named = binding.Binding.of(pool.condor.collectors, pool.settings).collectors
        bound = self.backup.value(key(pool.name, "collectors"))
        central = [name for name, machine in known.items() if machine.central]
        theirs = decode(bound, type=binding.Binding).collectors if bound else central
        with suppress(Fault):
            if set(named).intersection(theirs) or binding.lists_these_hosts(pool.condor, known):
                return
        raise Refused(
            f"The backup is another pool's: its collector is {', '.join(theirs)}, and this config names "
            f"{', '.join(named) or 'none'}. If the collector has moved, name both under `collector`."
        )

    def require_answer(self, pool: Pool, known: dict[str, Machine]) -> None:
        """From where no host can be asked, all would be held as silent. In an outage, none may be on."""

        def trouble_with(address: str) -> Trouble | None:
            try:
                pool.condor.build(address)
            except Trouble as trouble:
                return trouble
            return None

        addresses = {
            name: each.address for name, each in sorted(known.items(), key=lambda x: not x[1].central)
        }
        with suppress(Fault):
            addresses |= {ad.machine: ad.address for ad in pool.condor.ads("MASTER") if ad.machine in known}
        troubles = pool.each(trouble_with, list(filter(None, addresses.values()))[:MOST_ASKED])
        if None in troubles:
            return
        advice = "Restore where a worker runs, as its user, so that the hosts can be asked how they stand."
        if denial := next((each for each in troubles if isinstance(each, Denied)), None):
            raise Refused(f"{denial}. {advice}")
        if not self.is_off_for_an_outage(pool):
            raise Refused(f"No master of pool {pool.name} answers. {advice}")

    def is_off_for_an_outage(self, pool: Pool) -> bool:
        runs = self.backup.records(Run, key("runs")).values()
        outages = (run for run in runs if run.pool == pool.name and run.scope == "outage" and not run.ended)
        plans = (decode(self.backup.value(key("run", run.id, "plan")), type=Plan) for run in outages)
        return any(plan.outage and plan.outage.may_be_off(time.time()) for plan in plans)


def pools_among(keys: set[str]) -> set[str]:
    return {name.split(":")[1] for name in keys if name.endswith((":machines", ":workers"))}
