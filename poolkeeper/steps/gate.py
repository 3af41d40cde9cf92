"""Holds, and the gate that makes a host obey them."""

import re
import time

from poolkeeper.condor.dropins import REASON, evicts_when_closed, gate_name, stamp_name
from poolkeeper.condor.expressions import requires
from poolkeeper.condor.facts import Command, Daemon, Startd
from poolkeeper.engine.host import Host
from poolkeeper.engine.marks import Hold, Marks
from poolkeeper.engine.step import Again, Done, Needed, Step, Verdict
from poolkeeper.errors import Failure, Fault, Trouble
from poolkeeper.values import printable, some

PERSONS_PATIENCE = 10


class Gated(Step, frozen=True):
    """The host obeys its holds."""

    def check(self, host: Host) -> Verdict:
        # A closed host's file is written afresh, since configuration management may have deleted it.
        unconfirmed = host.marks.holds and not host.lane.applied
        if host.by_ssh and (unconfirmed or host.applied != host.marks.serial):
            return Needed()
        running = host.running()
        if late := behind(host, running):
            return Needed(f"{some(late)} to take up its holds")
        if died := set(host.notes.pop("reconfigured", ())) - running.keys():
            raise Failure(f"{some(died)} stopped on reading its config. Look at its log")
        host.applied = host.marks.serial
        return Done()

    def apply(self, host: Host) -> None:
        enforce_holds(host)


def enforce_holds(host: Host) -> bool:
    """Put the host's files in place, and have its daemons load them. Returns whether any had to."""
    if host.by_ssh:
        host.put_dropins()
        if host.marks.holds:
            withdraw_gate_if_it_evicts(host)
            require_gate_on_disk(host)
    running = host.running()
    late = behind(host, running)
    host.notes["reconfigured"] = list(late)
    for name, startd in late.items():
        if startd:
            update_startd(host, running[name].address, startd)
        else:
            reconfigure(host, running[name].address)
    return bool(late)


def behind(host: Host, running: dict[str, Daemon]) -> dict[str, Startd | None]:
    """The daemons that have not loaded the gate that they should have, each startd with its own account."""
    wanted, knob = host.marks.stamp(host.config.jobs), stamp_name(host.site)
    late: dict[str, Startd | None] = {}
    for name, daemon in running.items():
        if "STARTD" in name:
            startd = host.condor.startd(daemon.address, host.site)
            if startd.in_force != wanted:
                late[name] = startd
            elif wanted and not startd.gated:
                raise Failure(f"the gate has no effect: START on some slot ignores {gate_name(host.site)}")
        elif "SCHEDD" in name and host.by_ssh:
            loaded = host.condor.settings(daemon.address, [knob]).get(knob, "")
            if loaded.strip('"') != wanted:
                late[name] = None
    return late


def update_startd(host: Host, address: str, startd: Startd) -> None:
    gate = host.marks.gate(host.config.jobs)
    # A reconfig costs a startd as much as a start does. An empty one that is about to stop can do without.
    # Anyone's `condor_drain -cancel` would open it, so this is only for where the queues are stopped too.
    if gate and gate.stops_queue and host.by_ssh and not (startd.in_force or startd.claimed):
        reason = f"{printable(gate.reason)} [{stamp_name(host.site)} {gate.stamp}]"
        if host.condor.drain_if_empty(address, reason):
            return
    wanted = gate.stamp if gate else ""
    if startd.stamp != wanted:
        if not host.by_ssh:
            set_remotely(host, address)
        reconfigure(host, address)
    if startd.drain and host.condor.startd(address, host.site).stamp == wanted:
        host.condor.cancel_drain(address)


def reconfigure(host: Host, daemon: str) -> None:
    """Never the master, which would restart on finding a new binary and evict every job."""
    if host.by_ssh:
        host.require_sound_config()
    host.condor.send(daemon, Command.RECONFIG)


def withdraw_gate_if_it_evicts(host: Host) -> None:
    for name, knob in host.survey().knobs.items():
        if evicts_when_closed(name, knob.value, host.site):
            host.put_dropins(gate=False)  # Left there, it would evict at anyone's next reconfig.
            raise Failure(f"closing it would evict jobs: {name} is made from START, at {knob.source}")


