"""Waiting for jobs to leave a host, and vacating those that the request allows."""

import time
from contextlib import suppress
from typing import ClassVar

from poolkeeper.engine.execute.guards import closed_startds, require_hold
from poolkeeper.engine.host import Host
from poolkeeper.engine.schedule.limits import moved_gate
from poolkeeper.engine.step import Done, Need, Needed, Step, Verdict, Waiting
from poolkeeper.errors import Failure, Fault
from poolkeeper.pool.condor.facts import Startd
from poolkeeper.pool.condor.job import Job
from poolkeeper.steps.dependent import noting_deadlock
from poolkeeper.steps.eviction import Eviction, ending, listing
from poolkeeper.steps.gate import move_gate
from poolkeeper.steps.prompting import prompt_schedds
from poolkeeper.steps.vacating import report_lost_jobs, vacate_at_schedd
from poolkeeper.steps.waits import age
from poolkeeper.values import counted

NEWS_OF_LEAVING = 30  # How long a schedd gets to hear that a job has left its host.
DAGMAN_REACTS_IN = 11  # Two of its stock intervals between looks at the jobs' log.
CHECKPOINT_MISSING = "The checkpoint of job {} did not arrive."
AT_REST = "DAGs at rest"
VACATE_AGAIN = 900  # Longer than the stock MachineMaxVacateTime.


def closed_at(host: Host) -> float:
    hold = host.desired.of_run(host.run.id)
    return max(hold.since if hold else 0, host.lane.due_by, host.run.evict_after_set)


def prompt_for_vacated(host: Host) -> None:
    """Unprompted, a vacated job can sit Idle for minutes beside open hosts."""
    addresses, host.notes.schedds_to_prompt = host.notes.schedds_to_prompt, []
    if addresses:
        with suppress(Fault):
            prompt_schedds(host, [ad for ad in host.condor.ads("SCHEDD") if ad.address in addresses])


