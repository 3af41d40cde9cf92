"""One host in depth, and how versions and settings are spread over many."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec import Struct

from poolkeeper.engine.host import Batch, Host
from poolkeeper.engine.model.lane import Lane
from poolkeeper.engine.pool import Pool
from poolkeeper.errors import Refused, Trouble
from poolkeeper.pool.condor.facts import PLUMBING, Daemon, short_build
from poolkeeper.pool.machine import Machine
from poolkeeper.pool.selection import folded
from poolkeeper.pool.ssh.knobs import same
from poolkeeper.pool.ssh.settings import ConfigFiles, ConfigOnDisk, checked_names, exactly
from poolkeeper.requests.questions import question
from poolkeeper.requests.status import HoldView, status
from poolkeeper.steps.settings import daemon_list, main_daemon
from poolkeeper.values import counted

FOLDERS = {"install": "RELEASE_DIR", "log": "LOG", "spool": "SPOOL", "execute": "EXECUTE"}
MOST_SETTINGS = 50


class DaemonView(Struct):
    name: str
    should_run: bool
    running: bool


class SlotView(Struct):
    name: str
    cpus: int
    claimed: bool
    job: str | None
    owner: str


class SettingView(Struct):
    """`value` is what the files say, and `live` what the daemon runs with. None is not known."""

    name: str
    value: str | None
    source: str
    live: str | None

    def __str__(self) -> str:
        if self.value is None:
            return f"{self.live or '(not set)'}, says the daemon" if self.live is not None else "not known"
        stale = self.live is not None and not same(self.live, self.value)
        text = f"{self.value}  ({self.source})" if self.source else "(not set)"
        return f"{text}; the daemon still runs with {self.live or 'none'}" if stale else text


class Inspection(Struct, kw_only=True):
    """`version` is the build that runs, and `installed` the one on disk. `problems` say what is missing."""

    name: str
    state: str
    holds: list[HoldView]
    version: str = ""
    installed: str = ""
    platform: str = ""
    folders: dict[str, str] = {}
    config_files: list[str] = []
    daemons: list[DaemonView] = []
    slots: list[SlotView] = []
    settings: list[SettingView] = []
    problems: list[str] = []

    def rows(self) -> list[tuple[str, str]]:
        newer = "" if self.installed in ("", self.version) else f"; {self.installed} is installed"
        rows = [("host", self.name), ("state", self.state)]
        rows += [("hold", f"{hold.reason} ({hold.owner})") for hold in self.holds]
        rows += [("version", (self.version or "not known") + newer), ("platform", self.platform)]
        rows += [*self.folders.items(), *(("config", path) for path in self.config_files)]
        for daemon in self.daemons:
            unlisted = "" if daemon.should_run else ", but is not in DAEMON_LIST"
            state = f"runs{unlisted}" if daemon.running else "should run, but is off"
            rows.append(("daemon", f"{daemon.name} {state}"))
        for slot in self.slots:
            job = "#".join((slot.job or "").split("#")[:2])  # As `why` takes it, without the time.
            use = f"runs {job} ({slot.owner})" if job else "claimed" if slot.claimed else "free"
            rows.append(("slot", f"{slot.name.partition('@')[0]}: {counted(slot.cpus, 'CPU')}, {use}"))
        rows += [(setting.name, str(setting)) for setting in self.settings]
        return [row for row in [*rows, *(("problem", text) for text in self.problems)] if row[1]]


class HostsWithValue(Struct):
    """The hosts on which `name`, the version or a setting, has `value`. None: they did not answer."""

    name: str
    value: str | None
    hosts: list[str]


class ValuesByHost(Struct):
    shares: list[HostsWithValue]

    def rows(self) -> list[tuple[str, ...]]:
        rows = (
            (each.name, str(len(each.hosts)), folded(each.hosts), shown(each.value)) for each in self.shares
        )
        return [("WHAT", "COUNT", "HOSTS", "VALUE"), *rows]


def shown(value: str | None) -> str:
    return "(no answer)" if value is None else value or "(not set)"


def hosts_of(pool: Pool, machines: list[Machine]) -> list[Host]:
    """Outside any run. The machines are given, since glideins are not in the ledger."""
    return Batch(pool, [Lane(machine.name) for machine in machines], machines=machines).hosts


def setting_names(typed: list[str]) -> list[str]:
    if len(typed) > MOST_SETTINGS:
        raise Refused(f"Ask for at most {MOST_SETTINGS} settings at a time.")
    return checked_names(typed)


@contextmanager
def noting(problems: list[str], what: str) -> Iterator[None]:
    try:
        yield
    except Trouble as trouble:
        problems.append(f"{what}: {trouble}")


@question
def inspect(pool: Pool, host: str, settings: list[str]) -> Inspection:
    asked = setting_names(settings)
    machine, *others = pool.select(pool.inventory(), [host])
    if others:
        raise Refused("inspect takes one host. For several, use status --setting.")
    [seen], [subject] = status(pool, [machine.name]).hosts, hosts_of(pool, [machine])
    found = Inspection(name=machine.name, state=seen.state, holds=seen.holds)
    names = [*FOLDERS.values(), "DAEMON_LIST", *asked]
    live, running, disk = dict[str, str](), dict[str, Daemon](), None
    if seen.state == "unreachable":
        found.problems.append("Its master does not answer.")
    else:
        with noting(found.problems, "Its daemons cannot be read"):
            running = subject.running() | dict.fromkeys(["MASTER"], Daemon(0))
            live = live_values(subject, names)
            found.slots = [
                SlotView(slot.name, slot.cpus, slot.claimed, slot.job, slot.owner)
                for startd in subject.startds(running).values()
                for slot in startd.slots
            ]
            found.version = short_build(subject.running_build())
    if subject.by_ssh and not machine.glidein:
        with noting(found.problems, "Its files cannot be read"):
            disk = ConfigFiles(pool.shell, machine).read(
                [main_daemon(running or machine.roles)], exactly(names)
            )
    describe(found, disk, live, set(running), asked)
    return found


def describe(
    found: Inspection, disk: ConfigOnDisk | None, live: dict[str, str], running: set[str], asked: list[str]
) -> None:
    """The files have the last word where they can be read, and otherwise the daemons."""
    on_disk = None
    if disk:
        found.installed, found.platform = short_build(disk.build), disk.platform
        found.config_files = disk.sources
        if disk.error:
            found.problems.append(f"Its config does not parse: {disk.error}")
        on_disk = None if disk.error else next(iter(disk.by_daemon.values()))
    values = live | {name: setting.value for name, setting in (on_disk or {}).items()}
    found.folders = {label: values[name] for label, name in FOLDERS.items() if name in values}
    listed = {"MASTER", *daemon_list(values.get("DAEMON_LIST", "")) - PLUMBING}
    found.daemons = [
        DaemonView(name, name in listed, name in running) for name in sorted(listed | running) if running
    ]
    for name in asked:
        setting = (on_disk or {}).get(name)
        value = setting.value if setting else None if on_disk is None else ""
        found.settings.append(SettingView(name, value, setting.source if setting else "", live.get(name)))


def live_values(host: Host, names: list[str]) -> dict[str, str]:
    running = host.running()
    daemon = running.get(main_daemon(running))
    return host.condor.settings(daemon.address if daemon else host.machine.address, names)


@question
def spread(pool: Pool, hosts: list[str], settings: list[str], constraint: str | None = None) -> ValuesByHost:
    """Versions as the collector last listed them, and settings as the daemons run with them."""
    names = setting_names(settings)
    machines = pool.select(pool.inventory(), hosts or ["all"], constraint)

    def ask(host: Host) -> dict[str, str]:
        with suppress(Trouble):
            return live_values(host, names) if names else {}
        return {}

    alike = defaultdict(list)
    for machine, values in zip(machines, pool.each(ask, hosts_of(pool, machines)), strict=True):
        values["version"] = short_build(machine.build)
        for name in ["version", *names]:
            alike[name, values.get(name)].append(machine.name)
    order = sorted(alike, key=lambda share: (share[0] != "version", share[0], -len(alike[share])))
    return ValuesByHost([HostsWithValue(name, value, alike[name, value]) for name, value in order])
