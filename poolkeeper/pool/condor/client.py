"""One pool's daemons, as the rest of poolkeeper sees them. `calls` says what each call does."""

import math
from functools import cached_property, partial
from itertools import batched
from typing import Any

from poolkeeper.config import ConfigFile
from poolkeeper.errors import Fault
from poolkeeper.fence import side_by_side
from poolkeeper.pool.condor.children import Children
from poolkeeper.pool.condor.dropins import Gate
from poolkeeper.pool.condor.facts import Ad, Command, Daemon, Load, Startd
from poolkeeper.pool.condor.job import Job
from poolkeeper.sections import PoolConfig, listed

ASK_ALONE_FOR = 0.3  # Enough for all the settings of a daemon that is near.
ASKERS = 4  # A daemon does nothing else for one round trip of each exchange, so more would only queue up.
LEAST_SHARE = 8  # Fewer settings are not worth another child's login.


class Condor:
    def __init__(self, config: ConfigFile, pool: str) -> None:
        self._config, self._name = config, pool
        own_config = self._settings.condor_config
        self._children = Children({"CONDOR_CONFIG": str(own_config)} if own_config else {})
        self._parsing: set[str] = set()

    def call(self, name: str, *arguments: Any, extra_time: float = 0) -> Any:
        return self._children.call(self._config.current().timeouts.call + extra_time, name, *arguments)

    def query(self, name: str, *arguments: Any) -> Any:
        """A call whose answer grows with the pool."""
        return self._children.call(self._config.current().timeouts.query, name, *arguments)

    def ask_collector(self, name: str, *arguments: Any) -> Any:
        if not self.collectors:
            raise Fault("no collector is named, in [pools] or by HTCondor's COLLECTOR_HOST")
        try:
            return self.query(name, self.collectors, *arguments)
        except Fault as fault:
            raise Fault(f"the collector at {', '.join(self.collectors)} does not answer") from fault

    @property
    def _settings(self) -> PoolConfig:
        return self._config.current().pools.get(self._name, PoolConfig())

    @property
    def collectors(self) -> list[str]:
        return listed(self._settings.collector) or self._own_collectors

    @cached_property
    def _own_collectors(self) -> list[str]:
        return list(self.call("own_collectors"))

    def ads(self, daemon: str, machines: list[str] | None = None) -> list[Ad]:
        return list(self.ask_collector("ads", daemon, machines))

    def matching(self, constraint: str) -> set[str]:
        return set(self.ask_collector("matching", constraint))

    def loads(self, site: str) -> dict[str, Load]:
        return dict(self.ask_collector("slots.loads", site))

    def advertised(self, attribute: str) -> dict[str, str]:
        return dict(self.ask_collector("slots.advertised", attribute))

    def unparsable(self, expressions: dict[str, str]) -> list[str]:
        """Most hosts share their policy, so those that parse are remembered."""
        unseen = {name: text for name, text in expressions.items() if text not in self._parsing}
        broken = list(self.call("unparsable", unseen)) if unseen else []
        self._parsing.update(text for name, text in unseen.items() if name not in broken)
        return broken

    def daemons(self, master: str) -> dict[str, Daemon]:
        return dict(self.call("master.daemons", master))

    def build(self, address: str) -> str:
        return str(self.call("build", address))

    def send(self, address: str, *commands: Command | tuple[Command, str]) -> None:
        """A command that returns proves nothing: confirm its effect."""
        self.call("send", address, [each if isinstance(each, tuple) else (each, None) for each in commands])

    def settings(self, address: str, names: list[str], pattern: str = "") -> dict[str, str]:
        """HTCondor answers each on a connection of its own, so over a slow link several children ask."""
        found, rest = self.call("knobs.loaded", address, names, pattern, ASK_ALONE_FOR)
        if rest:
            shares = batched(rest, max(LEAST_SHARE, math.ceil(len(rest) / ASKERS)), strict=False)
            for more in side_by_side(partial(self._settings_in_turn, address), map(list, shares), ASKERS):
                found |= more
        return dict(found)

    def _settings_in_turn(self, address: str, names: list[str]) -> dict[str, str]:
        found: dict[str, str] = {}
        seconds = self._config.current().timeouts.call / 2
        while names:  # One call may have no time for them all.
            more, names = self.call("knobs.loaded", address, names, "", seconds)
            found |= more
        return found

    def startd(self, address: str, site: str) -> Startd:
        report: Startd = self.call("slots.startd", address, site)
        return report

    def jobs(self, schedd: str, machines: list[str] | None = None) -> list[Job]:
        config = self._config.current()
        return list(self.query("running.jobs", schedd, machines, config.jobs, float(config.rolling.downtime)))

    def vacate_job(self, job: Job) -> bool:
        return bool(self.query("running.vacate_job", job))

    def is_superuser(self, schedd: str) -> bool:
        return bool(self.call("running.is_superuser", schedd))

    def set_gate(self, startd: str, site: str, gate: Gate | None) -> None:
        self.call("slots.set_gate", startd, site, gate)

    def cancel_drain(self, startd: str) -> None:
        self.call("slots.cancel_drain", startd)

    def vacate_slot(self, startd: str, slot: str) -> None:
        self.call("slots.vacate_slot", startd, slot)

    def checkpoint_arrived(self, job: Job) -> bool | None:
        arrived: bool | None = self.query("running.checkpoint_arrived", job)
        return arrived

    def fates(self, schedd: str, jobs: list[Job]) -> dict[str, str]:
        return dict(self.query("running.fates", schedd, jobs))

    def reschedule(self, schedd: str) -> None:
        self.call("reschedule", schedd)
