"""Quiet hours, which hosts then enforce by themselves."""

from msgspec.structs import replace

from poolkeeper.condor.dropins import Quiet, quiet_name, quiet_stamp_name
from poolkeeper.condor.expressions import requires
from poolkeeper.condor.facts import Command
from poolkeeper.engine.host import Host
from poolkeeper.engine.marks import Marks
from poolkeeper.engine.step import Done, Needed, Step, Verdict
from poolkeeper.errors import Failure


class Quieted(Step, frozen=True):
    """The host has the config's quiet rules, and no others."""

    rules: Quiet | None

    def before(self, marks: Marks, host: Host) -> None:
        marks.quiet = self.rules and replace(self.rules, shared_port=host.machine.shared_port)

    def check(self, host: Host) -> Verdict:
        return (
            Needed("its startd to take up the rules")
            if not host.lane.applied or self.behind(host)
            else Done()
        )

    def apply(self, host: Host) -> None:
        host.put_dropins()
        start = host.survey().knobs.get("START")
        host.require_sound_config()
        if self.rules and self.rules.hours and start and not requires(start.value, quiet_name(host.site)):
            raise Failure(
                f"quiet hours have no effect: START is set at {start.source}, after poolkeeper's file"
            )
        for address in self.behind(host):
            host.condor.send(address, Command.RECONFIG)

    def behind(self, host: Host) -> list[str]:
        name, wanted = quiet_stamp_name(host.site), host.marks.quiet.stamp if host.marks.quiet else ""
        startds = (daemon.address for daemon in host.running("STARTD").values())
        return [
            address for address in startds if host.condor.settings(address, [name]).get(name, "") != wanted
        ]
