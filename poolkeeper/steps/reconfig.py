"""Changing a host's config, having its daemons read it, and putting the old file back if that fails."""

import re
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import ClassVar, NamedTuple

from poolkeeper.condor.edits import HEADER_LINES, Edit
from poolkeeper.condor.facts import Command, Daemon
from poolkeeper.engine.host import Host
from poolkeeper.engine.step import Done, Leave, Needed, Step, Verdict
from poolkeeper.errors import Failure, Fault, Trouble
from poolkeeper.hosts.settings import ConfigFiles, Disk, exactly
from poolkeeper.steps.settings import (
    KINDS,
    AsOnDisk,
    copy_key,
    listed_daemons,
    needs_restart,
    own_file,
    require_harmless,
)
from poolkeeper.values import some

QUICK_FAULT = 2  # One that took longer was a timeout, and is not worth another.
SILENCE = 10
TRACER = "PoolkeeperTracer"
TAKES_EFFECT_IN = 30


class Editing(Step, frozen=True):
    """`into` is a file of the site's. Without it, the edit goes to a file that only this host obeys."""

    edit: Edit
    into: str | None = None

    def path(self, host: Host) -> str:
        return self.into or own_file(host, "settings")

    def fault_patience(self, host: Host) -> float:
        return SILENCE

    def edited(self, host: Host, edit: Edit, old: str) -> str:
        return edit.applied_to(old) if self.into else edit.own_file(old, host.name)

    def new_text(self, host: Host) -> str | None:
        """None if the file stays as it is."""
        old = files(host).text(self.path(host))
        return new if self.edit and (new := self.edited(host, self.edit, old)) != old else None

    def vet(self, host: Host, running: dict[str, Daemon], trial: str | None = None) -> Disk:
        path, kinds = self.path(host), [kind for kind in KINDS if kind in {*running, "MASTER"}]
        disk = files(host).read(kinds, as_if=None if trial is None else (path, trial))
        if not disk.untried:
            require_harmless(host, disk, running)
            if (self.edit.values or self.edit.text) and path not in disk.sources:
                raise Failure(f"HTCondor does not read {path}. Check dropin_dir")
            self.report_overrides(host, disk)
        return disk

    def report_overrides(self, host: Host, disk: Disk) -> None:
        unset, assigned = ({name.upper() for name in names} for names in (self.edit.unset, self.edit.values))
        for name in self.edit.names:
            seen = [settings[name] for settings in disk.by_daemon.values() if name in settings]
            if not (others := [each for each in seen if each.file not in ("", self.path(host))]):
                continue
            if name in unset:
                host.remark(f"{name} is still set, at {others[0].source}.")
            elif self.is_built_on(host, name, disk):
                continue
            elif name in assigned and others == seen and not self.into:
                raise Failure(f"{name} is overridden at {others[0].source}. Change it there, with --into")
            else:
                host.remark(f"{name} is overridden at {others[0].source}.")

    def is_built_on(self, host: Host, name: str, disk: Disk) -> bool:
        """If later files only add to the setting, as a gate does, a tracer in its place shows through."""
        path = self.path(host)
        traced = self.edited(host, Edit({name: TRACER}), files(host).text(path))
        seen = files(host).read(disk.by_daemon, exactly([name]), as_if=(path, traced))
        return seen.untried or all(
            name in each and TRACER in each[name].raw for each in seen.by_daemon.values()
        )

    def put_back(self, host: Host) -> bool:
        restored = files(host).put_back(self.path(host), copy_key(host, "settings"))
        if restored and (told := host.notes.pop("told", None)):
            AsOnDisk(host, files(host).read([KINDS[0]])).require_sound_config()
            # By signal, since the change may have locked this worker out. A master passes it on.
            files(host).hang_up([told["MASTER"]] if "MASTER" in told else told.values())
        return restored


def files(host: Host) -> ConfigFiles:
    return ConfigFiles(host.shell, host.machine)


