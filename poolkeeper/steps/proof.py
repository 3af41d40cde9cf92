"""Proving a host by a real job. Its daemons may be up, and yet it may fail every job that it is given."""

import math
from contextlib import suppress
from typing import ClassVar

from poolkeeper.engine.host import Host
from poolkeeper.engine.model.desired_state import DesiredState
from poolkeeper.engine.step import Done, Step, Verdict, Waiting
from poolkeeper.errors import Failure, Fault, Trouble
from poolkeeper.pool.condor.proof import COULD_NOT_RUN, HostRefusal, Result
from poolkeeper.pool.selection import folded
from poolkeeper.steps import proof_jobs
from poolkeeper.steps.collector import advertise
from poolkeeper.steps.enforcing import enforce_holds
from poolkeeper.steps.gate import HoldsInForce
from poolkeeper.steps.matching import last_cycles
from poolkeeper.steps.proof_jobs import GONE, Unproved, job_name, notes_of, queue_of, together
from poolkeeper.steps.rehearsal import Rehearsed
from poolkeeper.steps.waits import age
from poolkeeper.values import span

ALIKE_FOR = 60  # How many characters two errors must begin with alike. Later ones name their slots.
LOOK_AGAIN_AFTER = 3  # A job that has not started by then may be waiting for something.
ADVERTISE_EVERY = 10


class TestJobFits(Rehearsed, frozen=True):
    """It is known whether the host would take a test job."""

    def check(self, host: Host) -> Verdict:
        """Never a failure. A host that took it before a change, and refuses it afterwards, is broken."""
        if "STARTD" in host.machine.roles and not host.lane.was_changed:
            with suppress(Trouble):
                refusal = proof_jobs.refusal_of(host)
                notes_of(host).fitted_before = refusal is None or refusal.kind in ("busy", "no room")
        return Done()

    def rehearse(self, host: Host) -> Verdict:
        try:
            if "STARTD" in host.machine.roles:
                refusal = proof_jobs.refusal_of(host)
                why = proof_jobs.unmet_submit_requirement(host)
                if why := why or (refusal.why if refusal and refusal.kind in ("policy", "for now") else ""):
                    raise Unproved(f"the site's policy refuses the test job: {why}")
        except Trouble as trouble:
            host.remark(f"It would be unproved, since {trouble}.")
        return Done()


class TestJobAdmitted(HoldsInForce, frozen=True):
    """The host lets the run's test job in."""

    def before(self, desired: DesiredState, host: Host) -> None:
        admit(desired, host)

    def check(self, host: Host) -> Verdict:
        return super().check(host) if host.desired.holds else Done()


def admit(desired: DesiredState, host: Host) -> None:
    if notes_of(host).needs_room and not host.is_held:
        desired.hold(host.run_hold())  # So that its next free slot goes to the test job.
    if desired.holds and "STARTD" in host.machine.roles:
        desired.passes[host.run.id] = proof_jobs.pass_of(host)


