"""One pool: its config, its ledger, the ways to reach it, and the inventory that outlives its collector."""

import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from poolkeeper.config import ConfigFile
from poolkeeper.engine.store import binding
from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import Fault, Refused, Trouble
from poolkeeper.fence import side_by_side
from poolkeeper.pool import addresses, census, selection
from poolkeeper.pool.condor.facts import Ad
from poolkeeper.pool.condor.job import Job
from poolkeeper.pool.machine import ADDRESS, Machine, in_domains
from poolkeeper.sections import Config, PoolConfig, listed
from poolkeeper.sharing import SharedRead
from poolkeeper.values import printable, read_text, some
lazy from poolkeeper.pool.condor.client import Condor
lazy from poolkeeper.pool.ssh.shell import Shell

MOST_MISSPELT = 3
HOSTS_READ_A_SECOND = 500
GLIDEINS_KEPT = 7 * 86400
GLIDEINS = "glideins"
"""The group for glideins that do not advertise IS_GLIDEIN."""


class Named(NamedTuple):
    """The names in a group's `hosts`."""

    taken: set[str]
    left_out: set[str]


class Inventory:
    """Every host known, and what could not be learned just now."""

    def __init__(self, machines: dict[str, Machine]) -> None:
        self.machines = machines
        self.missing = set(machines)
        self.warnings: list[str] = []
        self.doubt = ""  # Why these may not be all the hosts. It is among the warnings too.
        self.glideins: set[str] | None = None  # Their masters' names, if the collector answers.

    @property
    def collector_answered(self) -> bool:
        return self.glideins is not None