class Empty(Step, frozen=True):
    """No job runs on the host.

    `only_from` narrows that to one access point's jobs. With `leaves`, the jobs that may not be evicted are
    named and left. With `for_now`, whatever can be cleared at the last moment may stay. With `gives_back`,
    the run reopens its hosts rather than wait for a job that needs them. With `backfill`, the time by which
    new jobs must end follows the jobs that are waited for.
    """

    eviction: Eviction
    only_from: str | None = None
    leaves: bool = False
    for_now: bool = False
    preemptable: bool = False
    gives_back: bool = False
    backfill: bool = False
    settles_in: ClassVar[float] = 0.5
    shares_host: ClassVar[bool] = True

    def reaches(self) -> Need:
        return "nothing" if self.leaves else "empty"

    def patience(self, host: Host) -> None:
        return None

    def check(self, host: Host) -> Verdict:
        startds, now = closed_startds(host), time.time()
        jobs, sent = self.jobs(host, startds), host.notes.vacate_sent
        if wanted := self.to_vacate(host, jobs):
            has_turn = host.lane.turn == "held"
            return (
                Needed()
                if has_turn
                else Waiting(f"its turn to vacate {listing(wanted)}", turn=True, watched=True)
            )
        if leaving := [job for job in jobs if sent.get(job.start)]:
            return Waiting(f"the vacating of {listing(leaving)}", turn=True)
        if unheard := self.unheard_of(host):
            return Waiting(f"the checkpoint of {listing(unheard)}", turn=True)
        if host.notes.schedds_to_prompt:
            report_lost_jobs(host)
        prompt_for_vacated(host)
        if jobs and self.leaves and self.eviction.evict_after is None:
            if not self.only_from:
                for job in jobs:
                    host.remark(f"Left job {job.label} running, as --jobs {self.eviction.jobs} asks.")
            return Done()
        if jobs and self.new_fits_until(host, jobs) is not None:
            return Needed("its gate to follow its jobs")
        if jobs:
            waiting = Waiting(listing(jobs) + ending(jobs), self.next_chance(host, jobs, now), watched=True)
            return noting_deadlock(host, jobs, waiting, self.eviction) if self.gives_back else waiting
        if self.leaves or self.for_now or not any(startd.claimed for startd in startds.values()):
            return Done()
        return Needed("its last claim to be released")

    def apply(self, host: Host) -> None:
        startds = closed_startds(host)
        slots = {slot.name: (address, slot) for address, startd in startds.items() for slot in startd.claimed}
        for address, slot in slots.values():
            if slot.idle and not self.for_now:
                host.condor.vacate_slot(address, slot.name)
        if self.backfill and (fits_until := self.new_fits_until(host, self.jobs(host, startds))) is not None:
            move_gate(host, fits_until)
        jobs = self.to_vacate(host, self.jobs(host, startds)) if host.lane.turn == "held" else []
        if not jobs:
            return
        expected = host.notes.checkpoints
        expected |= {job.start: job for job in jobs if job.schedd}
        host.save_notes()
        by_job = {slot.job: (address, slot) for address, slot in slots.values()}
        for job in jobs:
            address, slot = by_job[job.id]
            # Asked of the startd, a slot with retirement time would only retire, and evict at a bad moment.
            if not (job.schedd and vacate_at_schedd(host, job, insist=slot.retirement > 0)):
                if slot.retirement > 0:
                    host.remark(
                        f"Job {job.label} is waited for: it has retirement time, and its schedd denies us."
                    )
                    host.notes.vacate_sent.pop(job.start, None)
                    host.notes.vacate_denied[job.start] = time.time()
                    expected.pop(job.start, None)
                    continue
                host.condor.vacate_slot(address, slot.name)
            host.notes.vacate_sent[job.start] = time.time()
            host.notes.schedds_to_prompt.append(job.schedd)
            host.remark(f"Vacated job {job.label}.")

    def jobs(self, host: Host, startds: dict[str, Startd]) -> list[Job]:
        return [
            job
            for job in dict.fromkeys(host.jobs(startds))  # A parallel job may have several slots.
            if self.only_from in (None, job.access_point) and not (self.for_now and self.is_filler(host, job))
        ]

    def new_fits_until(self, host: Host, jobs: list[Job]) -> float | None:
        """None if the gate stays. An access point's always does, since its schedd would need a reconfig."""
        hold, plan = host.desired.of_run(host.run.id), host.batch.plan
        rolling = plan.stages[host.lane.stage].rolling if plan else None
        if not (self.backfill and hold and rolling) or host.machine.access_point:
            return None
        bets = host.run.request.window is None  # A lost bet could cost the host its window.
        moved = moved_gate(time.time(), hold.fits_until, closed_at(host), jobs, host.lane, rolling, bets)
        return None if moved == hold.fits_until else moved

    def is_filler(self, host: Host, job: Job) -> bool:
        return job.preemptable and (self.preemptable or any(hold.preemptable for hold in host.desired.holds))

    def to_vacate(self, host: Host, jobs: list[Job]) -> list[Job]:
        now, tried = time.time(), host.notes.vacate_denied | host.notes.vacate_sent
        deadline = self.eviction.deadline(closed_at(host))
        overdue, due = deadline is not None and now >= deadline, now >= host.lane.due_by
        return [
            job
            for job in jobs
            if overdue or self.is_filler(host, job) or (due and self.eviction.allows(job, now))
            if tried.get(job.start, 0) < now - VACATE_AGAIN
        ]

    def next_chance(self, host: Host, jobs: list[Job], now: float) -> float | None:
        """When the policy may change its mind, which no event will tell."""
        times = [self.eviction.deadline(closed_at(host)), host.lane.due_by]
        if self.eviction.jobs == "checkpoint" and any(job.self_checkpoints or not job.schedd for job in jobs):
            times.append(now + max(1, self.eviction.max_loss / 4))
        return min((each for each in times if each and each > now), default=None)

    def unheard_of(self, host: Host) -> list[Job]:
        """An empty host proves neither that a vacated job saved its work nor that it will run again."""
        expected, unheard = host.notes.checkpoints, []
        for start, job in list(expected.items()):
            try:
                arrived = host.condor.checkpoint_arrived(job)
            except Fault:
                arrived = None
            in_doubt = arrived is None or (job.sends_files_on_evict and not arrived)
            if in_doubt and age(host, f"{start} left") < (NEWS_OF_LEAVING if arrived is None else 2):
                unheard.append(job)
                continue
            if job.sends_files_on_evict and not arrived:
                host.remark(CHECKPOINT_MISSING.format(job.label))
            host.notes.vacated[start] = job
            del expected[start]
        return unheard


