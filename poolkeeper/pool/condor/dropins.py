"""The config files that poolkeeper puts on hosts, and the names in them."""

import re
import zlib
from collections.abc import Mapping
from textwrap import indent
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from poolkeeper.pool.condor.expressions import quoted, requires
from poolkeeper.values import printable

REASON = "PoolkeeperReason"
TEST_JOB = "PoolkeeperTestJob"
WAKING = 600
ASIDE = "POOLKEEPER_ASIDE"
"""With this in its environment, a tool reads the site's policy without poolkeeper's terms in it."""

# A site's PREEMPT may be made from START, so the gate never shuts out the job that a slot is running.
# The name is in a string, or the negotiator would have to consider each job of a queue by itself.
RUNNING_HERE = '(MY.Activity != "Idle" && MY.GlobalJobId == eval("TARGET.GlobalJobId")) =?= True'
STARTS = ["STARTD.START", *(f"SLOT_TYPE_{number}_START" for number in range(1, 11))]
"""The settings that can take the place of START."""
SUBMIT_REQUIREMENTS = "SUBMIT_REQUIREMENT_NAMES"


class Pass(Struct, frozen=True):
    """Lets one run's test job through a gate. Anyone can copy the `mark`, but not the owner."""

    owner: str
    mark: str

    @property
    def admits(self) -> str:
        return f'(TARGET.{TEST_JOB} == "{self.mark}" && TARGET.Owner == "{self.owner}")'


class Gate(Struct, frozen=True):
    """Keeps new jobs off a host, but for those that end by `fits_until`, are preemptable, or have a pass.

    `Hold` explains what the `notice` of an outage lets on besides.
    """

    reason: str
    fits_until: int = 0
    limit: str = ""
    preemptable_attribute: str = ""
    stops_queue: bool = False
    passes: tuple[Pass, ...] = ()
    notice: bool = False
    unlimited_until: int = 0
    vacatable_until: int = 0
    vacatable: str = ""

    @property
    def stamp(self) -> str:
        return stamp_of(self)

    @property
    def admits(self) -> str:
        # Undefined, not false, without a job: a startd drops idle claims when START is false by itself.
        limit, ways = self.limit, [each.admits for each in self.passes]
        if self.fits_until:
            ways.append(f"({limit} > 0 && time() + {limit} <= {self.fits_until})")
        if self.unlimited_until:
            ways.append(
                f"(TARGET.JobUniverse > 0 && ({limit} > 0) =!= True && time() < {self.unlimited_until})"
            )
        if self.vacatable_until:
            ways.append(f"({self.vacatable} && time() < {self.vacatable_until})")
        if self.preemptable_attribute:
            ways.append(f"(TARGET.{self.preemptable_attribute} == True)")
        return " || ".join(ways) or "False"

    @property
    def expression(self) -> str:
        return f"({self.admits} || {RUNNING_HERE})"

    @property
    def schedd_settings(self) -> dict[str, str]:
        closed = {} if self.notice else {"START_LOCAL_UNIVERSE": "False", "START_SCHEDULER_UNIVERSE": "False"}
        # From HTCondor 25.10, a DAG whose schedd stops would otherwise rest for five minutes.
        stopped = {"START_VANILLA_UNIVERSE": "False", "SCHEDULER_UNIVERSE_COOL_DOWN_DURATION": "1"}
        return closed | stopped if self.stops_queue else closed

    def text(self, site: str) -> str:
        """What a startd begins with. One that is running is told by an update of its ad."""
        values = {gate_name(site): self.expression, stamp_name(site): f'"{self.stamp}"'}
        values[REASON] = quoted(self.reason)
        # A setting with a daemon's name before it wins over the plain one, in whatever file that is.
        for name, value in self.schedd_settings.items():
            values[name] = values[f"SCHEDD.{name}"] = value
        return "\n".join(f"{name} = {value}" for name, value in values.items())


