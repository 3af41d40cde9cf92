"""What is remembered of a host after the collector has forgotten it."""

import re

from msgspec import Struct

HOST_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}(\.[a-z0-9][a-z0-9_-]{0,62}){0,15}")
ADDRESS = re.compile(r"<(\[[0-9A-Fa-f:.]+\]|[\w.-]+):\d+(\?[\w%&=+\-.:#\[\]]*)?>", re.ASCII)


class Machine(Struct, omit_defaults=True):
    """`roles` are the daemons that it is set to run, on or off. `groups` are names from the config."""

    name: str
    address: str = ""
    build: str = ""
    roles: list[str] = []
    groups: list[str] = []
    glidein: bool = False
    ends: int | None = None
    removed: float | None = None

    def may_be(self, name: str) -> bool:
        """HTCondor and the resolver often disagree on a host's domain."""
        return self.name.partition(".")[0] == name.partition(".")[0]

    @property
    def shared_port(self) -> bool:
        return "sock=" in self.address

    @property
    def behind_broker(self) -> bool:
        """It is reached through CCB, which a collector provides."""
        return "CCBID=" in self.address

    @property
    def central(self) -> bool:
        return "COLLECTOR" in self.roles or "NEGOTIATOR" in self.roles

    @property
    def access_point(self) -> bool:
        return "SCHEDD" in self.roles

    @property
    def vital(self) -> bool:
        return self.central or self.access_point


class HostsByRole(Struct):
    """Hosts by their most central role, in the order in which they are turned off."""

    execute: list[Machine]
    access_points: list[Machine]
    central: list[Machine]

    @classmethod
    def of(cls, hosts: list[Machine]) -> HostsByRole:
        return cls(
            [host for host in hosts if not host.vital],
            [host for host in hosts if host.access_point and not host.central],
            [host for host in hosts if host.central],
        )


def in_domains(name: str, domains: list[str]) -> bool:
    """Anyone who can advertise can claim any name, and workers run commands as root on those that pass.

    The domain "" stands for names with no dot in them, and "*" for any.
    """
    return bool(HOST_NAME.fullmatch(name)) and any(
        domain == "*" or name == domain or (name.endswith(f".{domain}") if domain else "." not in name)
        for domain in domains
    )
