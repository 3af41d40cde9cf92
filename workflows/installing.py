"""What the two kinds of upgrade share."""

from msgspec import Struct

from poolkeeper.condor.facts import version
from poolkeeper.engine.step import Step
from poolkeeper.errors import Refused
from poolkeeper.hosts.machine import Machine
from poolkeeper.steps.commands import NewBuild, ReadyForMajor, skips_major


class Target(Struct, frozen=True):
    """The version to end on.

    to: Fail a host that ends on another version than this, such as 24, 24.0 or 24.0.3.
    skip_major: Allow a major version to be skipped.
    """

    to: str | None = None
    skip_major: bool = False

    def checks(self, hosts: list[Machine]) -> list[Step]:
        if not self.to:
            return []
        for host in hosts:
            if skips_major(host.build, self.to) and not self.skip_major:
                raise Refused(
                    f"{host.name} would skip a major version, from {version(host.build)} to {self.to}. "
                    "Upgrade one major version at a time, or add --skip-major."
                )
        return [ReadyForMajor(self.to)]

    def reached(self, hosts: list[Machine]) -> NewBuild:
        builds = [host.build for host in sorted(hosts, key=age) if host.build]
        return NewBuild(self.to, self.skip_major, ahead=sorted(set(builds) - set(builds[:1])))


def age(host: Machine) -> tuple[list[int], str]:
    """Sorts the oldest build first: by version, then by the date in its text."""
    return [int(part) for part in version(host.build).split(".") if part], host.build
