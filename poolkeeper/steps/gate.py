"""Holds, and the gate that makes a host obey them."""

import time

from poolkeeper.condor.facts import Startd
from poolkeeper.engine.host import Host
from poolkeeper.engine.marks import Hold, Marks
from poolkeeper.engine.step import Again, Done, Needed, Step, Verdict
from poolkeeper.errors import Failure, Trouble
from poolkeeper.steps.enforcing import behind, enforce_holds, require_closable
from poolkeeper.steps.rehearsal import Rehearsed
from poolkeeper.steps.soundness import require_sound_config
from poolkeeper.values import some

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


class Closed(Gated, Rehearsed, frozen=True):
    """No new job starts on the host.

    With `backfill` it still takes jobs that end before it would be empty anyway.
    """

    backfill: bool = False
    preemptable: bool = False
    stops_queue: bool = False

    def before(self, marks: Marks, host: Host) -> None:
        host.note_health_command()
        fits_until = host.lane.fits_until if self.backfill else 0
        marks.hold(
            host.run_hold(fits_until=fits_until, preemptable=self.preemptable, stops_queue=self.stops_queue)
        )

    def rehearse(self, host: Host) -> Verdict:
        require_closable(host)
        return Done()


class Reopened(Gated, frozen=True):
    """The run's hold and settings are gone from the host."""

    def before(self, marks: Marks, host: Host) -> None:
        marks.release_run(host.run.id)
        marks.release_swap(host.run.id)
        if not host.notes.get("swapped"):  # Otherwise `On` has yet to give its master its daemons back.
            marks.kept_off = []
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


class Held(ForPerson, Rehearsed, frozen=True):
    """The hold is in force."""

    until: float | None = None
    preemptable: bool = False

    def before(self, marks: Marks, host: Host) -> None:
        if host.lane.since:
            return  # Taking it at every try would undo a release made meanwhile.
        request = host.run.request
        since = next((hold.since for hold in marks.holds if hold.owner == request.by), time.time())
        marks.hold(Hold(request.by, request.reason, since, self.until, preemptable=self.preemptable))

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


class Released(ForPerson, frozen=True):
    """The hold is gone from the host."""

    force: bool = False

    def before(self, marks: Marks, host: Host) -> None:
        if not host.lane.since:
            kept = marks.others(host.run.request.by)
            marks.holds = [hold for hold in kept if not self.force or is_being_changed(host, hold)]
        if not marks.holds:
            marks.kept_off = []

    def check(self, host: Host) -> Verdict:
        for hold in host.marks.holds:
            until = ". It is being changed, and opens when the run is done with it" if self.force else ""
            host.remark(f"Still held by {hold.owner}: {hold.reason}{until}")
        return super().check(host)


def is_being_changed(host: Host, hold: Hold) -> bool:
    """A job that started now would be lost to the run's install or reboot."""
    if hold.run is None or not hold.in_use:
        return False
    run = host.pool.ledger.run(hold.run)
    lane = host.pool.ledger.lanes(run.id, run.phase, [host.name]).get(host.name)
    return not run.settled and lane is not None and lane.open


def require_hold(host: Host) -> None:
    if not host.marks.of_run(host.run.id):
        raise undone(host, "its hold was released")


def undone(host: Host, why: str) -> Trouble:
    """A run that is being cancelled has no earlier step to go back to."""
    return Again(why) if host.run.phase == "work" else Failure(why)


def closed_startds(host: Host) -> dict[str, Startd]:
    require_hold(host)
    startds = host.startds()
    if not all(startd.in_force for startd in startds.values()):
        raise undone(host, "its gate was open")
    return startds


def confirm_empty(host: Host) -> None:
    """Ask the host itself, behind its closed gate. Every destructive step does so right before it acts."""
    startds = closed_startds(host).values()
    host.notes.setdefault("broken slots", len([slot for startd in startds for slot in startd.broken]))
    for startd in startds:
        if startd.claimed:
            raise undone(host, "a job has landed on it")
        if startd.drained_for:
            host.notes["drained for"] = startd.drained_for


def confirm_ready_to_restart(host: Host) -> None:
    """For a step after which its daemons may start afresh, on whatever is on its disk."""
    if host.by_ssh:
        require_sound_config(host)
        if host.applied != host.marks.serial:
            host.put_dropins()
    confirm_empty(host)