class StandingTerm(Struct, frozen=True):
    """The standing term, which makes every slot's requirements depend on the gate. It stays on the host.

    `limits` is the startd's own WithinResourceLimits, or empty where its slots have none in common. With
    None that is not known, and a file that is there already is kept. `older_peers` means that an access
    point or a central manager runs a version that cannot judge a slot of HTCondor 25.14.
    """

    limits: str | None = None
    older_peers: bool = False

    def text(self, site: str) -> str:
        term, gate = term_name(site), gate_name(site)
        # A drain can replace START, but not WithinResourceLimits. Before 24.8, static slots have only START.
        in_limits = f"""\
  if defined WithinResourceLimits
    WithinResourceLimits = ($(WithinResourceLimits)) && {term}
  else
    WithinResourceLimits = ({self.limits}) && {term}
  endif
"""
        return f"""\
if ! defined {gate}
  {gate} = True
endif
{term} = {gate}
SYSTEM_STARTD_ATTRS = $(SYSTEM_STARTD_ATTRS) {term} {gate} {stamp_name(site)} {REASON}
if version >= 25.10
  SLOT_REQUIREMENTS_CLAUSES = $(SLOT_REQUIREMENTS_CLAUSES) {term}
else
{in_limits if self.limits else ""}{indent(in_every_start(term), "  ")}
endif{"\nCATALOG_SPACE = 0" if self.older_peers else ""}"""


class SubmissionsRefused(Struct, frozen=True):
    """Makes a schedd take only the jobs that its queue gives rise to, and test jobs."""

    reason: str

    @property
    def stamp(self) -> str:
        return stamp_of(self)

    def text(self, site: str) -> str:
        name, names = requirement_name(site), SUBMIT_REQUIREMENTS
        # A schedd checks each job as it materializes. It has a JobFactoryId only as its cluster is submitted.
        materializes = "(TARGET.JobMaterializeNextProcId >= 0 && TARGET.JobFactoryId =?= undefined)"
        admitted = f"TARGET.DAGManJobId > 0 || {materializes} || TARGET.{TEST_JOB} =!= undefined"
        return f"""\
{queue_stamp_name(site)} = {self.stamp}
SUBMIT_REQUIREMENT_{name} = ({admitted}) =?= True
SUBMIT_REQUIREMENT_{name}_REASON = {escaped(f"This access point takes no new jobs: {self.reason}")}
{names} = {name} $({names})
if defined SCHEDD.{names}
  SCHEDD.{names} = {name} $(SCHEDD.{names})
endif"""


class PilotNotice(Struct, frozen=True):
    """What a host's grid pilots are told: that jobs are welcome until one time, and cut off at another.

    With no `cut_off`, every job is waited for.
    """

    welcome_until: int
    cut_off: int = 0


class OffByPerson(Struct, frozen=True):
    """Keeps a master from starting daemons that a person had turned off, by making it their controller."""

    daemons: list[str]

    def text(self, site: str) -> str:
        return "\n".join(f"{controller_name(daemon)} = MASTER" for daemon in self.daemons)


