"""Judging a host's config before its daemons read it."""

import re
from collections.abc import Iterable, Iterator

from poolkeeper.condor.facts import Daemon
from poolkeeper.engine.host import Host
from poolkeeper.errors import Failure
from poolkeeper.hosts.knobs import Knob
from poolkeeper.hosts.settings import Disk
from poolkeeper.hosts.shell import Survey
from poolkeeper.steps.gate import require_gate_on_disk

KINDS = ("STARTD", "SCHEDD", "NEGOTIATOR", "COLLECTOR", "MASTER")
# HTCondor's own table marks only a few of those that its manual lists.
READ_AT_START = re.compile(
    r"(.*\.)?((MAX_)?NUM_CPUS|MEMORY|NUM_SLOTS(_TYPE_\d+)?|SLOT_TYPE_\d+(_PARTITIONABLE)?|MACHINE_RESOURCE_\w+|"
    r"ENABLE_IPV[46]|BIND_ALL_INTERFACES|PROCD_ADDRESS|USE_SHARED_PORT|SHARED_PORT_PORT|SPOOL|EXECUTE)"
)


def main_daemon(daemons: Iterable[str]) -> str:
    """The one whose view of the config stands for the host."""
    return next(kind for kind in KINDS if kind in {*daemons, "MASTER"})


def daemon_list(value: str) -> set[str]:
    return set(re.findall(r"[\w.-]+", value.upper()))


def same(one: str, other: str) -> bool:
    return one.split() == other.split()


def is_false(setting: Knob | None) -> bool:
    return setting is not None and setting.value.strip().lower() in ("false", "0")


def needs_restart(setting: Knob) -> bool:
    return setting.needs_restart or bool(READ_AT_START.fullmatch(setting.name.upper()))


def listed_daemons(disk: Disk) -> set[str]:
    return {"MASTER", *daemon_list(disk.by_daemon["MASTER"]["DAEMON_LIST"].value)}


def own_file(host: Host, kind: str) -> str:
    """Read after the site's files, and before the gate's, which builds on them."""
    folder = host.config.access(host.machine.groups).dropin_dir.rstrip("/")
    return f"{folder}/zy-poolkeeper-{kind}-{host.name}.config"


def name_copies(host: Host) -> None:
    """Before a run's first change. Its number alone repeats if Redis is restored from a copy."""
    host.notes["copies"] = f"{host.run.id}.{host.run.created:.0f}"


def copy_key(host: Host, kind: str) -> str:
    """Names the host's copy of a file as it was before this run. Older releases' runs have no note."""
    return f"{host.pool.ledger.site}-{host.notes.get('copies', host.run.id)}-{kind}"


class AsOnDisk(Host):
    """A host whose survey is a reading that was taken already, perhaps of files yet to be written."""

    def __init__(self, host: Host, disk: Disk, daemon: str | None = None) -> None:
        super().__init__(host.batch, host.lane, host.machine, host.marks, host.applied)
        knobs = disk.by_daemon.get(daemon or main_daemon(disk.by_daemon), {})
        self._survey = Survey(disk.clock, disk.build, disk.error, knobs)


def require_harmless(host: Host, disk: Disk, running: dict[str, Daemon]) -> None:
    """Raise if reading this config would end a daemon or a job, or open a held host."""
    (require_gate_on_disk if host.marks.holds else Host.require_sound_config)(AsOnDisk(host, disk))
    for daemon in disk.by_daemon:
        AsOnDisk(host, disk, daemon).require_sound_config()
    if problems := dict.fromkeys(lost_daemons(host, disk, running)):
        raise Failure("; ".join(problems))


def lost_daemons(host: Host, disk: Disk, running: dict[str, Daemon]) -> Iterator[str]:
    settings = disk.by_daemon["MASTER"]
    cause = settings.get("MASTER.DAEMON_LIST") or settings["DAEMON_LIST"]
    listed = listed_daemons(disk)
    for name in sorted(listed):
        if name not in settings or not settings[name].value:
            yield f"{cause.name} has {name}, which is no daemon, at {cause.source}"
    if is_false(settings.get("START_DAEMONS")):
        cause, listed = settings["START_DAEMONS"], set()
    for name in sorted(running.keys() - listed):
        busy = any(startd.claimed for startd in host.startds({name: running[name]}).values())
        if busy or "SCHEDD" in name or not listed:
            yield f"{cause.name} = {cause.value} would stop its {name.lower()}, at {cause.source}"