class Proved(Step, frozen=True):
    """A test job has run on the host.

    once: One host's proof stands for the whole run.
    required: A host that cannot be proved fails.
    """

    once: bool = False
    required: bool = False
    eager: ClassVar[bool] = True
    enough: ClassVar[tuple[str, ...]] = ("proved",)  # Another host's verdicts that satisfy `once`.

    def patience(self, host: Host) -> float:
        return math.inf  # It gives up by itself.

    def before(self, desired: DesiredState, host: Host) -> None:
        admit(desired, host)

    def after(self, desired: DesiredState, host: Host) -> None:
        desired.passes.pop(host.run.id, None)

    def after_failure(self, desired: DesiredState, host: Host) -> None:
        self.after(desired, host)
        if host.lane.was_changed:
            host.lane.failed_in_stage = host.lane.stage
            desired.explain_hold(host.run.id, f"{host.run_hold().reason}: {host.lane.why}")
        else:
            desired.release_run(host.run.id)  # It was held only to make room.

    def check(self, host: Host) -> Verdict:
        notes = notes_of(host)
        if not notes.access_point and not self.is_wanted(host):
            return Done()
        if host.desired.holds and host.applied != host.desired.serial:
            enforce_holds(host)
        try:
            if not isinstance(verdict := self.look(host), Done):
                return verdict
        except Failure:
            proof_jobs.clear_away(host)
            raise
        except Unproved as why:
            proof_jobs.clear_away(host)
            if self.required:
                raise Failure(f"unproved, since {why}") from None
            notes.verdict = "unproved"
            host.remark(f"Unproved, since {why}.")
            return Done()
        proof_jobs.clear_away(host)
        notes.verdict = "proved"
        host.lane.applied = host.batch.now()
        return Done()

    def is_wanted(self, host: Host) -> bool:
        runs_jobs = host.awaited if host.notes.found else host.machine.roles
        if "STARTD" not in runs_jobs or (host.run.phase == "undo" and notes_of(host).verdict):
            return False
        others = (lane.notes.proving for lane in host.peers().values() if lane.host != host.name)
        return not (self.once and any(each and each.verdict in self.enough for each in others))

    def look(self, host: Host) -> Verdict:
        """Trouble with the access point or the collector is waited out, and is never the host's failure."""
        try:
            outcome = self.follow(host)
        except Unproved:
            raise
        except Fault as fault:
            if age(host, "proof's fault") < host.config.timeouts.unreachable:
                return Waiting(f"another try at its test job: {fault}")
            raise Unproved(f"its test job cannot be followed: {fault}") from None
        except Trouble as trouble:
            raise Unproved(f"no test job can be submitted: {trouble}") from None
        host.notes.first_seen.pop("proof's fault", None)
        if isinstance(outcome, Failure):
            raise outcome
        return outcome

    def follow(self, host: Host) -> Verdict | Failure:
        notes = notes_of(host)
        if host.run.cancelled_by and not host.lane.was_changed:
            return Failure("the run was cancelled before its test job had ended")
        if not notes.access_point:
            if wait := self.while_queue_is_stopped(host):
                return wait
            together(host, "submission", self.submit)
            notes.access_point = queue_of(host).access_point.name
            return Waiting("its test job to start")
        if notes.controls:
            return self.follow_controls(host)
        (result,), waited = proof_jobs.results_of(host), age(host, "test job")
        if result.state == "queued" and (wait := self.while_queue_is_stopped(host)):
            proof_jobs.clear_away(host)
            return wait
        if result is GONE and not host.lane.applied:
            # A worker was lost after it had cleared the job away.
            host.lane.applied, notes.access_point = host.batch.now(), ""
            return Waiting("another test job")
        match result.state:
            case "passed":
                return Done()
            case "disturbed":
                raise Unproved(f"its test job {result.why}")
            case "failed":
                return self.blame(host, f"its test job {result.why}")
            case _ if waited > host.config.timeouts.proof:
                return self.time_is_up(host, result)
            case "queued" if waited > LOOK_AGAIN_AFTER and not result.why:
                return self.while_queued(host, proof_jobs.refusal_of(host))
        return Waiting(f"its test job to {'end' if result.state == 'running' else 'start'}")

    def submit(self, hosts: list[Host]) -> None:
        proof_jobs.submit(hosts[0], {job_name(each): each.name for each in hosts if self.is_wanted(each)})

    def while_queue_is_stopped(self, host: Host) -> Waiting | None:
        """The run that has stopped it, such as a shutdown, may be waiting for this host."""
        name = queue_of(host).access_point.name
        desired = host.batch.shared(f"holds of {name}", lambda: host.pool.ledger.desired([name]))
        if (
            hold := next((h for each in desired.values() for h in each.holds if h.stops_queue), None)
        ) is None:
            return None
        if hold.run == host.run.id or host.pool.ledger.run(hold.run or 0).settled:
            raise Unproved(f"{hold.owner} has stopped the queue of {name}")
        keeps_it_closed = any(each.run == hold.run for each in host.desired.holds)
        if keeps_it_closed and host.pool.ledger.plan(hold.run or 0).turns_pool != "off":
            # An upgrade may drain for days, and has its own proof before the host reopens.
            raise Unproved(f"{hold.owner} has stopped the queue of {name}, and will reopen the host itself")
        return Waiting(f"{hold.owner} to let the queue of {name} start its test job", gives_way=True)

    def while_queued(self, host: Host, refusal: HostRefusal | None) -> Verdict | Failure:
        timeouts, notes = host.config.timeouts, notes_of(host)
        if age(host, "advertised") > ADVERTISE_EVERY:
            del host.notes.first_seen["advertised"]
            with suppress(Trouble):  # A slot that has come free may not be listed so for five minutes.
                advertise(host, host.running("STARTD"))
        if refusal is None:
            host.notes.first_seen.pop("refused", None)
            is_late = age(host, "test job") > timeouts.unreachable
            if is_late and not host.batch.shared("cycles", lambda: last_cycles(host)):
                raise Unproved("no negotiator runs, to match its test job")
            return Waiting("its test job to start")
        if refusal.kind == "busy":
            notes.needs_room = True
            return Waiting("a free slot for its test job")
        is_news = notes.fitted_before and host.lane.was_changed and refusal.kind == "policy"
        if refusal.kind != "no room" and not is_news:
            raise Unproved(f"the site's policy refuses the test job: {refusal.why}")
        # A startd's own checks may take a while to report.
        if age(host, "refused") < (timeouts.start if is_news else timeouts.health):
            return Waiting(f"it to take its test job: {refusal.why}")
        return Failure(f"it {'no longer takes' if is_news else 'cannot take'} the test job: {refusal.why}")

    def time_is_up(self, host: Host, result: Result) -> Verdict | Failure:
        allowed = span(host.config.timeouts.proof)
        if result.why or result.state == "running":
            return self.blame(host, f"its test job {result.why or f'did not end in {allowed}'}")
        if notes_of(host).needs_room:
            self.found_no_slot(host)
            raise Unproved(f"no slot came free in {allowed}")
        if queue_of(host).was_matched(job_name(host)):
            return self.blame(host, f"its test job was matched, and did not start in {allowed}")
        raise Unproved(f"the negotiator did not match its test job in {allowed}")

    def found_no_slot(self, host: Host) -> None:
        pass

    def has_unchanged_hosts(self) -> bool:
        return True

    def blame(self, host: Host, failure: str) -> Verdict | Failure:
        """First the same job is tried on unchanged hosts, if any is free."""
        notes = notes_of(host)
        with suppress(Trouble):
            if COULD_NOT_RUN in failure and host.by_ssh and (error := host.shell.starter_error(host.machine)):
                failure += f". Its starter's log says: {error}"
        with suppress(Trouble):
            if self.has_unchanged_hosts() and (controls := proof_jobs.control_hosts(host)):
                proof_jobs.submit(host, {f"{job_name(host)}-{name}": name for name in controls})
                notes.failure, notes.controls = failure, controls
                return Waiting(f"the same test job on {folded(controls)}, since its own has failed")
        return Failure(failure)

    def follow_controls(self, host: Host) -> Verdict | Failure:
        """The host is cleared only if they all fail as it did, since one may have a fault of its own."""
        notes, results = notes_of(host), proof_jobs.results_of(host)
        failed = [f"its test job {each.why}" for each in results if each.state == "failed"]
        is_alike = all(notes.failure.startswith(why[:ALIKE_FOR]) for why in failed)
        if is_alike and len(failed) == len(results):
            elsewhere = f"{folded(notes.controls)}, which the run has not changed"
            why = f"{notes.failure}, and so did the same job on {elsewhere}"
            host.notes.question = f"{host.name} is unproved, since {why}"
            raise Unproved(why)
        may_yet_fail = all(each.state in ("failed", "queued", "running") for each in results)
        if is_alike and may_yet_fail and age(host, "control") < 2 * host.config.timeouts.unreachable:
            return Waiting(host.lane.why)
        return Failure(notes.failure)


class TestJobWithdrawn(Step, frozen=True):
    """No test job of the run is left in the queue."""

    def check(self, host: Host) -> Verdict:
        proof_jobs.clear_away(host)
        return Done()
