"""Hosts that join the pool, and hosts that leave it."""

import time

from poolkeeper.engine.host import Host
from poolkeeper.engine.model.desired_state import DesiredState
from poolkeeper.engine.step import Done, Step, Verdict, Waiting
from poolkeeper.errors import Failure, Fault
from poolkeeper.pool.condor.dropins import StandingTerm
from poolkeeper.steps.commands import Ran
from poolkeeper.steps.rehearsal import Rehearsed

SERVICE_STARTED = Ran("start", when_empty=False, otherwise="systemctl enable --now condor")
SERVICE_STOPPED = Ran("stop", when_empty=False, otherwise="systemctl disable --now condor")


class Unused(Rehearsed, frozen=True):
    """HTCondor is not at work on the host, whatever the collector lists."""

    def fault_patience(self, host: Host) -> float:
        return host.config.timeouts.reboot  # It may still be booting.

    def check(self, host: Host) -> Verdict:
        # By its process table, since a master that is silent may well have jobs.
        if not host.is_held and host.shell.runs_daemons(host.machine):
            raise Failure("HTCondor is running there already")
        return Done()


class ClosedInAdvance(Step, frozen=True):
    """The new host is known, and closed before HTCondor first starts on it."""

    groups: dict[str, list[str]]
    execute_only: bool = False

    def before(self, desired: DesiredState, host: Host) -> None:
        desired.hold(host.run_hold())
        desired.execute_only = self.execute_only

    def fault_patience(self, host: Host) -> float:
        return host.config.timeouts.reboot  # Provisioning may reboot it.

    def apply(self, host: Host) -> None:
        host.machine.groups, host.machine.removed = self.groups[host.name], None
        host.moved = host.notes.is_new = True
        host.note_health_command()
        host.put_dropins(StandingTerm())


class MasterUp(Step, frozen=True):
    """The master answers, and has started all its daemons."""

    def patience(self, host: Host) -> float:
        return 2 * host.config.timeouts.reboot

    def check(self, host: Host) -> Verdict:
        try:
            daemons = host.daemons()
        except Fault as fault:
            return Waiting(f"its master to answer ({fault})")
        if starting := [name for name, daemon in daemons.items() if not daemon.alive]:
            return Waiting(f"{', '.join(starting)} to start")
        if host.desired.execute_only and "SCHEDD" in daemons:
            raise Failure("it runs a schedd: a later config file overrides poolkeeper's DAEMON_LIST")
        host.machine.roles, host.moved = sorted(daemons), True
        return Done()


class Cleared(Step, frozen=True):
    """None of poolkeeper's files are left on the host."""

    def before(self, desired: DesiredState, host: Host) -> None:
        desired.holds, desired.swap, desired.quiet, desired.resume, desired.execute_only = (
            [],
            None,
            None,
            None,
            False,
        )
        desired.kept_off = []

    def apply(self, host: Host) -> None:
        host.put_dropins(term="gone")


class Forgotten(Cleared, frozen=True):
    """The host is no longer one of the pool's. Its history stays."""

    def apply(self, host: Host) -> None:
        host.machine.removed, host.moved = time.time(), True
        host.applied = host.desired.serial
