"""One host, as a step sees it."""

import threading
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import Any, Literal

from msgspec.structs import replace

from poolkeeper.engine.model.desired_state import DesiredState, Hold
from poolkeeper.engine.model.lane import POOL, Lane
from poolkeeper.engine.model.notes import Found, Notes
from poolkeeper.engine.model.plan import Plan
from poolkeeper.engine.model.records import Ticket
from poolkeeper.engine.model.run import Run
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.store.ledger import Change
from poolkeeper.errors import Failure, Fault, Trouble, Unreachable
from poolkeeper.fence import Superseded
from poolkeeper.pool.condor.dropins import StandingTerm
from poolkeeper.pool.condor.facts import Ad, Command, Daemon, Startd
from poolkeeper.pool.condor.job import Job
from poolkeeper.pool.machine import ADDRESS, Machine
lazy from poolkeeper.pool.ssh.shell import DiskSurvey, Outcome


class Batch:
    """Hosts that go through a step together, and share what they ask of the collector and the schedds."""

    def __init__(
        self,
        pool: Pool,
        lanes: list[Lane],
        run: Run | None = None,
        ticket: Ticket | None = None,
        plan: Plan | None = None,
        machines: list[Machine] | None = None,
    ) -> None:
        self.pool, self.run, self.ticket, self.config = pool, run, ticket, pool.config
        self.plan = plan
        self.names = [lane.host for lane in lanes]
        self.ticket_lock = threading.RLock()
        self._epoch = time.time() - time.monotonic()
        self._answers: dict[str, Any] = {}
        self._asking = threading.RLock()
        self._unsaved: list[Lane] = []
        if machines is None:
            stored = pool.ledger.machines(self.names)
            machines = [stored.get(name) or Machine(name) for name in self.names]
        desired, applied = pool.ledger.desired(self.names), pool.ledger.applied(self.names)
        self.hosts = [
            Host(self, lane, machine, desired.get(lane.host) or DesiredState(), applied.get(lane.host, 0))
            for lane, machine in zip(lanes, machines, strict=True)
        ]

    def now(self) -> float:
        """The time, by a clock that is not stepped while the batch lasts."""
        return self._epoch + time.monotonic()

    def shared[T](self, name: str, ask: Callable[[], T]) -> T:
        with nullcontext() if name in self._answers else self._asking:
            if name not in self._answers:
                try:
                    self._answers[name] = ask()
                except Trouble as trouble:
                    self._answers[name] = trouble
        answer: T = self._answers[name]
        if isinstance(answer, Trouble):
            raise answer
        return answer

    def fence(self, change: Change) -> None:
        """Raise if the lanes are no longer ours, and make `change` depend on that. Hold `ticket_lock`."""
        if self.ticket:
            if self.pool.ledger.tickets([self.ticket.id]).get(self.ticket.id) != self.ticket:
                raise Superseded
            change.expect_ticket(self.ticket)

    def save(self, lane: Lane) -> None:
        """Redis waits for its disk at each commit, so the lanes that queue up meanwhile share the next."""
        assert self.run
        self._unsaved.append(lane)
        with self.ticket_lock:
            lanes, change = list(self._unsaved), self.pool.ledger.change()
            if not any(each is lane for each in lanes):
                return
            if self.ticket:
                change.expect_ticket(self.ticket)
            change.put_lanes(self.run.id, self.run.phase, lanes)
            if not change.commit():
                raise Superseded
            del self._unsaved[: len(lanes)]


