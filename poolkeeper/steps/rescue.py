"""Reaching a stranded master: one that START_DAEMONS = False has left without its shared port."""

from typing import ClassVar

from poolkeeper.engine.host import Host
from poolkeeper.engine.step import Done, Needed, Step, Verdict
from poolkeeper.errors import Failure, Fault
from poolkeeper.pool.condor.edits import Edit
from poolkeeper.pool.condor.facts import Command
from poolkeeper.pool.ssh.knobs import Knob
from poolkeeper.pool.ssh.settings import ConfigFiles, ConfigOnDisk
from poolkeeper.steps.rehearsal import Rehearsed
from poolkeeper.steps.settings import copy_key, is_false, name_copies, own_file
from poolkeeper.steps.soundness import require_sound_config

OWN_PORT = "MASTER.USE_SHARED_PORT"


def stranded_by(disk: ConfigOnDisk) -> Knob | None:
    setting = disk.by_daemon.get("MASTER", {}).get("START_DAEMONS")
    return setting if is_false(setting) and disk.processes == ["master"] else None


def master_view(host: Host) -> ConfigOnDisk:
    return ConfigFiles(host.shell, host.machine).read(["MASTER"], "^START_DAEMONS$")


def answers(host: Host) -> bool:
    try:
        host.running_build()
    except Fault:
        return False
    return True


class Stranded(Rehearsed, frozen=True):
    """The master is stranded, and runs nothing that a restart could disturb."""

    def check(self, host: Host) -> Verdict:
        if not host.notes.stranded_by:
            require_sound_config(host)
            cause = stranded_by(master_view(host))
            if cause is None or not cause.file or answers(host):
                raise Failure("its master is not stranded by a config file. See: poolkeeper doctor")
            host.notes.stranded_by = cause.file
            name_copies(host)
        return Done()


class OwnPort(Step, frozen=True):
    """The master listens on a port of its own."""

    def check(self, host: Host) -> Verdict:
        return Done() if answers(host) else Needed("its master to answer")

    def patience(self, host: Host) -> float:
        return host.config.timeouts.unreachable

    def apply(self, host: Host) -> None:
        files, text = ConfigFiles(host.shell, host.machine), Edit({OWN_PORT: "False"}).own_file("", host.name)
        files.replace(own_file(host, "rescue"), text, copy_key(host, "port"))
        files.hang_up([master_view(host).master_pid])


class Unstranded(Step, frozen=True):
    """START_DAEMONS is out of the config, and the master has restarted on the shared port."""

    settles_in: ClassVar[float] = 15

    def check(self, host: Host) -> Verdict:
        if host.lane.applied and host.running():
            return Done()
        return Needed("its master to start its daemons")

    def apply(self, host: Host) -> None:
        files, path = ConfigFiles(host.shell, host.machine), host.notes.stranded_by
        old = files.text(path)
        if (new := Edit(unset=["START_DAEMONS"]).applied_to(old)) != old:
            files.replace(path, new, copy_key(host, "cause"))
            host.remark(f"START_DAEMONS was taken out of {path}.")
        files.put_back(own_file(host, "rescue"), copy_key(host, "port"))
        disk = master_view(host)
        if disk.error:
            raise Failure(f"its config does not parse: {disk.error}")
        if cause := stranded_by(disk):
            host.notes.stranded_by = cause.file
            raise Failure(f"START_DAEMONS is false at {cause.source} too. A retry takes that out")
        if disk.processes == ["master"]:
            host.send(Command.RESTART)


class RescueUndone(Step, frozen=True):
    """The rescue's own setting is gone."""

    def apply(self, host: Host) -> None:
        ConfigFiles(host.shell, host.machine).put_back(own_file(host, "rescue"), copy_key(host, "port"))