class QueueQuiet(Step, frozen=True):
    """Every job of the access point would survive its restart.

    With `for_long` it may stay off for longer than jobs' leases, so it waits for all that it has elsewhere.
    With `for_good` it waits for every running job. `gives_back` is as for `Empty`.
    """

    eviction: Eviction
    for_long: bool = False
    for_good: bool = False
    gives_back: bool = False

    def patience(self, host: Host) -> None:
        return None

    def check(self, host: Host) -> Verdict:
        require_hold(host)
        now, deadline = time.time(), self.eviction.deadline(closed_at(host))
        jobs = [job for schedd in host.running("SCHEDD").values() for job in host.condor.jobs(schedd.address)]
        at_risk = self.at_risk(host, jobs)
        host.notes.may_be_lost = [job.start for job in jobs if not (job.survives_restart or job in at_risk)]
        if self.eviction.jobs == "evict" or (deadline is not None and now >= deadline):
            host.notes.may_be_lost = [job.start for job in jobs if job.local or not job.survives_restart]
            for job in at_risk:
                host.remark(f"Job {job.label} was not waited for.")
        elif at_risk:
            host.notes.first_seen[AT_REST] = host.waited
            waiting = Waiting(listing(at_risk) + ending(at_risk), deadline)
            return noting_deadlock(host, at_risk, waiting, self.eviction) if self.gives_back else waiting
        elif self.for_long and (left := self.lately_left(host, jobs)):
            return Waiting(f"its schedd to let go of {listing(left)}", now + 1)
        elif host.by_ssh and any(job.dagman for job in jobs):
            return self.dags_at_rest(host, now)
        return Done()

    def at_risk(self, host: Host, jobs: list[Job]) -> list[Job]:
        if self.for_good:
            return [job for job in jobs if not job.dagman]
        if not self.for_long:
            return [job for job in jobs if not job.survives_restart]
        machines = {name for job in jobs if not job.local for name in job.machines}
        live = {name for name in machines if may_have_jobs(host, name)}
        return [job for job in jobs if (not job.dagman if job.local else live.intersection(job.machines))]

    def lately_left(self, host: Host, jobs: list[Job]) -> list[Job]:
        """A schedd that stops while it takes a job for running waits out its lease on coming back."""
        left = [job for job in jobs if not job.local]
        return left if left and age(host, "jobs left") < NEWS_OF_LEAVING else []

    def dags_at_rest(self, host: Host, now: float) -> Verdict:
        """A script would be killed and run again, and DAGMan starts the next soon after a job ends."""
        if scripts := host.shell.dag_scripts(host.machine):
            host.notes.first_seen[AT_REST] = host.waited
            return Waiting(counted(scripts, "DAG script"), now + 1)
        if self.for_long and age(host, AT_REST) < DAGMAN_REACTS_IN:
            return Waiting("its DAGs to come to rest", now + 1)
        return Done()


def may_have_jobs(access_point: Host, name: str) -> bool:
    """A schedd goes on listing jobs that have left a host which the run emptied, or whose startd is gone.

    A silent host may be running them still. If it is dead, the schedd drops them when their leases end.
    """
    lane = access_point.peers().get(name)
    if lane is None:
        return True
    if lane.open and lane.is_out and lane.stage >= access_point.lane.stage:
        return False
    try:
        return bool(access_point.peer(access_point.pool.ledger.machines([name])[name]).running("STARTD"))
    except Fault:
        return True


class Drained(Step, frozen=True):
    """The jobs that ran on the host have ended."""

    def patience(self, host: Host) -> None:
        return None

    def check(self, host: Host) -> Verdict:
        if not host.desired.gate_holds:
            raise Failure("it was put back online before it was empty")
        fillers = all(hold.preemptable for hold in host.desired.gate_holds)
        jobs = [job for job in host.jobs(host.startds()) if not (fillers and job.preemptable)]
        return Waiting(listing(jobs) + ending(jobs), watched=True) if jobs else Done()
