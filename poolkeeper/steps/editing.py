"""One edit to one config file: what it would do, and how it is taken back."""

from poolkeeper.engine.host import Host
from poolkeeper.engine.step import Step
from poolkeeper.errors import Failure
from poolkeeper.pool.condor.edits import Edit
from poolkeeper.pool.condor.facts import Daemon
from poolkeeper.pool.ssh.settings import ConfigFiles, ConfigOnDisk, exactly
from poolkeeper.steps.settings import KINDS, copy_key, lost_daemons, own_file
from poolkeeper.steps.soundness import require_sound_config

SILENCE = 10
TRACER = "PoolkeeperTracer"


class Editing(Step, frozen=True):
    """`into` is a file of the site's. Without it, the edit goes to a file that only this host obeys."""

    edit: Edit
    into: str | None = None
    may_evict: bool = False
    undoes: str = ""  # With the name of the copies that a run kept, this takes its edit back.

    def path(self, host: Host) -> str:
        return self.into or own_file(host, "settings")

    def fault_patience(self, host: Host) -> float:
        return SILENCE

    def edited(self, host: Host, edit: Edit, old: str) -> str:
        return edit.applied_to(old) if self.into else edit.own_file(old, host.name)

    def new_text(self, host: Host) -> str | None:
        """None if the file stays as it is."""
        old = files(host).text(self.path(host))
        if self.undoes:
            return self.text_before(host, old)
        return new if self.edit and (new := self.edited(host, self.edit, old)) != old else None

    def text_before(self, host: Host, present: str) -> str | None:
        """A host has no copy if the edit changed nothing there, as in a file that another host shares."""
        before = files(host).kept(copy_key(host, "settings", self.undoes))
        if before is None or before == present:
            return None
        if present != self.edited(host, self.edit, before):
            raise Failure(f"{self.path(host)} has been changed since, and an undo would lose that")
        return before

    def vet(self, host: Host, running: dict[str, Daemon], trial: str | None = None) -> ConfigOnDisk:
        path, kinds = self.path(host), [kind for kind in KINDS if kind in {*running, "MASTER"}]
        as_if = {} if trial is None else {path: trial}
        disk = files(host).read(kinds, as_if=as_if)
        if not disk.untried:
            if not disk.error and (problems := dict.fromkeys(lost_daemons(host, disk, running))):
                raise Failure("; ".join(problems))
            host.forget_disk()
            require_sound_config(host, "reconfig", as_if=as_if, may_evict=self.may_evict)
            if self.undoes:
                return disk
            if (self.edit.values or self.edit.text) and path not in disk.sources:
                raise Failure(f"HTCondor does not read {path}. Check dropin_dir")
            self.report_overrides(host, disk)
        return disk

    def report_overrides(self, host: Host, disk: ConfigOnDisk) -> None:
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

    def is_built_on(self, host: Host, name: str, disk: ConfigOnDisk) -> bool:
        """If later files only add to the setting, a tracer in its place shows through."""
        path = self.path(host)
        traced = self.edited(host, Edit({name: TRACER}), files(host).text(path))
        seen = files(host).read(disk.by_daemon, exactly([name]), as_if={path: traced})
        return seen.untried or all(
            name in each and TRACER in each[name].raw for each in seen.by_daemon.values()
        )

    def put_back(self, host: Host) -> bool:
        restored = files(host).put_back(self.path(host), copy_key(host, "settings"))
        # Even if an earlier try restored the file: it may have got no further.
        if told := host.notes.reread and host.notes.reread.pids:
            if error := files(host).read(["MASTER"], "^LOG$").error:
                raise Failure(f"its HTCondor config does not parse: {error}")
            # By signal, since the change may have locked this worker out. A master passes it on.
            pids = [told["MASTER"]] if "MASTER" in told else told.values()
            files(host).hang_up_with(copy_key(host, "loaded"), own_file(host, "loaded"), pids)
            host.notes.reread = None
        return restored


def files(host: Host) -> ConfigFiles:
    return ConfigFiles(host.shell, host.machine)
