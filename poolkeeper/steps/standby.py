"""Keeping a schedd under MASTER_HA_LIST off. "All off" does not stop a master from waiting for its lock."""

from typing import ClassVar

from poolkeeper.engine.host import Host
from poolkeeper.engine.step import Done, Needed, Step, Verdict
from poolkeeper.pool.condor.facts import Command
from poolkeeper.values import some


class StandbyStopped(Step, frozen=True):
    """No schedd that stood by will take over while the pool is off.

    A master gives up a lock only once it has had it. So each schedd is started, behind its gate, and stopped.
    """

    settles_in: ClassVar[float] = 1

    def check(self, host: Host) -> Verdict:
        if not (schedds := standby_schedds(host)):
            return Done()
        if running := schedds & host.running().keys():
            host.notes.had_lock = sorted(running.union(host.notes.had_lock))
            return Needed(f"{some(running)} to stop")
        if not (waiting := schedds.difference(host.notes.had_lock)):
            return Done()
        if host.waited < host.longest_silence:
            return Needed(f"{some(waiting)} to get its lock, so that it gives that up")
        host.remark(f"Another host has the lock of {some(waiting)}, which starts here if that is released.")
        return Done()

    def apply(self, host: Host) -> None:
        if waiting := standby_schedds(host).difference(host.notes.had_lock):
            host.send(*((Command.DAEMON_ON, name) for name in sorted(waiting)))
        elif all(daemon.alive for daemon in host.running("SCHEDD").values()):
            host.send(*((Command.DAEMON_OFF, name) for name in sorted(host.notes.had_lock)))


def standby_schedds(host: Host) -> set[str]:
    return {name for name in host.found.standby if "SCHEDD" in name}
