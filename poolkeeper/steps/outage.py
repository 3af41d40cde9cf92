"""The steps before a planned power cut. Power does not wait, so none of them fails a host."""

import math
import time
from functools import partial

from poolkeeper.engine.host import Host
from poolkeeper.engine.model.desired_state import DesiredState, Hold
from poolkeeper.engine.model.lane import Lane
from poolkeeper.engine.model.outage import Outage
from poolkeeper.engine.step import Again, Done, Step, Verdict, Waiting
from poolkeeper.errors import Failure, Fault, Trouble
from poolkeeper.pool.condor.job import Job
from poolkeeper.pool.machine import Machine
from poolkeeper.steps.checks import config_problem
from poolkeeper.steps.daemons import Off, Saved
from poolkeeper.steps.emptying import Empty, QueueQuiet
from poolkeeper.steps.eviction import listing
from poolkeeper.steps.gate import Closed, HoldsInForce
from poolkeeper.values import clock

TRY_AGAIN_AFTER = 5
MOST_STARTS_OVER = 5


def times_of(host: Host) -> Outage:
    """From the plan, where `amend` changes them."""
    assert host.batch.plan and host.batch.plan.outage
    return host.batch.plan.outage


def tier(machine: Machine) -> int:
    """Hosts go off from the lowest up, and come back from the highest down."""
    return 2 if machine.central else 1 if machine.access_point else 0


def lanes_in_tier(host: Host, number: int) -> list[Lane]:
    """The run's open ones. The higher tiers are small, so a large pool's lanes are seldom all read."""
    ledger, batch = host.pool.ledger, host.batch

    def read() -> list[Lane]:
        lanes = ledger.lanes(host.run.id, hosts=times_of(host).tiers[number])
        return [lane for lane in lanes.values() if lane.open]

    return batch.shared(f"tier {number}", read)


def other_outages(host: Host) -> list[int]:
    """Those that want the host off, and will bring it back."""
    ledger, batch = host.pool.ledger, host.batch

    def has_hosts(number: int) -> set[str]:
        if (run := ledger.run(number)).ended or run.cancelled_by:
            return set()
        return {name for name, lane in ledger.lanes(number, hosts=batch.names).items() if lane.open}

    others = (number for number in host.desired.powered_off_by if number != host.run.id)
    return [n for n in others if host.name in batch.shared(f"outage {n}", partial(has_hosts, n))]


def tell_people(host: Host, text: str) -> None:
    if text not in host.lane.remarks:
        host.alarms.append(text)
    host.remark(text)


def warn_that_it_is_on(host: Host, jobs: str) -> None:
    """Once, however the list of jobs shrinks."""
    still_on = f"Its power goes at {clock(times_of(host).start)}, and it is still on for"
    if not any(text.startswith(still_on) for text in host.lane.remarks):
        tell_people(host, f"{still_on} {jobs}.")


class BeforeTheCut(Step, frozen=True):
    """Goes first among a step's bases. The step is passed over where it cannot be done in time."""

    def patience(self, host: Host) -> None:
        return None

    def fault_patience(self, host: Host) -> float:
        return math.inf

    def is_moot(self, host: Host) -> bool:
        return host.notes.not_shut_down or time.time() >= times_of(host).end or bool(other_outages(host))

    def check(self, host: Host) -> Verdict:
        if self.is_moot(host):
            return Done()
        if host.lane.faults and time.time() >= times_of(host).start:
            return self.after_trouble(host, Failure("it does not answer"))
        try:
            verdict = self.look(host)
        except Again as again:
            if host.notes.times_started_over < MOST_STARTS_OVER:
                raise
            return self.after_trouble(host, again)
        except Trouble as trouble:
            return self.after_trouble(host, trouble)
        if isinstance(verdict, Waiting):  # The start changes what is to be done.
            moments = verdict.until, times_of(host).start, times_of(host).end
            verdict.until = min((each for each in moments if each and each > time.time() - 1), default=None)
        return verdict

    def look(self, host: Host) -> Verdict:
        return super().check(host)

    def apply(self, host: Host) -> None:
        try:
            super().apply(host)
        except Failure as failure:
            self.after_trouble(host, failure)

    def after_trouble(self, host: Host, trouble: Trouble) -> Verdict:
        if isinstance(trouble, Fault) and time.time() < times_of(host).start:
            return Waiting(f"it to answer: {trouble}", time.time() + TRY_AGAIN_AFTER)
        host.notes.not_shut_down = True
        tell_people(host, f"It is not shut down for the outage: {trouble}.")
        return Done()


