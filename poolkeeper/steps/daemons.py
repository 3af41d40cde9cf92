"""Turning a host's daemons off and on, and restarting its master in between."""

from contextlib import suppress
from typing import ClassVar

from poolkeeper.engine.host import Host
from poolkeeper.engine.model.desired_state import DesiredState
from poolkeeper.engine.step import Done, Need, Needed, Step, Verdict, Waiting
from poolkeeper.errors import Fault, Trouble
from poolkeeper.pool.condor.dropins import DaemonsHeldOff
from poolkeeper.pool.condor.facts import Command, short_build
from poolkeeper.steps.collector import ADVERTISED
from poolkeeper.steps.gate import ready_to_restart
from poolkeeper.steps.intent import daemons_found, daemons_on_disk
from poolkeeper.steps.soundness import require_sound_config
from poolkeeper.values import some


class Saved(Step, frozen=True):
    """The master's address, build and daemons are noted."""

    def check(self, host: Host) -> Verdict:
        if host.notes.found is None:
            build = host.running_build()
            # What an earlier run turned off counts as on, or two shutdowns would leave nothing to start.
            found = daemons_found(host, host.daemons(), owed=host.desired.resume or ())
            found.build, found.address = build, host.machine.address
            with suppress(Fault):
                found.started = max((ad.started for ad in host.ads("MASTER")), default=0)
            host.notes.found = found
        return Done()

    def after(self, desired: DesiredState, host: Host) -> None:
        desired.kept_off = host.found.off if host.by_ssh and not desired.dormant else []


class Off(Step, frozen=True):
    """Only the master runs."""

    disrupts: ClassVar[bool] = True

    def before(self, desired: DesiredState, host: Host) -> None:
        desired.resume = host.found.on

    def check(self, host: Host) -> Verdict:
        # Sent even if nothing runs: a master that was not told would restart on finding a new binary.
        if not host.lane.applied:
            return Needed()
        running = host.running()
        return Needed(f"{some(running)} to stop") if running else Done()

    def apply(self, host: Host) -> None:
        if host.found.off:
            # Only "all on" undoes "all off", and that would start the daemons that a person turned off.
            host.send(*((Command.DAEMON_OFF, name) for name in sorted(host.daemons())))
        else:
            host.send(Command.DAEMONS_OFF)

    def was_done(self, host: Host, since: float) -> None:
        return None  # It only prepares for other steps.


class HeldOff(Step, frozen=True):
    """The daemons stay off if the master restarts."""

    def before(self, desired: DesiredState, host: Host) -> None:
        desired.swap = DaemonsHeldOff(host.run.id, host.machine.shared_port)
        host.notes.held_off = True

    def check(self, host: Host) -> Verdict:
        return Done() if host.applied == host.desired.serial else Needed()

    def apply(self, host: Host) -> None:
        host.put_dropins()


def runs_schedd(host: Host) -> bool:
    """Its jobs outlive it only for their leases, so its return must not depend on a worker, Redis or ssh."""
    return any("SCHEDD" in name for name in host.found.on)


class HeldOffUnlessSchedd(HeldOff, frozen=True):
    """The daemons will stay off when the master restarts, unless it runs a schedd."""

    disrupts: ClassVar[bool] = True  # No pause may come between this and `OffUnlessSchedd`.

    def needs(self) -> Need:
        return "nothing"

    def before(self, desired: DesiredState, host: Host) -> None:
        if not runs_schedd(host):
            super().before(desired, host)


class OffUnlessSchedd(Off, frozen=True):
    """Only the master runs, unless it runs a schedd."""

    def before(self, desired: DesiredState, host: Host) -> None:
        if not runs_schedd(host):
            super().before(desired, host)

    def check(self, host: Host) -> Verdict:
        return Done() if runs_schedd(host) else super().check(host)


class Restarted(Step, frozen=True):
    """The master has restarted, on the build that is installed."""

    disrupts: ClassVar[bool] = True
    settles_in: ClassVar[float] = 15

    def fault_patience(self, host: Host) -> float:
        # One that was not told "all off" may have found its new binary, and then rests for two minutes.
        was_told_all_off = host.desired.resume is not None and not host.found.off
        return host.longest_silence if was_told_all_off else host.config.timeouts.start

    def check(self, host: Host) -> Verdict:
        running, installed = host.running_build(), host.notes.installed or host.survey().build
        # A package may have restarted the service itself, which gives the master a new address.
        host.notes.restarted = host.notes.restarted or host.machine.address != host.found.address
        if host.notes.restarted and running == installed and not self.is_still_the_old(host, running):
            return Done()
        return Needed(f"its master to come back on {short_build(installed)}")

    def is_still_the_old(self, host: Host, running: str) -> bool:
        """Where neither build nor address changes, the new master has new daemons, or lists none."""
        if (running, host.machine.address) != (host.found.build, host.found.address):
            return False
        if old := host.notes.old_pids:
            present = pids(host)
            return not (present and present.isdisjoint(old))
        return host.machine.shared_port and bool(host.desired.swap and host.daemons())

    def prepare(self, host: Host) -> None:
        ready_to_restart(host)

    def apply(self, host: Host) -> None:
        if not host.desired.swap and (old := pids(host)):
            host.notes.old_pids = sorted(old)
        host.send(Command.RESTART)
        host.notes.restarted = True

    def was_done(self, host: Host, since: float) -> bool:
        """A new master does not say who restarted it, so it does not show that a run has started."""
        return bool(host.run.started) and (host.notes.restarted or has_restarted(host, since))