class Begun(Step, frozen=True):
    """The host's turn has come.

    A cancelled run undoes only the lanes that are past the first step of their stage.
    """

    def check(self, host: Host) -> Verdict:
        return Done()


class Vetted(Editing, frozen=True):
    """The host takes commands, and the config that it would read harms no job."""

    def check(self, host: Host) -> Verdict:
        if not host.by_ssh:
            raise Failure('its config cannot be checked without ssh, and it has gate = "remote-config"')
        began = time.monotonic()
        try:
            require_answer(host)
            self.require_config_file(host)
            self.vet(host, host.running(), self.new_text(host))
        except Failure as failure:
            raise failure if self.into else Failure(without_path(str(failure), self.path(host))) from None
        except Fault as fault:
            if time.monotonic() - began < QUICK_FAULT and host.lane.faults < 2:
                raise
            return Leave("absent", f"it does not answer, so nothing was changed there: {fault}")
        return Done()

    def require_config_file(self, host: Host) -> None:
        if self.into and self.into.rpartition("/")[0] != own_file(host, "settings").rpartition("/")[0]:
            disk = files(host).read(["MASTER"], "^LOG$")
            if self.into not in [*disk.sources, *disk.error.replace(",", " ").split()]:
                raise Failure(f"{self.into} is not one of its config files: {some(disk.sources, 10)}")


class Reconfigured(Editing, frozen=True):
    """The daemons run with what the config files say."""

    settles_in: ClassVar[float] = 4

    def check(self, host: Host) -> Verdict:
        if not host.lane.applied:
            return Needed()
        with self.undone_on_failure(host):
            if behind := self.behind(host):
                if time.time() - host.lane.since > TAKES_EFFECT_IN:
                    raise Failure(f"the reconfig had no effect on {some(behind)}")
                return Needed(f"the reconfig to take effect on {some(behind)}")
            host.running_build()  # It must still take this worker's commands.
        for name in host.notes.pop("for a restart", []):
            host.remark(f"{name} takes effect only after a restart: poolkeeper restart.")
        return Done()

    def apply(self, host: Host) -> None:
        with self.undone_on_failure(host):
            if (text := self.new_text(host)) is not None:
                files(host).replace(self.path(host), text, copy_key(host, "settings"))
            running = host.running()
            disk = self.vet(host, running)
            if master_is_current(host, disk):
                pid = host.condor.settings(host.machine.address, ["PID"])["PID"]
                running["MASTER"] = Daemon(int(pid) if pid.isdigit() else 0, host.machine.address)
            else:
                host.remark("Its master was left out: a reconfig would restart it on the new binary on disk.")
            if not host.lane.applied:
                self.note_differences(host, disk, running)
            host.batch.fence()
            for daemon in [running["MASTER"]] if "MASTER" in running else running.values():
                host.condor.send(daemon.address, Command.RECONFIG)

    def note_differences(self, host: Host, disk: Disk, running: dict[str, Daemon]) -> None:
        """Digests, so that no value reaches the ledger."""
        differences, restart = {}, set()
        for kind in running.keys() & disk.by_daemon.keys():
            settings = disk.by_daemon[kind]
            names = [name for name, each in settings.items() if each.file and "$ENV" not in each.raw]
            live = host.condor.settings(running[kind].address, [*names, *self.edit.names])
            wanted = {name: digest(settings[name].value if name in settings else "") for name in live}
            differences[kind] = {
                name: digest(old) for name, old in live.items() if digest(old) != wanted[name]
            }
            restart |= {
                name for name in differences[kind] if name in settings and needs_restart(settings[name])
            }
        told = {name: daemon.pid for name, daemon in running.items() if daemon.pid}
        host.notes.update({"differences": differences, "told": told, "for a restart": sorted(restart)})
        host.notes["told at"] = disk.clock
        host.notes["stopping"] = sorted(running.keys() - listed_daemons(disk))

    def behind(self, host: Host) -> list[str]:
        """A daemon reads its files whole, so any value that has changed shows that it has read them."""
        stale, differences = self.stale_settings(host), host.notes["differences"]
        asked = [
            f"{each} in its {name.lower()}"
            for name in stale
            for each in stale[name]
            if each in self.edit.names
        ]
        if asked:
            return asked
        unproven = [name for name in stale if stale[name] and len(stale[name]) == len(differences[name])]
        if unproven or not any(differences.values()):
            # With no value to go by, the master's word must do. Its daemons get a moment to follow it.
            reread = master_times(host).reconfig if "MASTER" in host.notes["told"] else 0
            if 0 < reread < host.notes["told at"]:
                return ["its master"]
            if unproven and not (reread and time.time() - host.lane.since > self.settles_in):
                return [f"{some(stale[name])} in its {name.lower()}" for name in unproven]
        for name in filter(stale.get, stale):
            host.remark(f"Its {name.lower()} has {some(stale[name])} from elsewhere than the files.")
        return []

    def stale_settings(self, host: Host) -> dict[str, list[str]]:
        """For each daemon, those that differed from the files and have not changed."""
        running, stale = host.running() | {"MASTER": Daemon(0, host.machine.address)}, {}
        for name, pid in host.notes["told"].items():
            if name in host.notes["stopping"]:
                continue
            if name != "MASTER" and (name not in running or running[name].pid != pid):
                raise Failure(f"its {name.lower()} exited on reading the config. Its log says why")
            if old := host.notes["differences"].get(name):
                live = host.condor.settings(running[name].address, list(old))
                stale[name] = [setting for setting in old if digest(live[setting]) == old[setting]]
        return stale

    @contextmanager
    def undone_on_failure(self, host: Host) -> Iterator[None]:
        try:
            yield
        except Trouble as trouble:
            silent_for = time.time() - (host.lane.faulting_since or time.time())
            if isinstance(trouble, Fault) and silent_for < SILENCE / 2:
                raise
            try:
                outcome = ". The old file is back" * (bool(self.edit) and self.put_back(host))
            except Trouble as second:
                outcome = f". The change to {self.path(host)} may still be in force: {second}"
            raise Failure(f"{trouble}{outcome}") from None

    def fault_patience(self, host: Host) -> float:
        return host.config.timeouts.unreachable  # It gives up by itself, sooner, so as to put the file back.


