"""The version that an upgrade aims for, and how it is installed on a whole pool."""

from collections.abc import Sequence

from msgspec import Struct

from poolkeeper.engine.planner import Planner
from poolkeeper.engine.step import Step
from poolkeeper.errors import Refused
from poolkeeper.pool.condor.facts import version
from poolkeeper.pool.machine import HostsByRole, Machine
from poolkeeper.steps.builds import NewBuild, ReadyForMajor, skips_major
from poolkeeper.steps.checks import Fit
from poolkeeper.steps.commands import Ran
from poolkeeper.values import Share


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
        return NewBuild(
            self.to, self.skip_major, ahead=sorted(set(builds) - set(builds[:1])), planned=sorted(set(builds))
        )


def installers(plan: Planner) -> list[Machine]:
    shared = plan.pool.settings.install_once_on
    return plan.select([shared]) if shared else plan.all_hosts


def check(plan: Planner, target: Target, max_failed: Share) -> None:
    hosts, shared = plan.all_hosts, plan.pool.settings.install_once_on
    plan.require_command("install", installers(plan))
    plan.check(hosts, Fit(["install"], on=shared and installers(plan)[0].name), *target.checks(hosts))
    # Shared binaries change under every host, so none may be left running.
    plan.tolerate(Share("0") if shared else max_failed, among=HostsByRole.of(hosts).execute)


def install(plan: Planner, target: Target, first: Sequence[Step]) -> None:
    hosts, tiers = plan.all_hosts, HostsByRole.of(plan.all_hosts)
    if plan.pool.settings.install_once_on:
        plan.each("Hold the daemons off", hosts, *first)
        plan.each("Install on the shared file system", installers(plan), Ran("install"), vital=True)
        plan.each("Check the new build", hosts, target.reached(hosts))
    else:
        # It is tried on an execute host that has the most to gain.
        in_order = sorted(tiers.execute, key=age) + tiers.access_points + tiers.central
        plan.each("Install", in_order, *first, Ran("install"), target.reached(hosts), first_alone=True)


def age(host: Machine) -> tuple[list[int], str]:
    """Sorts the oldest build first: by version, then by the date in its text."""
    return [int(part) for part in version(host.build).split(".") if part], host.build