class Pool:
    def __init__(self, config: ConfigFile, ledger: Ledger, condor: Condor, shell: Shell) -> None:
        self.name = ledger.pool
        self.config_file = config
        self.ledger = ledger
        self.condor = condor
        self.shell = shell
        self._vital_hosts = SharedRead[list[Machine]]()

    @classmethod
    def real(cls, config: ConfigFile, ledger: Ledger) -> Pool:
        return cls(config, ledger, Condor(config, ledger.pool), Shell(config))

    @property
    def config(self) -> Config:
        return self.config_file.current()

    @property
    def settings(self) -> PoolConfig:
        return self.config.pools.get(self.name, PoolConfig())

    @property
    def addresses_file(self) -> Path:
        return self.config.state_dir / f"{self.name}.addresses"

    @property
    def domains(self) -> list[str]:
        """By default, the central manager's."""
        if self.settings.domains:
            return [domain.lower().strip(".") for domain in self.settings.domains]
        names = [re.split(r"[:?]", collector)[0].lower().rstrip(".") for collector in self.condor.collectors]
        if not all(re.search(r"\..*[a-z]", name) for name in names):
            # An address or a short name tells no domain, but the central manager's own name does.
            names = [name for name, machine in self.ledger.machines().items() if machine.central]
            names = names or [ad.machine for ad in self.condor.ads("COLLECTOR")]
        if not names:
            raise Fault("its collector has yet to list itself")
        return [name.partition(".")[2] for name in names]

    def each[T, U](self, work: Callable[[T], U], items: Iterable[T]) -> list[U]:
        return side_by_side(work, items, self.config.parallel)

    def vital_hosts(self) -> list[Machine]:
        """The access points and central managers. Finding them reads every host, so it is done seldom."""

        def read() -> list[Machine]:
            return [each for each in self.ledger.machines().values() if each.vital and not each.removed]

        return self._vital_hosts.get(read, max_age=self.ledger.count_hosts() / HOSTS_READ_A_SECOND)

    def require_own_hosts(self) -> None:
        """Refuse a config that names another pool's collectors."""
        binding.require_own_pool(self.ledger, self.condor, self.settings)

    def inventory(self) -> Inventory:
        """What the ledger remembers, brought up to date from the collector if that answers."""
        stored = self.ledger.machines()
        if not stored and self.addresses_file.exists():
            change = self.ledger.change()
            change.put_machines(self.identify(addresses.parse(read_text(self.addresses_file))))
            change.commit()
            stored = self.ledger.machines()
        inventory = Inventory(
            {name: replace(machine) for name, machine in stored.items() if not machine.removed}
        )
        matches: dict[str, set[str]] = {}
        change = self.ledger.change()
        inventory.doubt = census.UNCONFIRMED if self.ledger.is_partial() else ""
        try:
            bound = binding.stored(self.ledger)
            self.require_own_hosts()
            masters = self.condor.ads("MASTER")
            self._take_masters(masters, inventory, stored)
            if inventory.doubt or not stored:
                inventory.doubt = census.doubt(self.condor.query, self.condor.collectors, masters)
                change.put_partial(bool(inventory.doubt))
            if not stored:
                named = binding.Binding.of(self.condor.collectors, self.settings)
                binding.bind(change, self.name, named, was=bound)
            groups = self.config.groups.items()
            matches = {
                name: self.condor.matching(group.constraint) for name, group in groups if group.constraint
            }
        except Fault as fault:
            if not stored:
                raise Refused(f"No host of pool {self.name} is known yet, and {fault}.") from None
            inventory.warnings.append(f"The hosts are those remembered, since {fault}.")
        inventory.warnings += [inventory.doubt] if inventory.doubt else []
        self.assign_groups(inventory, matches)
        # A glidein comes and goes, so only its name is remembered.
        change.put_machines(
            m for m in inventory.machines.values() if m != stored.get(m.name) and not m.glidein
        )
        if inventory.glideins is not None:
            inventory.glideins |= {name for name, each in inventory.machines.items() if each.glidein}
            now, seen = time.time(), key(self.name, "glideins")
            for name in inventory.glideins:
                change.write("ZADD", seen, str(now), name)
            if inventory.glideins:
                change.write("ZREMRANGEBYSCORE", seen, "0", str(now - GLIDEINS_KEPT))
        # It fails if another took the first inventory meanwhile, perhaps of another pool.
        return inventory if change.commit() else self.inventory()

    def ended_glideins(self, inventory: Inventory) -> set[str]:
        if inventory.glideins is None:
            raise Refused("With the collector down, there is no telling which glideins have ended.")
        seen = set(self.ledger.redis.zrange(key(self.name, "glideins"), 0, -1))
        return seen - inventory.glideins - inventory.machines.keys()

    def _take_masters(self, ads: list[Ad], inventory: Inventory, stored: dict[str, Machine]) -> None:
        strangers, domains = [], self.domains
        inventory.glideins = {ad.name for ad in ads if ad.glidein}
        for ad in sorted(ads, key=lambda ad: (not ad.glidein, ad.started)):
            known = inventory.machines.get(ad.machine)
            if ad.glidein and known and not known.glidein:
                continue
            # The collector lists a dead host for a while after its removal.
            if ad.machine in stored and ad.started < (stored[ad.machine].removed or 0):
                continue
            if not in_domains(ad.machine, ["*"] if ad.glidein else domains):
                strangers.append(printable(ad.machine)[:80])
                continue
            machine = inventory.machines.setdefault(ad.machine, Machine(ad.machine))
            machine.address = ad.address if ADDRESS.fullmatch(ad.address) else machine.address
            # A master that holds its daemons off lists none.
            machine.roles = ad.daemons or machine.roles
            machine.build, machine.glidein, machine.ends = printable(ad.build), ad.glidein, ad.ends
            inventory.missing.discard(ad.machine)
        if strangers:
            inventory.warnings.append(
                f"Left out, as outside the pool's domains: {some(strangers)}. "
                f"If they are yours, set `domains` under [pools.{self.name}]."
            )

    def assign_groups(self, inventory: Inventory, matches: dict[str, set[str]]) -> None:
        groups = self.config.groups
        named = {name: self._named_in(name) for name in groups}
        # A host with no slots in the collector cannot be judged by a constraint, so it stays where it was.
        judged = set(self.condor.loads(self.ledger.site)) if matches else set()
        for host, machine in inventory.machines.items():
            remembered = machine.groups if host not in judged else []
            spellings = {host, host.partition(".")[0], "all"}
            machine.groups = [
                name
                for name, group in groups.items()
                if not named[name].left_out & spellings
                and (
                    named[name].taken & spellings
                    or host in matches.get(name, ())
                    or (group.constraint and name in remembered)
                )
            ]
            machine.glidein |= GLIDEINS in machine.groups

    def _named_in(self, group: str) -> Named:
        try:
            wanted, unwanted = selection.wanted_and_not(listed(self.config.groups[group].hosts))
            return Named(set(selection.names(wanted)), set(selection.names(unwanted)))
        except Refused as refusal:
            raise Refused(f"In the config's group {group}: {refusal}") from None

    def misspelt(self, inventory: Inventory, typed: list[str]) -> list[str]:
        """A sentence for each host that a group in `typed` names, and that the pool does not have.

        It is no refusal, since a group may name hosts that are yet to come, or that have gone.
        """
        directory, sentences = selection.Directory(inventory.machines), []
        for group in sorted(selection.groups_in(typed) & self.config.groups.keys() - {GLIDEINS}):
            taken, left_out = self._named_in(group)
            unknown = [name for name in sorted((taken | left_out) - {"all"}) if not directory.has(name)]
            for other in set(self.config.pools) - {self.name} if unknown else ():
                theirs = selection.Directory(self.ledger.machines_of(other))
                unknown = [name for name in unknown if not theirs.has(name)]
            start = f"The config's group {group} names"
            sentences += [
                f"{start} {name}, which the pool does not have.{directory.nearest(name)}"
                for name in unknown[:MOST_MISSPELT]
            ]
            if rest := unknown[MOST_MISSPELT:]:
                sentences.append(f"{start} {len(rest)} more such: {some(rest)}.")
        return sentences

    def _require_unambiguous(self, group: str, inventory: Inventory) -> None:
        directory, named = selection.Directory(inventory.machines), self._named_in(group)
        try:
            for name in named.taken | named.left_out:
                directory.find(name)
        except Refused as refusal:
            raise Refused(f"In the config's group {group}, {refusal}") from None

    def identify(self, entries: list[addresses.AddressLine]) -> list[Machine]:
        """The hosts in an addresses file. Each master is asked for what the file leaves out."""
        known, domains = self.ledger.machines(), self.domains

        def host_of(entry: addresses.AddressLine) -> Machine:
            name, roles = entry.host, entry.daemons or []
            with suppress(Trouble):
                name = name or self.condor.settings(entry.address, ["FULL_HOSTNAME"])["FULL_HOSTNAME"].lower()
                roles = sorted(self.condor.daemons(entry.address)) or roles
            name = name or next((m.name for m in known.values() if m.address == entry.address), "")
            if not name:
                raise Refused(
                    f"No master answers at {entry.address}. Put its host's name after it, or remove it."
                )
            if not in_domains(name, domains):
                raise Refused(f"{printable(name)} is not a full name in the domains of pool {self.name}.")
            machine = known.get(name, Machine(name))
            return replace(machine, address=entry.address, roles=roles or machine.roles, removed=None)

        return self.each(host_of, entries)

    def select(self, inventory: Inventory, typed: list[str], constraint: str | None = None) -> list[Machine]:
        """With both names and a constraint, the named hosts that meet it."""
        if not typed and not constraint:
            raise Refused("No hosts are given. Name some, or a range, @group, all, or --constraint.")
        try:
            chosen = selection.select(typed or ["all"], inventory.machines, self.config.groups)
        except Refused as refusal:
            raise Refused(
                " ".join([str(refusal), *self.misspelt(inventory, typed), *inventory.warnings])
            ) from None
        for group in selection.groups_in(typed):
            self._require_unambiguous(group, inventory)
        if constraint:
            matches = self.condor.matching(constraint)
            chosen = [machine for machine in chosen if machine.name in matches]
        if not chosen:
            raise Refused(f"No host matches {constraint or ' '.join(typed)!r}. {inventory.doubt}".strip())
        return chosen

    def jobs(self, machines: list[str] | None = None) -> list[Job]:
        """The running jobs that access points tell of. Silent ones are left out, so it proves nothing."""

        def ask(schedd: str) -> list[Job]:
            try:
                return self.condor.jobs(schedd, machines)
            except Fault:
                return []

        try:
            schedds = {ad.address for ad in self.condor.ads("SCHEDD")}
        except Fault:
            return []
        return [job for jobs in self.each(ask, schedds) for job in jobs]
