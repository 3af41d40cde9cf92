"""What each host should be like. Steps and the loop make hosts match."""

import time

from msgspec import Struct
from msgspec.structs import replace

from poolkeeper.job_limits import seen_from_slot, vacatable_seen_from_slot
from poolkeeper.pool.condor.dropins import (
    DaemonsHeldOff,
    Dropins,
    ExecuteOnly,
    Gate,
    OffByPerson,
    Pass,
    PilotNotice,
    Quiet,
    SubmissionsRefused,
)
from poolkeeper.sections import Jobs


class Hold(Struct, frozen=True, omit_defaults=True):
    """One reason that a host is offline. It is a person's, or with `run` a run's.

    `in_use` means that the run has begun to change the host, so opening it could cost a job.
    With `notice`, it only announces an outage. The host still takes jobs that end by `fits_until`, those with
    no known limit up to `unlimited_until`, and those that lose nothing when vacated up to `vacatable_until`.
    With `refuses_submissions`, it only closes the host's queue to new jobs, and keeps none from starting.
    """

    owner: str
    reason: str
    since: float
    until: float | None = None
    run: int | None = None
    fits_until: float = 0
    preemptable: bool = False
    stops_queue: bool = False
    in_use: bool = False
    notice: bool = False
    unlimited_until: float = 0
    vacatable_until: float = 0
    cut_off: float = 0  # When jobs must have ended, since the power goes.
    refuses_submissions: bool = False

    @property
    def key(self) -> tuple[str, bool]:
        """An owner may have one hold on a host, and one on its queue."""
        return self.owner, self.refuses_submissions


class DesiredState(Struct, omit_defaults=True):
    """`resume` lists the daemons that poolkeeper turned off and owes a turn-on. `kept_off` lists those that
    a person had turned off, which a run must not start.

    `serial` grows whenever the host's files must change.
    """

    holds: list[Hold] = []
    swap: DaemonsHeldOff | None = None
    resume: list[str] | None = None
    quiet: Quiet | None = None
    execute_only: bool = False
    kept_off: list[str] = []
    passes: dict[int, Pass] = {}  # For test jobs, by run.
    powered_off_by: list[int] = []  # The outages that want it off.
    changed_at: float = 0  # When a run last gave it back after a change.
    serial: int = 0

    @property
    def dormant(self) -> bool:
        return bool(self.quiet and self.quiet.always)

    @property
    def gate_holds(self) -> list[Hold]:
        """Those that keep jobs from starting."""
        return [hold for hold in self.holds if not hold.refuses_submissions]

    def of_run(self, run: int) -> Hold | None:
        return next((hold for hold in self.holds if hold.run == run), None)

    def hold(self, hold: Hold) -> None:
        """Take a hold, or replace the owner's earlier one."""
        kept = [each for each in self.holds if each.key != hold.key]
        self.holds = sorted([*kept, hold], key=lambda each: each.since)

    def others(self, owner: str) -> list[Hold]:
        return [hold for hold in self.holds if hold.owner != owner]

    def use_hold(self, run: int) -> None:
        self.holds = [replace(hold, in_use=True) if hold.run == run else hold for hold in self.holds]

    def explain_hold(self, run: int, why: str) -> None:
        self.holds = [replace(hold, reason=why) if hold.run == run else hold for hold in self.holds]

    def release_run(self, run: int) -> None:
        if (own := self.of_run(run)) and own.in_use:
            self.changed_at = time.time()
        self.holds = [hold for hold in self.holds if hold.run != run]
        self.passes.pop(run, None)
        self.powered_off_by = [other for other in self.powered_off_by if other != run]

    def release_swap(self, run: int) -> bool:
        """Returns whether the run had one."""
        if had_one := bool(self.swap and self.swap.run == run):
            self.swap = None
        return had_one

    def gate(self, jobs: Jobs) -> Gate | None:
        """A job may start only if every hold lets it."""
        if not (holds := self.gate_holds):
            return None
        fits_until = int(min(hold.fits_until for hold in holds))
        return Gate(
            reason="; ".join(f"{hold.reason} ({hold.owner})" for hold in holds),
            fits_until=fits_until,
            limit=seen_from_slot(jobs.limit, jobs.longest) if fits_until else "",
            preemptable_attribute=jobs.preemptable if all(hold.preemptable for hold in holds) else "",
            stops_queue=any(hold.stops_queue for hold in holds),
            notice=all(hold.notice for hold in holds),
            unlimited_until=int(min(hold.unlimited_until for hold in holds)),
            vacatable_until=(vacatable_until := int(min(hold.vacatable_until for hold in holds))),
            vacatable=vacatable_seen_from_slot(jobs.saves_state, jobs.preemptable) if vacatable_until else "",
            passes=tuple(self.passes.values()),
        )

    def submissions_refused(self) -> SubmissionsRefused | None:
        reasons = [hold.reason for hold in self.holds if hold.refuses_submissions]
        return SubmissionsRefused("; ".join(reasons)) if reasons else None

    def pilot_notice(self) -> PilotNotice | None:
        if not (holds := self.gate_holds):
            return None
        outages = (hold.cut_off for hold in holds if hold.cut_off)
        return PilotNotice(int(min(hold.fits_until for hold in holds)), int(min(outages, default=0)))

    def stamp(self, jobs: Jobs) -> str:
        gate = self.gate(jobs)
        return gate.stamp if gate else ""

    def dropins(self, jobs: Jobs) -> Dropins:
        role, off = (
            ExecuteOnly() if self.execute_only else None,
            OffByPerson(self.kept_off) if self.kept_off else None,
        )
        queue, pilots = self.submissions_refused(), self.pilot_notice()
        return Dropins(self.serial, self.gate(jobs), self.swap, self.quiet, role, off, None, queue, pilots)

    def files_differ(self, other: DesiredState) -> bool:
        def in_files(desired: DesiredState) -> DesiredState:
            holds = [replace(hold, in_use=False) for hold in desired.holds]
            return replace(desired, holds=holds, resume=None, powered_off_by=[], changed_at=0, serial=0)

        return in_files(self) != in_files(other)

    def news(self, old: DesiredState) -> list[tuple[str, str]]:
        """The kind and text of an event for each hold that came or went."""
        now, then = ({(hold.key, hold.reason) for hold in desired.holds} for desired in (self, old))
        return [("held", f"held by {owner}: {reason}") for (owner, _), reason in now - then] + [
            ("released", f"released the hold of {owner}: {reason}")
            for (owner, on_queue), reason in then - now
            if (owner, on_queue) not in dict(now)
        ]