class Host:
    def __init__(
        self, batch: Batch, lane: Lane, machine: Machine, desired: DesiredState, applied: int
    ) -> None:
        self.batch, self.lane, self.machine, self.desired = batch, lane, machine, desired
        self.applied = applied
        self.name = machine.name
        self.pool = batch.pool
        self.condor, self.shell = self.pool.condor, self.pool.shell
        self.config = batch.config
        self.moved = self.files_changed = False
        self.remarks: list[str] = []
        self.alarms: list[str] = []  # Those of them that people are told of.
        self.outcome: Outcome | None = None  # Of the command that this try started.
        self._surveys: dict[str, DiskSurvey] = {}
        self._daemons: dict[str, Daemon] | None = None
        self._build = ""
        self._loaded: dict[tuple[str, ...], dict[str, str]] = {}

    @property
    def run(self) -> Run:
        assert self.batch.run, "only steps that hold a host to its desired state run outside a run"
        return self.batch.run

    @property
    def notes(self) -> Notes:
        return self.lane.notes

    @property
    def is_held(self) -> bool:
        """By this run."""
        return self.desired.of_run(self.run.id) is not None

    @property
    def earlier_steps(self) -> list[dict[str, Any]]:
        """The steps that the plan has for this host before the present one, as they are stored."""
        stages = self.batch.plan.stages[: self.lane.stage + 1] if self.batch.plan else []
        own = [stage for stage in stages if self.name in stage.members]
        return [step for stage in own[:-1] for step in stage.steps] + [
            step for stage in own[-1:] for step in stage.steps[: self.lane.step]
        ]

    @property
    def waited(self) -> float:
        """Seconds in this step, without pauses, outages and steps of the clock."""
        return self.batch.now() - self.lane.since

    @property
    def faulting_for(self) -> float:
        return self.batch.now() - self.lane.faulting_since if self.lane.faulting_since else 0

    @property
    def longest_silence(self) -> float:
        """A host behind a broker looks for that again only once a minute, and later each time."""
        timeouts = self.config.timeouts
        return (
            max(timeouts.unreachable, timeouts.start) if self.machine.behind_broker else timeouts.unreachable
        )

    @property
    def found(self) -> Found:
        if self.notes.found is None:
            raise Failure("the workflow needs a Saved() step before this one")
        return self.notes.found

    @property
    def due_on(self) -> list[str]:
        """The daemons that should run when the run is over."""
        return [] if self.desired.dormant else self.found.on

    @property
    def awaited(self) -> set[str]:
        """Those of them that must be seen running."""
        return set(self.due_on).difference(self.found.standby)

    def save_notes(self) -> None:
        """Store them now, before something that cannot be repeated."""
        self.batch.save(self.lane)

    def remark(self, text: str) -> None:
        """Something that the run's report should say."""
        if text not in self.lane.remarks:
            self.lane.remarks.append(text)
            self.remarks.append(text)

    def peers(self) -> dict[str, Lane]:
        return self.batch.shared("peers", lambda: self.pool.ledger.lanes(self.run.id))

    def peer(self, machine: Machine) -> Host:
        """Another host, only to ask it things."""
        return Host(self.batch, Lane(machine.name), machine, DesiredState(), 0)

    def run_hold(self, **terms: Any) -> Hold:
        """The run's own hold on this host."""
        request, earlier = self.run.request, self.desired.of_run(self.run.id)
        reason = f"{request.workflow} by {request.by}" + (f": {request.reason}" if request.reason else "")
        since, in_use = (earlier.since, earlier.in_use) if earlier else (time.time(), False)
        if self.batch.plan and (outage := self.batch.plan.outage) and time.time() < outage.end:
            terms["cut_off"] = 0 if self.run.cancelled_by else outage.close_at
        return Hold(f"run {self.run.id}", reason, since, run=self.run.id, in_use=in_use, **terms)

    @property
    def where(self) -> Machine | None:
        """Where its shell commands run. The pool's own lane runs them on the worker."""
        return None if self.name == POOL else self.machine

    @cached_property
    def by_ssh(self) -> bool:
        return not self.machine.glidein and self.config.access(self.machine.groups).gate == "ssh"

    @property
    def site(self) -> str:
        """The suffix of the gate's attributes on this host."""
        return self.pool.ledger.site if self.by_ssh else ""

    def command(self, name: str) -> str | None:
        return self.config.access(self.machine.groups).commands.get(name)

    def note_health_command(self) -> None:
        """So that the host does not pass as healthy if the command drops out of the config in mid-run."""
        if self.command("health"):
            self.notes.has_health_command = True

    def survey(self, daemon: str = "STARTD") -> DiskSurvey:
        """Its disk as one kind of daemon would read it, looked at once for each try of a step."""
        if daemon not in self._surveys:
            self._surveys[daemon] = self.shell.survey(self.machine, daemon)
        return self._surveys[daemon]

    def installed_build(self) -> str:
        """Any daemon's survey tells it."""
        return self.survey(next(iter(self._surveys), "STARTD")).build

    def forget_disk(self) -> None:
        self._surveys.clear()

    def put_dropins(self, term: StandingTerm | Literal["gone"] | None = None) -> None:
        dropins = replace(self.desired.dropins(self.config.jobs), term=term)
        self.files_changed |= bool(self.shell.put(self.machine, self.pool.ledger.site, dropins))
        self.applied = self.desired.serial

    def ads(self, daemon: str) -> list[Ad]:
        def ask() -> dict[str, list[Ad]]:
            found: dict[str, list[Ad]] = {}
            for ad in self.condor.ads(daemon, self.batch.names):
                if not ad.glidein:
                    found.setdefault(ad.machine, []).append(ad)
            return found

        return self.batch.shared(daemon, ask).get(self.name, [])

    def daemons(self) -> dict[str, Daemon]:
        """What its master is set to run, other than itself and the shared port. It is asked once."""
        if self._daemons is None:
            self._daemons = self._at_master(self.condor.daemons)
        return self._daemons

    def forget_daemons(self) -> None:
        """After anything that may change what its daemons say, and before anything that must be sure."""
        self._daemons, self._build, self._loaded = None, "", {}

    def running(self, kind: str = "") -> dict[str, Daemon]:
        try:
            daemons = self.daemons()
        except Unreachable:
            # With its broker off, nothing reaches its master. Its process table still shows what runs.
            if self.machine.behind_broker and self.by_ssh and not self.shell.runs_daemons(self.machine):
                return {}
            raise
        return {name: daemon for name, daemon in daemons.items() if daemon.pid and kind in name}

    def running_build(self) -> str:
        self._build = self._build or self._at_master(self.condor.build)
        return self._build

    def loaded(self, daemon: str, names: list[str], pattern: str) -> dict[str, str]:
        """What the daemon at this address runs with. It is asked once, since each takes a connection."""
        if (asked := (daemon, pattern, *sorted(names))) not in self._loaded:
            self._loaded[asked] = self.condor.settings(daemon, names, pattern)
        return self._loaded[asked]

    def send(self, *commands: Command | tuple[Command, str]) -> None:
        self.forget_daemons()
        self._at_master(lambda address: self.condor.send(address, *commands))

    def reconfigure(self, daemon: str) -> None:
        """Have the daemon at this address read its config."""
        self.forget_daemons()
        self.condor.send(daemon, Command.RECONFIG)

    def startds(self, running: dict[str, Daemon] | None = None) -> dict[str, Startd]:
        """Each running startd's own word, by its address."""
        daemons = self.running() if running is None else running
        addresses = [daemon.address for name, daemon in daemons.items() if "STARTD" in name]
        return {address: self.condor.startd(address, self.site) for address in addresses}

    def jobs(self, startds: dict[str, Startd]) -> list[Job]:
        """The jobs in its slots. One that no schedd of ours tells of, flocked in say, declares nothing."""
        slots = [slot for startd in startds.values() for slot in startd.claimed]
        told = self.told_jobs() if any(slot.job for slot in slots) else {}
        return [
            told.get(slot.job)
            or Job(slot.job, slot.owner, slot.job_started, self.name, slot.name, cpus=slot.cpus)
            for slot in slots
            if slot.job
        ]

    def told_jobs(self) -> dict[str, Job]:
        """The jobs that the schedds have on the hosts of its batch, by id."""
        return self.batch.shared("jobs", lambda: {job.id: job for job in self.pool.jobs(self.batch.names)})

    def _at_master[T](self, call: Callable[[str], T]) -> T:
        try:
            if not self.machine.address:
                raise Unreachable("its master has no address")
            return call(self.machine.address)
        except Fault:
            address = self._find_master()
            if not address or address == self.machine.address:
                raise
        result = call(address)
        self.relocate(address)
        return result

    def _find_master(self) -> str:
        if self.by_ssh:
            with suppress(Trouble):
                return self.shell.master_address(self.machine)
        with suppress(Fault):
            return next((ad.address for ad in self.ads("MASTER") if ADDRESS.fullmatch(ad.address)), "")
        return ""

    def relocate(self, address: str) -> None:
        if address != self.machine.address:
            self.moved, self.machine.address = True, address
            self.forget_daemons()
