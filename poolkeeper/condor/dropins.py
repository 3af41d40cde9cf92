"""The config files that poolkeeper puts on hosts, and the names in them."""

import re
import zlib

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from poolkeeper.condor.expressions import quoted, without_strings

REASON = "PoolkeeperReason"
WAKING = 600


class Gate(Struct, frozen=True):
    """Keeps new jobs off a host, but for those that end by `fits_until`, or are marked preemptable."""

    reason: str
    fits_until: int = 0
    limit_attribute: str = ""
    preemptable_attribute: str = ""
    stops_queue: bool = False

    @property
    def stamp(self) -> str:
        return stamp_of(self)

    @property
    def admits(self) -> str:
        # Undefined, not false, without a job: a startd drops idle claims when START is false by itself.
        limit, ways = f"TARGET.{self.limit_attribute}", []
        if self.fits_until:
            ways.append(f"({limit} > 0 && time() + {limit} <= {self.fits_until})")
        if self.preemptable_attribute:
            ways.append(f"(TARGET.{self.preemptable_attribute} == True)")
        return " || ".join(ways) or "False"

    def attributes(self, site: str) -> dict[str, str]:
        return {
            gate_name(site): f"({self.admits})",
            stamp_name(site): f'"{self.stamp}"',
            REASON: quoted(self.reason),
        }

    def text(self, site: str) -> str:
        attributes = self.attributes(site)
        lines = [f"{name} = {value}" for name, value in attributes.items()]
        lines += [
            f"STARTD_ATTRS = $(STARTD_ATTRS) {' '.join(attributes)}",
            f"START = ($(START:True)) && {gate_name(site)}",
            "START_LOCAL_UNIVERSE = False",
            "START_SCHEDULER_UNIVERSE = False",
        ]
        if self.stops_queue:
            lines.append("START_VANILLA_UNIVERSE = False")
        return "\n".join(lines)


class Swap(Struct, frozen=True):
    """Keeps a master's daemons off across its restart, and the master reachable."""

    run: int
    shared_port: bool

    def text(self, site: str) -> str:
        return f"PoolkeeperSwap_{site} = {self.run}\n{daemons_held_off(self.shared_port)}"


class QuietHours(Struct, frozen=True):
    """From `start` to `end`, in seconds after the host's own midnight. `end` may be the next day's."""

    start: int
    end: int
    vacates: bool = False

    @property
    def now(self) -> str:
        # ClockMin is the startd's local time, even where the negotiator evaluates it.
        joint = "&&" if self.start < self.end else "||"
        return f"(ClockMin * 60 >= {self.start} {joint} ClockMin * 60 < {self.end})"


class Quiet(Struct, frozen=True):
    """The host takes no job in these hours, or with `always` keeps its daemons off."""

    hours: list[QuietHours] = []
    always: bool = False
    shared_port: bool = True

    @property
    def stamp(self) -> str:
        return stamp_of(self)

    def text(self, site: str) -> str:
        lines = [f"{quiet_stamp_name(site)} = {self.stamp}"]
        if self.always:
            return "\n".join([*lines, daemons_held_off(self.shared_port)])
        quiet, vacating = (
            "(" + (" || ".join(each.now for each in hours) or "False") + ")"
            for hours in (self.hours, [each for each in self.hours if each.vacates])
        )
        # A site's limit on suspension must not evict the jobs of a quiet night, during it or as it ends.
        waking = " || ".join(QuietHours(each.end, (each.end + WAKING) % 86400).now for each in self.hours)
        spared = f'({quiet} || (Activity == "Suspended" && ({waking})))'
        return "\n".join(
            [
                *lines,
                f"{quiet_name(site)} = !{quiet}",
                f"STARTD_ATTRS = $(STARTD_ATTRS) {quiet_name(site)}",
                f"START = ($(START:True)) && {quiet_name(site)}",
                f"WANT_SUSPEND = !{vacating} && ({quiet} || ($(WANT_SUSPEND:False)))",
                f"SUSPEND = {quiet} || ($(SUSPEND:False))",
                f"CONTINUE = !{quiet} && ($(CONTINUE:True))",
                f"PREEMPT = {vacating} || (!{spared} && ($(PREEMPT:False)))",
                f"MAXJOBRETIREMENTTIME = {vacating} ? 0 : ($(MAXJOBRETIREMENTTIME:0))",
            ]
        )


class ExecuteOnly(Struct, frozen=True):
    def text(self, site: str) -> str:
        return "DAEMON_LIST = MASTER STARTD"


class Dropins(Struct, frozen=True):
    """One file for each field that is set. A host ignores a `serial` older than the last that it took."""

    serial: int
    gate: Gate | None = None
    swap: Swap | None = None
    quiet: Quiet | None = None
    role: ExecuteOnly | None = None

    def files(self, site: str, host: str) -> dict[str, str | None]:
        parts = {kind: part for kind, part in asdict(self).items() if kind != "serial"}
        return {
            # Late in the alphabet, since the last file to set a knob wins.
            f"zz-poolkeeper-{site}-{kind}-{host}.config": only_on(host, part.text(site)) if part else None
            for kind, part in parts.items()
        }


def stamp_of(setting: Struct) -> str:
    """Tells, from a daemon's ad or settings, which version of a file it has loaded."""
    return f"{zlib.crc32(msgspec.json.encode(setting)):08x}"


def daemons_held_off(shared_port: bool) -> str:
    # START_DAEMONS = False would keep condor_shared_port off too, and nothing could reach the master.
    return f"""\
if {"True" if shared_port else "$(USE_SHARED_PORT)"}
  MASTER.DAEMON_LIST = MASTER SHARED_PORT
  MASTER.MASTER_HA_LIST =
else
  START_DAEMONS = False
endif"""


def quiet_name(site: str) -> str:
    """The term of START that is true outside quiet hours."""
    return f"PoolkeeperAwake_{site}"


def quiet_stamp_name(site: str) -> str:
    return f"PoolkeeperQuietStamp_{site}"


def gate_name(site: str) -> str:
    """Each installation has names of its own. The remote-config snippet has the bare ones."""
    return f"PoolkeeperGate_{site}".rstrip("_")


def stamp_name(site: str) -> str:
    return f"PoolkeeperStamp_{site}".rstrip("_")


def only_on(host: str, text: str) -> str:
    """Hosts may share one config folder. The host fills in its own short name."""
    return f"""\
# Written by poolkeeper for {host} alone. It is put back if deleted: see `poolkeeper status {host}`.
POOLKEEPER_HERE = "$(FULL_HOSTNAME)" == "{host}" || "$(HOSTNAME)" == "@HOSTNAME@" ? 1 : 0
if $INT(POOLKEEPER_HERE)
{text}
endif"""


def evicts_when_closed(knob: str, value: str, site: str) -> bool:
    """Whether a policy that evicts is made from START, by macro or by reference."""
    evicting = re.search(r"^(STARTD\.)?(SLOT\w*_)?(PREEMPT|KILL|SUSPEND|WANT_HOLD)$", knob)
    return bool(
        evicting and re.search(rf"\b(START|{gate_name(site)})\b", without_strings(value), re.IGNORECASE)
    )
