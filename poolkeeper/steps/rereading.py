"""Having a host's daemons read their config again, and the proof that they did."""

import re
import zlib
from contextlib import suppress
from typing import NamedTuple

from poolkeeper.engine.host import Host
from poolkeeper.engine.model.notes import Reread
from poolkeeper.errors import Failure, Fault
from poolkeeper.pool.condor.edits import Edit
from poolkeeper.pool.condor.facts import Daemon
from poolkeeper.pool.ssh.knobs import ACCESS
from poolkeeper.pool.ssh.settings import ConfigFiles, ConfigOnDisk
from poolkeeper.steps.settings import copy_key, listed_daemons, needs_restart
from poolkeeper.values import some

FOLLOWS_IN = 4  # How long daemons may take to follow their master.


def tell(host: Host, disk: ConfigOnDisk, running: dict[str, Daemon], edited: list[str]) -> None:
    """`edited` are the names of the settings that the request speaks of."""
    if not (risk := risk_of_restart(host, disk, running)):
        pid = host.condor.settings(host.machine.address, ["PID"])["PID"]
        running = running | {"MASTER": Daemon(int(pid) if pid.isdigit() else 0, host.machine.address)}
    else:
        host.remark(f"Its master was left out: {risk}.")
    # Stored first: if this worker dies now, the next cannot see how the daemons were before.
    if not (host.lane.applied or host.notes.sending_reconfig):
        note_differences(host, disk, running, edited)
        host.notes.sending_reconfig = True
        host.save_notes()
    for daemon in [running["MASTER"]] if "MASTER" in running else running.values():
        host.reconfigure(daemon.address)
    host.notes.sending_reconfig = False


def note_differences(host: Host, disk: ConfigOnDisk, running: dict[str, Daemon], edited: list[str]) -> None:
    """Digests, so that no value reaches the ledger."""
    differences, restart, access = {}, set(), {}
    disk = ConfigFiles(host.shell, host.machine).read(disk.by_daemon, with_terms=True)
    for kind in running.keys() & disk.by_daemon.keys():
        settings = disk.by_daemon[kind]
        names = [name for name, each in settings.items() if each.file and "$ENV" not in each.raw]
        live = host.condor.settings(running[kind].address, [*names, *edited], ACCESS)
        wanted = {name: digest(settings[name].value if name in settings else "") for name in live}
        differences[kind] = {name: digest(old) for name, old in live.items() if digest(old) != wanted[name]}
        restart |= {name for name in differences[kind] if name in settings and needs_restart(settings[name])}
        for name in differences[kind]:
            if re.search(ACCESS, name) and name.rpartition(".")[0] in ("", kind):
                access[f"{kind}.{name.rpartition('.')[2]}"] = " ".join(live[name].split())
    if access:
        # The change may be someone else's, in files that cannot be put back.
        files = ConfigFiles(host.shell, host.machine)
        files.keep_loaded(Edit(access).own_file("", host.name), copy_key(host, "loaded"))
    host.notes.reread = Reread(
        pids={name: daemon.pid for name, daemon in running.items() if daemon.pid},
        old_digests=differences,
        sent_at=disk.clock,
        stopping=sorted(running.keys() - listed_daemons(disk)),
        need_restart=sorted(restart),
        changes_access=bool(access),
    )


def behind(host: Host, sent: Reread, edited: list[str]) -> list[str]:
    """A daemon reads its files whole, so any value that has changed shows that it has read them."""
    stale, differences = stale_settings(host, sent), sent.old_digests
    asked = [f"{each} in its {name.lower()}" for name in stale for each in stale[name] if each in edited]
    if asked:
        return asked
    unproven = [name for name in stale if stale[name] and len(stale[name]) == len(differences[name])]
    if unproven or not any(differences.values()):
        # With no value to go by, the master's word must do. Its daemons get a moment to follow it.
        reread = master_times(host).reconfig if "MASTER" in sent.pids else 0
        if 0 < reread < sent.sent_at:
            return ["its master"]
        if unproven and not (reread and host.waited > FOLLOWS_IN):
            return [f"{some(stale[name])} in its {name.lower()}" for name in unproven]
    for name in filter(stale.get, stale):
        host.remark(f"Its {name.lower()} has {some(stale[name])} from elsewhere than the files.")
    return []


def stale_settings(host: Host, sent: Reread) -> dict[str, list[str]]:
    """For each daemon, those that differed from the files and have not changed."""
    running, stale = host.running() | {"MASTER": Daemon(0, host.machine.address)}, {}
    for name, pid in sent.pids.items():
        if name in sent.stopping:
            continue
        if name != "MASTER" and (name not in running or running[name].pid != pid):
            raise Failure(f"its {name.lower()} exited on reading the config. Its log says why")
        if old := sent.old_digests.get(name):
            live = host.condor.settings(running[name].address, list(old))
            stale[name] = [setting for setting in old if digest(live[setting]) == old[setting]]
    return stale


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


def risk_of_restart(host: Host, disk: ConfigOnDisk, running: dict[str, Daemon]) -> str:
    """A master compares its binary's modification time, so the same build installed again counts as new."""
    binary = master_times(host).binary
    if disk.build != host.running_build() or binary not in (0, disk.binary_time):
        return "a reconfig would restart it on the new binary on disk"
    if running and host.shell.told_off(host.machine):
        return "it was told to turn all daemons off, and a reconfig would stop those started since"
    if not binary and any("STARTD" in name or "SCHEDD" in name for name in running):
        return "the collector does not tell whether a reconfig would restart it"
    return ""
