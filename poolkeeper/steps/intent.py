"""Which of a host's daemons are meant to run. One that has no process was not always turned off."""

from collections.abc import Iterable
from contextlib import suppress

from poolkeeper.engine.host import Host
from poolkeeper.engine.model.notes import Found
from poolkeeper.errors import Trouble
from poolkeeper.pool.condor.dropins import controller_name
from poolkeeper.pool.condor.facts import PLUMBING, Daemon
from poolkeeper.steps.settings import daemon_list
from poolkeeper.values import some


def daemons_found(host: Host, daemons: dict[str, Daemon], owed: Iterable[str]) -> Found:
    """`owed` are those that are to run whatever their state."""
    on = {name for name, daemon in daemons.items() if daemon.pid or daemon.due}.union(owed)
    shared, controlled = taking_turns(host, daemons)
    ended = {name for name, daemon in daemons.items() if daemon.ended} - on
    if ended and was_told_off(host, ended):
        shared, controlled = shared & on, controlled & on
    else:
        on |= ended  # They crashed, and the master is about to start them again.
    on |= {name for name in shared if not daemons[name].held} | controlled
    return Found(sorted(on), off=sorted(daemons.keys() - on), standby=sorted(on & (shared | controlled)))


def daemons_on_disk(host: Host) -> set[str]:
    """Those that its config lists, as far as ssh can tell. A lost ledger takes the host's roles with it."""
    with suppress(Trouble):
        if host.by_ssh and (listed := host.survey().knobs.get("DAEMON_LIST")):
            return daemon_list(listed.value) - PLUMBING
    return set()


def taking_turns(host: Host, daemons: dict[str, Daemon]) -> tuple[set[str], set[str]]:
    """Those that run on whichever host has their lock, and those that another daemon, such as HAD, starts."""
    if daemons.keys() <= {"STARTD"}:
        return set(), set()
    controllers = {name: controller_name(name) for name in daemons}
    told = host.condor.settings(host.machine.address, ["MASTER_HA_LIST", *controllers.values()])
    controlled = {name for name, knob in controllers.items() if told[knob].upper() not in ("", "MASTER")}
    return daemon_list(told["MASTER_HA_LIST"]) & daemons.keys(), controlled


def was_told_off(host: Host, ended: set[str]) -> bool:
    with suppress(Trouble):
        if host.by_ssh and (told_off := host.shell.told_off(host.machine)) is not None:
            return told_off
    host.remark(f"{some(sorted(ended))} is left off: with no log to read, a crash looks like condor_off.")
    return True