def require_gate_on_disk(host: Host) -> None:
    host.require_sound_config()
    gate = gate_name(host.site)
    for name, knob in host.survey().knobs.items():
        if re.search(r"^(STARTD\.)?(SLOT\w*_)?START$", name) and not requires(knob.value, gate):
            folder = host.config.access(host.machine.groups).dropin_dir
            raise Failure(
                f"the gate has no effect: {name} is set at {knob.source}, after poolkeeper's file in "
                f"{folder}, or HTCondor does not read that folder. Write START = $(START) && ... there, "
                "or change dropin_dir"
            )


def set_remotely(host: Host, startd: str) -> None:
    gate = host.marks.gate(host.config.jobs)
    # An empty value hides the snippet's own, so an open gate has to be said.
    values = gate.attributes("") if gate else {gate_name(""): "True", stamp_name(""): "", REASON: ""}
    if gate_name("") not in host.condor.settings(startd, ["START"]).get("START", ""):
        raise Failure(
            "it is not prepared for remote configuration: install config/htcondor/remote-gate.config"
        )
    try:
        host.condor.set_settings(startd, values)
    except Fault as fault:
        raise Fault(f"its startd refuses remote configuration ({fault})") from None
    if gate:
        host.remark(
            "Closed by remote configuration. After a restart it is open until poolkeeper closes it again, "
            "and its config files could not be checked before the reconfig."
        )


class Closed(Gated, frozen=True):
    """No new job starts on the host.

    With `backfill` it still takes jobs that end before it would be empty anyway.
    """

    backfill: bool = False
    preemptable: bool = False
    stops_queue: bool = False

    def before(self, marks: Marks, host: Host) -> None:
        fits_until = host.lane.fits_until if self.backfill else 0
        marks.hold(
            host.run_hold(fits_until=fits_until, preemptable=self.preemptable, stops_queue=self.stops_queue)
        )


class Reopened(Gated, frozen=True):
    """The run's hold and settings are gone from the host."""

    def before(self, marks: Marks, host: Host) -> None:
        marks.release_run(host.run.id)
        marks.release_swap(host.run.id)
        # A drain does not outlive its startd, and whoever asked for it still wants the host empty.
        if (reason := host.notes.get("drained for")) and (host.notes.get("restarted") or marks.resume):
            marks.hold(Hold("condor_drain", reason, time.time()))
            host.remark(
                f"It had been drained by hand ({reason}), so it stays offline until `online --force`."
            )


class ForPerson(Gated, frozen=True):
    """Someone is waiting for the answer, and the loop goes on trying a host that gives none."""

    def fault_patience(self, host: Host) -> float:
        return min(PERSONS_PATIENCE, host.config.timeouts.unreachable)


class Held(ForPerson, frozen=True):
    """The hold is in force."""

    until: float | None = None
    preemptable: bool = False

    def before(self, marks: Marks, host: Host) -> None:
        if host.lane.since:
            return  # Taking it at every try would undo a release made meanwhile.
        request = host.run.request
        since = next((hold.since for hold in marks.holds if hold.owner == request.by), time.time())
        marks.hold(Hold(request.by, request.reason, since, self.until, preemptable=self.preemptable))


class Released(ForPerson, frozen=True):
    """The hold is gone from the host."""

    force: bool = False

    def before(self, marks: Marks, host: Host) -> None:
        if not host.lane.since:
            marks.holds = [] if self.force else marks.others(host.run.request.by)

    def check(self, host: Host) -> Verdict:
        for hold in host.marks.holds:
            host.remark(f"Still held by {hold.owner}: {hold.reason}")
        return super().check(host)


def require_hold(host: Host) -> None:
    if not host.marks.of_run(host.run.id):
        raise undone(host, "its hold was released")


def undone(host: Host, why: str) -> Trouble:
    """A run that is being cancelled has no earlier step to go back to."""
    return Again(why) if host.run.phase == "work" else Failure(why)


def closed_startds(host: Host) -> dict[str, Startd]:
    require_hold(host)
    startds = host.startds()
    if not all(startd.in_force and startd.gated for startd in startds.values()):
        raise undone(host, "its gate was open")
    return startds


def confirm_empty(host: Host) -> None:
    """Ask the host itself, behind its closed gate. Every destructive step does so right before it acts."""
    for startd in closed_startds(host).values():
        if startd.claimed:
            raise undone(host, "a job has landed on it")
        if startd.drained_for:
            host.notes["drained for"] = startd.drained_for
