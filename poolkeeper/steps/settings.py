"""What a host's settings mean, and where poolkeeper keeps its own."""

import re
from collections.abc import Iterable, Iterator

from poolkeeper.engine.host import Host
from poolkeeper.pool.condor.facts import Daemon
from poolkeeper.pool.ssh.knobs import Knob
from poolkeeper.pool.ssh.settings import ConfigOnDisk

KINDS = ("STARTD", "SCHEDD", "NEGOTIATOR", "COLLECTOR", "MASTER")
# HTCondor's own table marks only a few of those that its manual lists.
READ_AT_START = re.compile(
    r"(.*\.)?((MAX_)?NUM_CPUS|MEMORY|NUM_SLOTS(_TYPE_\d+)?|SLOT_TYPE_\d+(_PARTITIONABLE)?|MACHINE_RESOURCE_\w+|"
    r"ENABLE_IPV[46]|BIND_ALL_INTERFACES|PROCD_ADDRESS|USE_SHARED_PORT|SHARED_PORT_PORT|SPOOL|EXECUTE)"
)


def main_daemon(daemons: Iterable[str]) -> str:
    """The one whose view of the config stands for the host."""
    return next(kind for kind in KINDS if kind in {*daemons, "MASTER"})


def kind_of(daemon: str) -> str:
    """SCHEDD for SCHEDD_BULK. A daemon of any other kind reads what its master does."""
    return next((kind for kind in KINDS if kind in daemon), "MASTER")


def daemon_list(value: str) -> set[str]:
    return set(re.findall(r"[\w.-]+", value.upper()))


def is_false(setting: Knob | None) -> bool:
    return setting is not None and setting.value.strip().lower() in ("false", "0")


def needs_restart(setting: Knob) -> bool:
    return setting.needs_restart or bool(READ_AT_START.fullmatch(setting.name.upper()))


def listed_daemons(disk: ConfigOnDisk) -> set[str]:
    return {"MASTER", *daemon_list(disk.by_daemon["MASTER"]["DAEMON_LIST"].value)}


def own_file(host: Host, kind: str) -> str:
    """Read after the site's files, and before the gate's, which builds on them."""
    return f"{host.shell.folder(host.machine)}/zy-poolkeeper-{kind}-{host.name}.config"


def name_copies(host: Host) -> None:
    """Before a run's first change. Its number alone repeats if Redis is restored from a copy."""
    host.notes.copies = f"{host.run.id}.{host.run.created:.0f}"


def copy_key(host: Host, kind: str, copies: str = "") -> str:
    """Names the host's copy of a file as it was before this run, or before the run that kept `copies`.

    Older releases' runs have no note.
    """
    return f"{host.pool.ledger.site}-{copies or host.notes.copies or host.run.id}-{kind}"


def lost_daemons(host: Host, disk: ConfigOnDisk, running: dict[str, Daemon]) -> Iterator[str]:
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
