"""One simulated host: its disk, its master and its jobs, with the traps that real ones have."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any, Protocol

from poolkeeper.pool.condor.dropins import Dropins, Gate, StandingTerm, SubmissionsRefused
from poolkeeper.pool.condor.facts import Ad, Command
from poolkeeper.pool.condor.job import Job
from poolkeeper.pool.ssh.shell import Outcome

OLD_BUILD = "$CondorVersion: 23.9.6 2024-08-08 PackageID: 23.9.6-1 $"
NEW_BUILD = "$CondorVersion: 24.0.3 2025-01-03 PackageID: 24.0.3-1 $"
NEW_BINARY_DELAY = 120
serials = count(100)


class Surroundings(Protocol):
    """What a host knows of its pool."""

    access_point: SimulatedHost
    masters: dict[str, Ad]

    @property
    def collector_is_on(self) -> bool: ...

    def advertise(self, ad: Ad) -> None: ...

    def later(self, seconds: float, action: Callable[[], object]) -> None: ...

    def note(self, host: str, what: str, detail: str = "") -> None: ...


class SimulatedHost:
    """Set these to arrange a test.

    cut: Nothing reaches it, though it goes on working.
    frozen: As cut, but each call waits for its deadline.
    ssh_works, ignores_commands, denies: Faults of one route alone.
    config_error: On its disk. The next reconfig kills its daemons.
    breaks_jobs: The error with which every job fails here.
    offered: The build that `install` gives it.
    failing: The commands that exit 1 here.
    seconds: How long each command takes. "boot" is how long a reboot lasts, "advertise" a master's delay.
    files: What `touch`, `rm` and `test -e` work on.
    """

    def __init__(self, pool: Surroundings, name: str, roles: list[str], shared_port: bool = True) -> None:
        self.pool, self.name, self.roles, self.shared_port = pool, name, roles, shared_port
        self.cut = self.frozen = self.ignores_commands = self.denies = False
        self.ssh_works = True
        self.config_error = ""
        self.failing: set[str] = set()
        self.breaks_jobs = ""
        self.attributes: dict[str, str] = {}
        self.seconds: dict[str, float] = {}
        self.files: set[str] = set()
        self.cpus = 4
        self.installed = self.build = OLD_BUILD
        self.offered = NEW_BUILD
        self.dropins: dict[str, Dropins] = {}
        self.markers: dict[str, tuple[str, Outcome]] = {}
        self.jobs: dict[str, Job] = {}
        self.running: dict[str, int] = {}
        self.gates: dict[str, dict[str, Gate]] = {}  # What each daemon has loaded, by site.
        self.terms: set[str] = set()  # The sites whose standing term its startd has loaded.
        self.told_gates: dict[str, Gate | None] = {}  # These override the files, for its startd's life.
        self.refusals: dict[str, SubmissionsRefused] = {}  # What its schedd has loaded, by site.
        self.kept_off: set[str] = set()
        self.up = self.master_up = self.held_off = self.told_off = False
        self.address = self.boot_id = ""
        self.started = 0
        self.boot()

    def note(self, what: str, detail: str = "") -> None:
        self.pool.note(self.name, what, detail)

    def later(self, wait: str, action: Callable[[], object]) -> None:
        """What was under way does not outlive a reboot."""
        boot_id = self.boot_id
        self.pool.later(self.seconds.get(wait, 0), lambda: self.boot_id == boot_id and action())

    @property
    def closed(self) -> bool:
        return bool(self.gates.get("STARTD"))

    @property
    def has_settings(self) -> bool:
        return any(files.gate or files.swap or files.off for files in self.dropins.values())

    @property
    def as_found(self) -> bool:
        """Everything is on, and nothing of poolkeeper's is on its disk or in force."""
        gated = self.closed or self.gates.get("SCHEDD")
        return set(self.running) == set(self.roles) and not (self.has_settings or gated)

    def admits(self, limit: float | None) -> bool:
        queue_gates = self.pool.access_point.gates.get("SCHEDD", {}).values()
        if any(gate.stops_queue for gate in queue_gates):
            return False
        gates = self.gates.get("STARTD", {}).values()
        return "STARTD" in self.running and all(limit and time.time() + limit <= g.fits_until for g in gates)

    def add_job(self, seconds: float | None = None, **fields: Any) -> Job:
        """Start a job, whatever the gate says. `fields` are those of `Job`."""
        number, schedd = next(serials), self.pool.access_point
        defaults: dict[str, Any] = {
            "owner": "ana",
            "started": int(time.time()),
            "slot": f"slot1_{number}@{self.name}",
        }
        job = Job(f"{schedd.name}#{number}.0#1", machine=self.name, **defaults | fields)
        self.jobs[job.id] = job
        if seconds is not None:
            self.pool.later(seconds, lambda: self.end_job(job))
        return job

    def end_job(self, job: Job, how: str = "job-ended") -> None:
        if self.jobs.pop(job.id, None):
            self.note(how, job.id)

    def end_jobs(self, how: str = "job-ended") -> None:
        for job in list(self.jobs.values()):
            self.end_job(job, how)

    def power_off(self, how: str = "lost") -> None:
        self.end_jobs(how)
        self.stop_master()
        self.up, self.boot_id = False, f"off-{next(serials)}"
        self.note("down")

    def reboot(self, how: str = "lost") -> None:
        self.power_off(how)
        self.later("boot", self.boot)

    def boot(self) -> None:
        self.up, self.boot_id = True, f"boot-{next(serials)}"
        self.note("up")
        self.start_master(new_process=True)

    def stop_master(self) -> None:
        self.stop(*self.running)
        self.master_up = False

    def start_master(self, new_process: bool = False) -> None:
        self.stop_master()
        if self.config_error:
            return
        if new_process or not self.shared_port:
            number = next(serials)
            where = f"9618?alias={self.name}&sock=master_{number}"
            self.address = f"<{self.name}:{where if self.shared_port else f'{number}?alias={self.name}'}>"
        self.build, self.started = self.installed, max(self.started + 1, int(time.time()))
        self.master_up, self.told_off = True, False
        self.read_config(is_new=True)

    def read_config(self, is_new: bool = False) -> None:
        was_held_off = self.held_off
        self.held_off = any(files.swap for files in self.dropins.values())
        self.kept_off = {name for files in self.dropins.values() if files.off for name in files.off.daemons}
        if self.held_off:
            self.stop(*self.running)
        elif not self.told_off and (is_new or was_held_off):
            self.start(*self.roles)
        for daemon in self.running:
            self.load_gates(daemon)
        self.later("advertise", self.advertise)

    def advertise(self) -> None:
        if self.master_up:
            ad = Ad(self.name, self.address, self.build, self.started, self.name, self.listed)
            self.pool.advertise(ad)

    @property
    def listed(self) -> list[str]:
        return [] if self.held_off and self.shared_port else self.roles

    def address_of(self, daemon: str) -> str:
        return f"<{self.name}:9618?sock={daemon}_{self.running[daemon]}>"

    def load_gates(self, daemon: str) -> None:
        gates = {site: files.gate for site, files in self.dropins.items()}
        if daemon == "SCHEDD":
            self.refusals = {site: files.queue for site, files in self.dropins.items() if files.queue}
        if daemon == "STARTD":
            self.terms = {
                site for site, files in self.dropins.items() if isinstance(files.term, StandingTerm)
            }
            gates |= {site: gate for site, gate in self.told_gates.items() if site in self.terms}
        with self.noting_gate():
            self.gates[daemon] = {site: gate for site, gate in gates.items() if gate}

    def tell_gate(self, site: str, gate: Gate | None) -> None:
        self.told_gates[site], gates = gate, self.gates["STARTD"]
        with self.noting_gate():
            if gate is None:
                gates.pop(site, None)
            elif site in self.terms or site in gates:
                gates[site] = gate

    @contextmanager
    def noting_gate(self) -> Iterator[None]:
        was_closed = self.closed
        yield
        if self.closed != was_closed:
            self.note("closed" if self.closed else "opened")

    def start(self, *daemons: str) -> None:
        for daemon in (each for each in daemons if each not in {*self.running, *self.kept_off}):
            self.running[daemon] = next(serials)
            if daemon == "STARTD":
                self.told_gates.clear()
            self.load_gates(daemon)
            self.note("on", daemon)

    def stop(self, *daemons: str) -> None:
        for daemon in (each for each in daemons if each in self.running):
            del self.running[daemon]
            if daemon == "SCHEDD":
                del self.gates[daemon]  # Jobs go on arriving, as flocked ones would.
            if daemon == "STARTD":
                self.end_jobs("evicted")
            if daemon == "COLLECTOR" and not self.pool.collector_is_on:
                self.pool.masters.clear()
            self.note("off", daemon)

    def obey(self, daemon: str, command: Command, target: str | None) -> None:
        has_new_binary = self.installed != self.build
        match command:
            case Command.RECONFIG if self.config_error:
                self.stop_master() if daemon == "MASTER" else self.stop(daemon)
            case Command.RECONFIG if daemon != "MASTER":
                self.load_gates(daemon)
            case Command.RECONFIG if not has_new_binary or self.told_off:
                self.read_config()
            case Command.RECONFIG | Command.RESTART:
                self.note("restarted")
                self.start_master()
            case Command.DAEMONS_ON if has_new_binary:
                self.stop_master()
                self.pool.later(NEW_BINARY_DELAY, self.start_master)
            case Command.DAEMONS_ON:
                self.told_off = False
                self.start(*self.listed)
            case Command.DAEMONS_OFF:
                self.told_off = True
                self.stop(*self.running)
            case Command.DAEMON_ON if target in self.listed:
                self.start(target)
            case Command.DAEMON_OFF | Command.CHILD_OFF:
                self.stop(target or "")

    def execute(self, command: str) -> Outcome:
        """Only the last line counts. A command that is not known here does nothing, and succeeds."""
        line = command.splitlines()[-1]
        if line == "false" or line in self.failing:
            return Outcome(1, f"{line} went wrong")
        match line.split():
            case ["test", "-e", name]:
                return Outcome(int(name not in self.files))
            case ["touch", name]:
                self.files.add(name)
            case ["rm", name]:
                self.files.discard(name)
            case ["install"]:
                self.installed = self.offered
            case ["rollback"]:
                self.installed, self.breaks_jobs = OLD_BUILD, ""
            case ["install", "--broken"]:
                self.installed, self.breaks_jobs = NEW_BUILD, "the wrapper is broken"
            case ["install", "--restart"]:
                self.installed = NEW_BUILD
                self.start_master(new_process=True)
            case ["poweroff"]:
                self.power_off("evicted")
            case ["reboot"] if self.boot_id in command or command == line:
                self.note("rebooted")
                self.reboot("evicted")
        return Outcome(0)
