"""What a host itself says, for a ledger that has been restored and may be out of date."""

import re
from contextlib import suppress

from msgspec import Struct

from poolkeeper.engine.host import Host
from poolkeeper.errors import Fault, Trouble
from poolkeeper.pool.condor.dropins import REASON, path_of, queue_stamp_name, stamp_name
from poolkeeper.values import printable

LONGEST_REASONS = 2000


class HostNow(Struct):
    """None stands for what cannot be told. `holds` has the gate's reasons, by owner."""

    answers: bool = True
    running: list[str] = []
    closed: bool | None = None
    holds: dict[str, str] = {}
    refuses_submissions: bool | None = None

    @property
    def is_off(self) -> bool:
        """Its master answers, and runs nothing."""
        return self.answers and not self.running

    def has_released(self, owner: str) -> bool:
        """Only on evidence."""
        return bool(self.running) and (self.closed is False or bool(self.holds and owner not in self.holds))


def ask(host: Host) -> HostNow:
    try:
        running = host.running()
        now, reason = HostNow(running=sorted(running)), ""
        for name, daemon in sorted(running.items()):
            if "SCHEDD" in name:
                stamp, queue_stamp = stamp_name(host.site), queue_stamp_name(host.site)
                loaded = host.condor.settings(daemon.address, [stamp, queue_stamp, REASON])
                now.closed, reason = bool(loaded[stamp]), loaded[REASON].strip('"')
                now.refuses_submissions = now.refuses_submissions or bool(loaded[queue_stamp])
            elif "STARTD" in name:
                now.closed = bool(host.condor.startd(daemon.address, host.site).stamp)
                with suppress(Fault):
                    reason = host.condor.query("slots.advertised", [daemon.address], REASON).get(
                        host.name, ""
                    )
    except Trouble:
        return HostNow(answers=False)
    if now.closed is None and host.by_ssh:
        with suppress(Trouble):
            gate = path_of("gate", host.shell.folder(host.machine), host.site, host.name)
            now.closed = gate in host.survey().dropins
    if now.closed:
        now.holds = by_owner(printable(reason)[:LONGEST_REASONS])
    return now


def by_owner(reasons: str) -> dict[str, str]:
    """The reverse of how `DesiredState.gate` joins them."""
    return {owner: reason for reason, owner in re.findall(r"(.*?) \(([^()]+)\)(?:; |$)", reasons)}
