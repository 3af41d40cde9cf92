"""Holds, and the gate that makes a host obey them."""

import time
from contextlib import suppress
from typing import ClassVar

from msgspec.structs import replace

from poolkeeper.engine.host import Host
from poolkeeper.engine.model.desired_state import DesiredState, Hold
from poolkeeper.engine.model.run import Request
from poolkeeper.engine.step import Done, Need, Needed, Step, Verdict
from poolkeeper.errors import Failure, Trouble
from poolkeeper.steps.enforcing import behind, enforce_holds, require_closable
from poolkeeper.steps.rehearsal import Rehearsed
from poolkeeper.steps.soundness import require_sound_config
from poolkeeper.values import some

PERSONS_PATIENCE = 10


class HoldsInForce(Step, frozen=True):
    """The host is closed if it is held, and open if not."""

    shares_host: ClassVar[bool] = True

    def check(self, host: Host) -> Verdict:
        # A closed host's file is written afresh, since configuration management may have deleted it.
        unconfirmed = host.desired.holds and not host.lane.applied
        if host.by_ssh and (unconfirmed or host.applied != host.desired.serial):
            return Needed()
        running = host.running()
        if late := behind(host, running):
            return Needed(f"{some(late)} to take up its holds")
        told, host.notes.reconfigured = host.notes.reconfigured, []
        if died := set(told) - running.keys():
            raise Failure(f"{some(died)} stopped on reading its config. Look at its log")
        host.applied = host.desired.serial
        return Done()

    def apply(self, host: Host) -> None:
        enforce_holds(host)


class Closed(HoldsInForce, Rehearsed, frozen=True):
    """No new job starts on the host.

    With `backfill` it still takes jobs that end before it would be empty anyway.
    """

    backfill: bool = False
    preemptable: bool = False
    stops_queue: bool = False

    def reaches(self) -> Need:
        return "closed"

    def before(self, desired: DesiredState, host: Host) -> None:
        host.note_health_command()
        fits_until = host.lane.fits_until if self.backfill else 0
        desired.hold(
            host.run_hold(fits_until=fits_until, preemptable=self.preemptable, stops_queue=self.stops_queue)
        )

    def rehearse(self, host: Host) -> Verdict:
        require_closable(host)
        return Done()


def move_gate(host: Host, fits_until: float) -> None:
    """Change the time by which jobs must end to get past the run's hold."""

    def edit(_: str, desired: DesiredState) -> None:
        if hold := desired.of_run(host.run.id):  # A person may have released it meanwhile.
            desired.hold(replace(hold, fits_until=fits_until))

    with host.batch.ticket_lock:
        host.desired = host.pool.ledger.change_desired([host.name], edit, host.batch.fence)[host.name]
    # The old gate is safe too, so this is not worth failing the host for. The watcher tries again.
    with suppress(Trouble):
        enforce_holds(host)


class Reopened(HoldsInForce, frozen=True):
    """The run no longer keeps the host closed."""

    def before(self, desired: DesiredState, host: Host) -> None:
        desired.release_run(host.run.id)
        desired.release_swap(host.run.id)
        # `On` may have yet to give its master its daemons back, or another run to restart it.
        if not (host.notes.held_off or any(hold.run for hold in desired.holds)):
            desired.kept_off = []
        # A drain does not outlive its startd, and whoever asked for it still wants the host empty.
        if (reason := host.notes.drained_for) and (host.notes.restarted or desired.resume):
            desired.hold(Hold("condor_drain", reason, time.time()))
            host.remark(
                f"It had been drained by hand ({reason}), so it stays offline until `online --force`."
            )


class AskedByPerson(HoldsInForce, frozen=True):
    """Someone is waiting for the answer, and the loop goes on trying a host that gives none."""

    def fault_patience(self, host: Host) -> float:
        return min(PERSONS_PATIENCE, host.config.timeouts.unreachable)


class Held(AskedByPerson, Rehearsed, frozen=True):
    """The hold is in force."""

    until: float | None = None
    preemptable: bool = False

    def before(self, desired: DesiredState, host: Host) -> None:
        if host.lane.since:
            return  # Taking it at every try would undo a release made meanwhile.
        new, host.notes.hold_changed = self.new_hold(host.run.request), True
        host.notes.old_holds = [hold for hold in desired.holds if hold.owner == new.owner]
        since = next((hold.since for hold in desired.holds if hold.key == new.key), new.since)
        desired.hold(replace(new, since=since))

    def new_hold(self, request: Request) -> Hold:
        return Hold(request.by, request.reason, time.time(), self.until, preemptable=self.preemptable)

    def check(self, host: Host) -> Verdict:
        if isinstance(verdict := super().check(host), Done):
            warn_of_faults(host)
        return verdict

    def rehearse(self, host: Host) -> Verdict:
        require_closable(host)
        warn_of_faults(host)
        return Done()


def warn_of_faults(host: Host) -> None:
    """The host closes without reading its config, but whoever is about to work on it should know."""
    try:
        if host.by_ssh and (startds := host.running("STARTD")):
            require_sound_config(host, "reconfig", startds)
    except Failure as failure:
        host.remark(f"Its jobs are safe, but do not reconfigure or restart it: {failure}.")


class Released(AskedByPerson, frozen=True):
    """The hold is gone from the host."""

    force: bool = False

    def before(self, desired: DesiredState, host: Host) -> None:
        if not host.lane.since:
            host.notes.hold_changed = True
            kept = desired.others(host.run.request.by)
            kept = [hold for hold in kept if not self.force or is_being_changed(host, hold)]
            host.notes.old_holds = [hold for hold in desired.holds if hold not in kept]
            desired.holds = kept
        if not desired.holds:
            desired.kept_off = []

    def check(self, host: Host) -> Verdict:
        for hold in host.desired.holds:
            until = ". It is being changed, and opens when the run is done with it" if self.force else ""
            host.remark(f"Still held by {hold.owner}: {hold.reason}{until}")
        return super().check(host)


def is_being_changed(host: Host, hold: Hold) -> bool:
    """A job that started now would be lost to the run's install or reboot."""
    if hold.run is None or not hold.in_use:
        return False
    run = host.pool.ledger.run(hold.run)
    lane = host.pool.ledger.lanes(run.id, run.phase, [host.name]).get(host.name)
    return not run.settled and lane is not None and lane.has_host


def ready_to_restart(host: Host) -> None:
    """For a step after which its daemons may start afresh, on whatever is on its disk."""
    if host.by_ssh:
        require_sound_config(host)
        if host.applied != host.desired.serial:
            host.put_dropins()