class DaemonsHeldOff(Struct, frozen=True):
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
        in_hours, quiet = " || ".join(each.now for each in self.hours), f"(!{quiet_name(site)})"
        vacating = f"({quiet} && ({' || '.join(each.now for each in self.hours if each.vacates) or False}))"
        # A site's limit on suspension must not evict the jobs of a quiet night, during it or as it ends.
        waking = " || ".join(QuietHours(each.end, (each.end + WAKING) % 86400).now for each in self.hours)
        spared = f'({quiet} || (Activity == "Suspended" && ({waking})))'
        return "\n".join(
            [
                *lines,
                f"{quiet_name(site)} = !({in_hours})",
                f"SYSTEM_STARTD_ATTRS = $(SYSTEM_STARTD_ATTRS) {quiet_name(site)}",
                in_every_start(quiet_name(site)),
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
    """One file for each field that is set. A host ignores a `serial` older than the last that it took.

    The standing term's file is left as it is unless `term` is given. With "gone" it is removed.
    `pilots` is no config file, but travels with them.
    """

    serial: int
    gate: Gate | None = None
    swap: DaemonsHeldOff | None = None
    quiet: Quiet | None = None
    role: ExecuteOnly | None = None
    off: OffByPerson | None = None
    term: StandingTerm | Literal["gone"] | None = None
    queue: SubmissionsRefused | None = None
    pilots: PilotNotice | None = None

    def files(self, folder: str, site: str, host: str) -> dict[str, str | None]:
        """Each file's text by its path, or None for one that must not be there."""
        found: dict[str, str | None] = {}
        for kind, part in asdict(self).items():
            if kind in ("serial", "pilots") or (kind == "term" and part is None):
                continue
            path = path_of(kind, folder, site, host)
            text = None if part in (None, "gone") else part.text(site)
            builds_on_policy = kind in ("term", "queue") or (kind == "quiet" and part and not part.always)
            found[path] = text and only_on(host, read_last(path, text) if builds_on_policy else text)
        return found


def path_of(kind: str, folder: str, site: str, host: str) -> str:
    """Late in the alphabet, since the last file to set a knob wins."""
    return f"{folder}/zz-poolkeeper-{site}-{kind}-{host}.config"


def read_last(path: str, text: str) -> str:
    """LOCAL_CONFIG_FILE comes after the folder, so the file puts itself at the end of that list.

    One that ends in a bar is a command, and no list. The file runs that first, marking it as done with a "!".
    """
    return f"""\
POOLKEEPER_WANTED = "$ENV({ASIDE})" != "yes" ? 1 : 0
POOLKEEPER_PIPED = "$SUBSTR(LOCAL_CONFIG_FILE,-1)" == "|" ? 1 : 0
POOLKEEPER_DONE = "$SUBSTR(LOCAL_CONFIG_FILE,-1)" == "!" ? 1 : 0
if $INT(POOLKEEPER_WANTED)
if $INT(POOLKEEPER_PIPED)
  LOCAL_CONFIG_FILE = $(LOCAL_CONFIG_FILE)!
  include : $SUBSTR(LOCAL_CONFIG_FILE,0,-1)
endif
if $INT(POOLKEEPER_DONE)
  LOCAL_CONFIG_FILE =
elif ! $INT(POOLKEEPER_PIPED)
  LOCAL_CONFIG_FILE = $(LOCAL_CONFIG_FILE), {path}
endif
{text}
endif"""


def escaped(text: str) -> str:
    """A string for a setting that is parsed as a new-style ClassAd. The config reader sees no $ in it."""

    def in_octal(found: re.Match[str]) -> str:
        return "".join(f"\\{byte:03o}" for byte in found[0].encode())

    return f'"{re.sub(r"[^A-Za-z0-9 .,:;/-]", in_octal, printable(text))}"'


def in_every_start(term: str) -> str:
    others = (f"if defined {name}\n  {name} = ($({name})) && {term}\nendif" for name in STARTS)
    return "\n".join([f"START = ($(START:True)) && {term}", *others])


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


def requirement_name(site: str) -> str:
    return f"Poolkeeper_{site}"


def queue_stamp_name(site: str) -> str:
    return f"PoolkeeperQueueStamp_{site}"


def gate_name(site: str) -> str:
    """Each installation has names of its own. The remote-config snippet has the bare ones."""
    return f"PoolkeeperGate_{site}".rstrip("_")


def is_gated(slot: Mapping[str, str], site: str) -> bool:
    """Whether a slot takes no job that the gate shuts out. It is given as texts, by lower-case name."""
    return "slotbrokenreason" in slot or requires(slot, gate_name(site))


def term_name(site: str) -> str:
    """A startd has this attribute while it has the standing term."""
    return f"PoolkeeperTerm_{site}"


def controller_name(daemon: str) -> str:
    return f"MASTER_{daemon}_CONTROLLER"


def stamp_name(site: str) -> str:
    return f"PoolkeeperStamp_{site}".rstrip("_")


def only_on(host: str, text: str) -> str:
    """Hosts may share one config folder. The host fills in its own short name."""
    return f"""\
# Written by poolkeeper for {host} alone. Leave it in place: see `poolkeeper status {host}`.
POOLKEEPER_HERE = "$(FULL_HOSTNAME)" == "{host}" || "$(HOSTNAME)" == "@HOSTNAME@" ? 1 : 0
if $INT(POOLKEEPER_HERE)
{text}
endif"""
