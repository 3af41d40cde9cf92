"""Quiet hours, which hosts then enforce by themselves."""

from msgspec.structs import replace

from poolkeeper.engine.host import Host
from poolkeeper.engine.model.desired_state import DesiredState
from poolkeeper.engine.step import Done, Needed, Step, Verdict
from poolkeeper.errors import Failure
from poolkeeper.pool.condor.dropins import STARTS, Quiet, quiet_name, quiet_stamp_name
from poolkeeper.pool.condor.expressions import requires
from poolkeeper.pool.condor.facts import Daemon
from poolkeeper.steps.reading import UNSET
from poolkeeper.steps.soundness import require_sound_config


class Quieted(Step, frozen=True):
    """The host has the config's quiet rules, and no others."""

    rules: Quiet | None

    def before(self, desired: DesiredState, host: Host) -> None:
        desired.quiet = self.rules and replace(self.rules, shared_port=host.machine.shared_port)

    def check(self, host: Host) -> Verdict:
        if not host.lane.applied or self.behind(host):
            return Needed("its startd to take up the rules")
        self.require_in_force(host)
        return Done()

    def apply(self, host: Host) -> None:
        host.put_dropins()
        if late := self.behind(host):
            require_sound_config(host, "gate", late)
        for daemon in late.values():
            host.reconfigure(daemon.address)

    def behind(self, host: Host) -> dict[str, Daemon]:
        knob, wanted = quiet_stamp_name(host.site), host.desired.quiet.stamp if host.desired.quiet else ""
        startds = host.running("STARTD").items()
        return {
            name: each for name, each in startds if host.condor.settings(each.address, [knob])[knob] != wanted
        }

    def require_in_force(self, host: Host) -> None:
        for daemon in host.running("STARTD").values() if self.rules and self.rules.hours else ():
            for name, start in host.condor.settings(daemon.address, ["START", *STARTS]).items():
                if start and not requires({"start": start}, quiet_name(host.site), of="start"):
                    source = host.survey().knobs.get(name, UNSET).source
                    raise Failure(
                        f"quiet hours have no effect: {name} is set at {source}, which is read last"
                    )
