"""How a call finds its way to a simulated daemon or shell."""

import time
from typing import Any

from poolkeeper.errors import Refused, Unreachable
from sandbox.simulated.host import SimulatedHost
from sandbox.simulated.pool import SimulatedPool


class Silence(Unreachable):
    """The caller learns this only at its deadline."""


class Call:
    def __init__(self, pool: SimulatedPool, identity: str, process: int) -> None:
        self.pool, self.identity, self.process = pool, identity, process

    def __call__(self, name: str, *arguments: Any) -> Any:
        with self.pool.lock:
            self.pool.catch_up()
            name = name.rpartition(".")[2]
            self.pool.calls[name] = self.pool.calls.get(name, 0) + 1
            if not hasattr(self, name):
                raise Refused(f"the simulated pool does not model {name}")
            try:
                return getattr(self, name)(*arguments)
            finally:
                if self.pool.on_call:
                    self.pool.on_call(self.process, arguments)

    def youngest_collector(self, collectors: list[str]) -> tuple[str, int, int]:
        host = max(
            (each for each in self._listed() if "COLLECTOR" in each.running), key=lambda each: each.started
        )
        return host.address_of("COLLECTOR"), host.started, int(time.time())

    def _daemon_at(self, address: str) -> tuple[SimulatedHost, str]:
        host = self.pool.hosts.get(address[1:].partition(":")[0])
        if host and host.frozen:
            raise Silence("no answer")
        if host and host.master_up and not host.cut:
            if address == host.address:
                return host, "MASTER"
            for daemon in host.running:
                if address == host.address_of(daemon):
                    return host, daemon
        raise Unreachable(f"Failed to connect to {address}")

    def _is_denied_by(self, host: SimulatedHost) -> bool:
        return host.denies or self.identity in self.pool.denied

    def _listed(self, machines: list[str] | None = None) -> list[SimulatedHost]:
        if not (self.pool.collector_is_on and self.pool.collector_answers):
            raise Unreachable("Failed to connect to the collector")
        hosts = self.pool.hosts
        return list(hosts.values()) if machines is None else [hosts[m] for m in machines if m in hosts]

    def _login(self, name: str) -> SimulatedHost:
        host = self.pool.hosts.get(name)
        if host and host.frozen:
            raise Silence("ssh: no answer")
        if not host or not host.up or host.cut or not host.ssh_works:
            raise Unreachable(f"ssh: connect to host {name} port 22: No route to host")
        return host