class PutBack(Editing, frozen=True):
    """The config file is as it was."""

    def apply(self, host: Host) -> None:
        self.put_back(host)


def require_answer(host: Host) -> None:
    """Only a quick refusal hints at a stale address. Looking for a silent host over ssh takes far longer."""
    began = time.monotonic()
    try:
        if host.machine.address:
            host.condor.build(host.machine.address)
    except Fault:
        if time.monotonic() - began > QUICK_FAULT:
            raise
    host.running_build()


def without_path(complaint: str, path: str) -> str:
    """The host's own file has not been written, so lines are counted in what was asked for."""
    place = rf"{re.escape(path)}, line (\d+)|Line (\d+) while reading config source {re.escape(path)}"
    return re.sub(
        place, lambda at: f"line {int(at[1] or at[2]) - HEADER_LINES} of its own settings", complaint
    )


def digest(value: str) -> int:
    return zlib.crc32(" ".join(value.split()).encode())


class MasterTimes(NamedTuple):
    """By the host's clock. 0 if the collector does not tell."""

    binary: int = 0
    reconfig: int = 0


def master_times(host: Host) -> MasterTimes:
    def ask() -> dict[str, tuple[int, int]]:
        return dict(host.condor.call("knobs.master_times", host.condor.collectors, host.batch.names))

    with suppress(Fault):
        return MasterTimes(*host.batch.shared("master times", ask).get(host.name, ()))
    return MasterTimes()


def master_is_current(host: Host, disk: Disk) -> bool:
    """A master compares its binary's modification time, so the same build installed again counts as new."""
    return disk.build == host.running_build() and master_times(host).binary in (0, disk.binary_time)