class Announced(Closed, frozen=True):
    """The host takes only the jobs that the outage will not harm.

    With `stops_queue`, an access point starts no job from the lead on, since hosts outside the outage have no
    gate to tell which would end in time.
    """

    def patience(self, host: Host) -> None:
        return None

    def fault_patience(self, host: Host) -> float:
        return math.inf

    def before(self, desired: DesiredState, host: Host) -> None:
        host.note_health_command()
        desired.hold(self.hold(host))

    def hold(self, host: Host) -> Hold:
        times = times_of(host)
        return host.run_hold(
            notice=True,
            fits_until=times.close_at,
            unlimited_until=times.unlimited_until,
            vacatable_until=times.vacate_at if self.preemptable else 0,
            stops_queue=self.stops_queue
            and host.machine.access_point
            and time.time() >= times.unlimited_until,
        )

    def check(self, host: Host) -> Verdict:
        """The watcher keeps the gate in force meanwhile, and brings it to a host that is down just now."""
        times, now = times_of(host), time.time()
        if host.applied != host.desired.serial and now < times.vacate_at:
            try:
                self.apply(host)
            except Failure as failure:
                tell_people(host, f"It goes on taking any job, since {failure}.")
            except Fault:
                pass
        if now < times.vacate_at:
            until = times.unlimited_until if now < times.unlimited_until else times.vacate_at
            return Waiting(f"the outage, at {clock(times.start)}", min(until, times.vacate_at), watched=True)
        host.notes.outage_is_near = True
        return Done()

    def rehearse(self, host: Host) -> Verdict:
        """It is to boot again, on whatever config it has."""
        if problem := config_problem(host):
            raise Failure(problem)
        return Done()


class NoticeInForce(BeforeTheCut, HoldsInForce, frozen=True):
    """The host's gate is in force."""


class DaemonsNoted(BeforeTheCut, Saved, frozen=True):
    """The daemons that run are noted."""

    def after(self, desired: DesiredState, host: Host) -> None:
        if host.notes.found:
            super().after(desired, host)


class SavableJobsVacated(BeforeTheCut, Empty, frozen=True):
    """The jobs that can be saved have been vacated."""

    def look(self, host: Host) -> Verdict:
        if time.time() >= times_of(host).close_at:
            return Done()
        verdict = super().look(host)
        # Those that are left may yet end in time, and one that checkpoints by itself may yet do so.
        host.remarks[:] = [text for text in host.remarks if not text.startswith("Left job")]
        host.lane.remarks = [text for text in host.lane.remarks if not text.startswith("Left job")]
        return verdict


class LastJobsDue(BeforeTheCut, frozen=True):
    """The time by which jobs were to end has come."""

    def look(self, host: Host) -> Verdict:
        due = times_of(host).close_at
        return Done() if time.time() >= due else Waiting(f"the last jobs to end, by {clock(due)}", due)


class ClosedForOutage(BeforeTheCut, Closed, frozen=True):
    """No new job starts on the host."""

    def rehearse(self, host: Host) -> Verdict:
        return Done()


class EmptyForOutage(BeforeTheCut, Empty, frozen=True):
    """No job runs on the host. One that may not be evicted keeps its host on."""

    def look(self, host: Host) -> Verdict:
        verdict = super().look(host)
        if isinstance(verdict, Waiting) and verdict.watched and not verdict.turn:
            warn_that_it_is_on(host, verdict.why)
        return verdict


class LowerTiersOff(BeforeTheCut, frozen=True):
    """The hosts that need this one have been turned off, or time is running out."""

    def look(self, host: Host) -> Verdict:
        times = times_of(host)
        last_moment = times.start - times.margin / (2 * max(1, tier(host.machine)))
        if tier(host.machine) and time.time() < last_moment:
            below = (lane for number in range(tier(host.machine)) for lane in lanes_in_tier(host, number))
            if not all(lane.notes.daemons_off or lane.notes.not_shut_down for lane in below):
                return Waiting("the hosts that need it to be turned off", time.time() + 1)
        return Done()


class QueueQuietForOutage(BeforeTheCut, QueueQuiet, frozen=True):
    """The access point has no job running. One that may not be evicted keeps it on."""

    def at_risk(self, host: Host, jobs: list[Job]) -> list[Job]:
        """A schedd goes on listing, for a while, the jobs that have left hosts which are off."""
        if not jobs:
            return []
        emptied = {host.name, *(name for name, lane in host.peers().items() if lane.notes.daemons_off)}
        left = [
            job for job in jobs if (not job.dagman if job.local else not emptied.issuperset(job.machines))
        ]
        if left and self.eviction.jobs != "evict":
            warn_that_it_is_on(host, listing(left))
        return left


class OffForOutage(BeforeTheCut, Off, frozen=True):
    """Only the master runs."""

    def before(self, desired: DesiredState, host: Host) -> None:
        if not self.is_moot(host) and host.notes.found:
            super().before(desired, host)

    def look(self, host: Host) -> Verdict:
        host.notes.daemons_off = isinstance(verdict := super().look(host), Done)
        return verdict