class Refreshed(Step, frozen=True):
    """The master has no new binary left to find, which would make it evict jobs later."""

    def needs(self) -> Need:
        return "empty"

    def check(self, host: Host) -> Verdict:
        return Needed("its master to restart") if not host.lane.applied or has_new_binary(host) else Done()

    def prepare(self, host: Host) -> None:
        ready_to_restart(host)

    def apply(self, host: Host) -> None:
        if has_new_binary(host):
            host.notes.restarted = True
            host.send(Command.RESTART)
        else:
            host.send(Command.RECONFIG)  # It then looks at once, and finds even a binary of the same build.

    def was_done(self, host: Host, since: float) -> None:
        return None  # It only tidies up after other steps.


class On(Step, frozen=True):
    """The daemons that were on before are on, and no others.

    `only` leaves the rest for a later `start`. `listed` gives daemons by host, where the ledger has none.
    With `owed_only`, a daemon that poolkeeper did not turn off is not turned on.
    With `brief` it leaves the wait for a startd and a schedd to `Advertised`, which asks once for all hosts.
    """

    only: list[str] | None = None
    listed: dict[str, list[str]] = {}
    brief: bool = False
    owed_only: bool = False

    def before(self, desired: DesiredState, host: Host) -> None:
        desired.release_swap(host.run.id)

    def after(self, desired: DesiredState, host: Host) -> None:
        desired.kept_off = []
        if self.only is None and not desired.dormant:
            desired.resume = None

    def fault_patience(self, host: Host) -> float:
        has_booted = host.notes.boot_ids or host.notes.is_booting
        return host.config.timeouts.start if has_booted else host.longest_silence

    def wanted(self, host: Host) -> set[str]:
        if host.notes.found is None:
            daemons, owed = host.daemons(), self.listed.get(host.name, host.desired.resume)
            if owed is None:
                # A master that lists no daemon has them held off by a file, and not by a person's command.
                known = daemons or host.machine.roles or daemons_on_disk(host)
                owed = [] if self.owed_only and daemons else list(known)
            host.notes.found = daemons_found(host, daemons, owed)
        return {name for name in host.due_on if self.only is None or name in self.only}

    def check(self, host: Host) -> Verdict:
        wanted, running = self.wanted(host), host.running()
        standby = wanted - host.awaited - running.keys()
        wrong = (wanted - standby) ^ running.keys()
        if host.notes.held_off or wrong or (standby and not host.lane.applied):
            return Needed(f"{some(sorted(wrong)) or 'its daemons'} to be as before")
        awaited = running.keys() - ADVERTISED if self.brief else running.keys()
        starting = [name for name in sorted(awaited) if not running[name].alive]
        return Waiting(f"{some(starting)} to start") if starting else Done()

    def apply(self, host: Host) -> None:
        if host.by_ssh and host.applied != host.desired.serial:
            host.put_dropins()
        wanted, daemons = self.wanted(host), host.daemons()
        running = {name: daemon for name, daemon in daemons.items() if daemon.pid}
        if wanted and not running and has_new_binary(host):
            # Told "on", it would restart by itself, and be unreachable for two minutes first.
            require_sound_config(host)
            host.send(Command.RESTART)
            host.notes.held_off = False
            return
        for name in running.keys() - wanted:
            if any(startd.claimed for startd in host.startds({name: running[name]}).values()):
                host.remark(f"{name} was off before, but has jobs now, so it stays on.")
                host.found.on.append(name)
                wanted.add(name)
        reconfig = []
        if host.notes.held_off or (not running and wanted - daemons.keys()):
            require_sound_config(host)
            reconfig = [Command.RECONFIG]
        unwanted = sorted({*daemons, *host.found.on, *host.found.off} - wanted)
        keep_off = [
            (Command.DAEMON_OFF if name in host.found.on else Command.CHILD_OFF, name) for name in unwanted
        ]
        # A master that was told "all off" turns them all off again at its next reconfig, until told "all on".
        needs_all_on = any(daemons[name].ended for name in wanted & daemons.keys())
        if host.found.off and not needs_all_on and not host.desired.dormant:
            host.send(*reconfig, *((Command.DAEMON_ON, name) for name in sorted(wanted)), *keep_off)
        elif wanted or (self.only is None and not host.desired.dormant):
            host.send(*reconfig, Command.DAEMONS_ON, *keep_off)
        else:
            host.send(Command.DAEMONS_OFF, *reconfig)
        host.notes.held_off = False


def pids(host: Host) -> set[int]:
    return {daemon.pid for daemon in host.running().values()}


def has_restarted(host: Host, since: float) -> bool:
    """As far as the collector can tell."""
    with suppress(Fault):
        return any(ad.started >= int(since) for ad in host.ads("MASTER"))
    return False


def has_new_binary(host: Host) -> bool:
    """As far as ssh can tell: turning a pool on must not depend on it."""
    try:
        installed = host.survey().build if host.by_ssh else ""
    except Trouble:
        return False
    return installed.startswith("$CondorVersion") and installed != host.running_build()
