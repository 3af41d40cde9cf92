"""The end of a run that took a central manager or an access point down: the pool matches jobs again."""

from contextlib import suppress
from typing import ClassVar

from poolkeeper.engine.host import Host
from poolkeeper.engine.step import Done, Needed, Verdict, Waiting
from poolkeeper.errors import Fault
from poolkeeper.steps.collector import Prompted


class Matching(Prompted, frozen=True):
    """A negotiator runs, and has been through the jobs that wait."""

    settles_in: ClassVar[float] = 60

    def patience(self, host: Host) -> float:
        return host.config.timeouts.reboot  # One cycle may take 20 minutes.

    def check(self, host: Host) -> Verdict:
        if not (cycles := last_cycles(host)):
            found = (lane.notes.found for lane in host.peers().values())
            if any(each and "NEGOTIATOR" in each.on for each in found):
                return Waiting("a negotiator to run")
            host.remark("No negotiator is known to run, so no job will be matched.")
            return Done()
        before = host.notes.negotiator_cycles = host.notes.negotiator_cycles or cycles
        if not host.lane.applied:
            return Needed()
        if any(ended not in (0, before.get(address)) for address, ended in cycles.items()):
            return Done()
        return Needed("the negotiator to go through the idle jobs") if has_idle_jobs(host) else Done()


def last_cycles(host: Host) -> dict[str, int]:
    """When each running negotiator last came to the end of a cycle, by its address."""
    found = {}
    for machine in host.pool.ledger.machines().values():
        if "NEGOTIATOR" in machine.roles and not machine.removed:
            with suppress(Fault):
                for daemon in host.peer(machine).running("NEGOTIATOR").values():
                    found[daemon.address] = host.condor.call("matching.last_cycle", daemon.address)
    return found


def has_idle_jobs(host: Host) -> bool:
    for schedd in host.condor.ads("SCHEDD"):
        with suppress(Fault):  # The collector lists a dead one for a while.
            if host.condor.query("matching.has_idle_jobs", schedd.address):
                return True
    return False
