"""Switching hosts off for an outage, and on again afterwards."""

import shlex
import time
from contextlib import suppress
from typing import ClassVar, Literal

from poolkeeper.engine.host import Host
from poolkeeper.engine.model.desired_state import DesiredState
from poolkeeper.engine.step import Done, Leave, Need, Needed, Step, Verdict, Waiting
from poolkeeper.engine.store.keys import key
from poolkeeper.errors import Failure, Fault, Trouble
from poolkeeper.pool.selection import folded
from poolkeeper.steps.checks import complaint
from poolkeeper.steps.commands import marker
from poolkeeper.steps.daemons import has_restarted
from poolkeeper.steps.outage import BeforeTheCut, lanes_in_tier, other_outages, tell_people, tier, times_of
from poolkeeper.values import clock

MOST_TRIES = 3
LOOK_AGAIN_AFTER = 2
LONGEST_PAUSE = 600


def answers(host: Host) -> bool:
    try:
        host.shell.boot_id(host.machine) if host.by_ssh else host.running_build()
    except Fault:
        return False
    except Trouble:
        pass  # It turns us away, so it is on.
    return True


def hold_for_boot(desired: DesiredState, host: Host) -> None:
    """Whatever became of the earlier steps, or of the hold meanwhile, the host must boot closed."""
    desired.hold(host.run_hold(stops_queue=True))


class PoweredOff(BeforeTheCut, frozen=True):
    """The host has been switched off. One that runs a worker is left on, since nothing would wake it."""

    disrupts: ClassVar[bool] = True

    def needs(self) -> Need:
        return "nothing"  # It acts only where the run has just turned the daemons off.

    def before(self, desired: DesiredState, host: Host) -> None:
        hold_for_boot(desired, host)
        desired.powered_off_by = sorted({*desired.powered_off_by, host.run.id})

    def look(self, host: Host) -> Verdict:
        notes, patience = host.notes, host.config.timeouts.unreachable
        workers = host.batch.shared("workers", host.pool.ledger.workers)
        if any(host.machine.may_be(worker.machine) for worker in workers):
            return Done()
        if not (notes.daemons_off and host.by_ssh and host.command("power_off")):
            return Done()
        if notes.power_tries and not answers(host):
            notes.power_tries, notes.powered_off, notes.restarted = 0, True, True
            return Done()
        if notes.power_tries and host.batch.now() - host.lane.applied < patience:
            return Waiting("it to power off", time.time() + LOOK_AGAIN_AFTER)
        if notes.power_tries < MOST_TRIES:
            return Needed("it to power off")
        tell_people(
            host, f"It is still on after {MOST_TRIES} tries of the power_off command. Its daemons are off."
        )
        notes.power_tries = 0
        return Done()

    def apply(self, host: Host) -> None:
        host.notes.power_tries += 1
        host.save_notes()
        name, command = f"power_off.{host.notes.power_tries}", host.command("power_off") or ""
        with suppress(Trouble):  # The connection goes down with the host.
            host.shell.once(host.machine, marker(host, name), command)


class OutageOver(Step, frozen=True):
    """The outage has ended."""

    def patience(self, host: Host) -> None:
        return None

    def check(self, host: Host) -> Verdict:
        if time.time() >= (end := times_of(host).end):
            return Done()
        was_off, host.notes.powered_off = host.notes.powered_off, not answers(host)
        if was_off and not host.notes.powered_off:
            tell_people(host, f"It has booted, though the outage lasts until {clock(end)}. It stays closed.")
        return until_the_end(end)

    def was_done(self, host: Host, since: float) -> bool:
        """Its end may have been brought forward since."""
        times, now = times_of(host), time.time()
        return now >= times.end or (now >= times.start and has_restarted(host, max(since, times.start)))


def until_the_end(end: float) -> Waiting:
    """It gives way, so that an outage which overlaps this one can go through its steps."""
    return Waiting(f"the end of the outage, at {clock(end)}", end, watched=True, gives_way=True)


class LeftToOtherOutage(Step, frozen=True):
    """A host that is in another outage too stays off, and that one brings it back."""

    def before(self, desired: DesiredState, host: Host) -> None:
        desired.powered_off_by = [run for run in desired.powered_off_by if run != host.run.id]
        if other_outages(host):
            desired.release_run(host.run.id)

    def check(self, host: Host) -> Verdict:
        if others := other_outages(host):
            host.remark(f"It stays off for the outage of run {others[0]}, which brings it back.")
            return Leave("done", "")
        return Done()


class PoweredOn(Step, frozen=True):
    """The host is on. It is waited for however long that takes, unless the run is being cancelled."""

    def patience(self, host: Host) -> None:
        return None

    def before(self, desired: DesiredState, host: Host) -> None:
        hold_for_boot(desired, host)

    def check(self, host: Host) -> Verdict:
        notes, now, end = host.notes, time.time(), times_of(host).end
        if now < end and not host.run.cancelled_by:  # It has been amended since.
            notes.power_tries = notes.power_on_at = 0
            return until_the_end(end)
        if not notes.power_tries and (needed := self.still_needed(host)):
            return Waiting(f"{folded(needed)} to be back first", now + LOOK_AGAIN_AFTER)
        if not (notes.power_on_at > now and not notes.power_tries) and answers(host):
            return Done()
        if not notes.power_on_at:
            notes.power_on_at = next_turn(host)
        if now >= notes.power_on_at:
            self.switch_on(host)
        return self.waiting(host)

    def still_needed(self, host: Host) -> list[str]:
        """Central managers come first, then access points. One that is overdue is not waited for."""
        if host.run.phase != "work":
            return []
        above = (lane for number in range(tier(host.machine) + 1, 3) for lane in lanes_in_tier(host, number))
        return [lane.host for lane in above if not (lane.notes.is_back or lane.notes.is_overdue)]

    def switch_on(self, host: Host) -> None:
        notes, pause = host.notes, host.config.timeouts.unreachable
        notes.power_tries += 1
        notes.power_on_at = time.time() + min(LONGEST_PAUSE, pause * notes.power_tries)
        notes.power_failure = ""
        if command := host.config.power.on:
            names = {"POOLKEEPER_HOST": host.name, "POOLKEEPER_SHORT_NAME": host.name.partition(".")[0]}
            exports = " ".join(f"{name}={shlex.quote(value)}" for name, value in names.items())
            folder = shlex.quote(str(path.parent)) if (path := host.pool.config_file.path) else "."
            try:
                outcome = host.shell.attempt(None, f"export {exports}; cd {folder} || exit\n{command}")
                notes.power_failure = complaint(outcome) if outcome.status else ""
            except Trouble as trouble:
                notes.power_failure = str(trouble)

    def waiting(self, host: Host) -> Waiting:
        notes = host.notes
        if not notes.power_tries:
            return Waiting("its turn to be switched on", notes.power_on_at)
        failure = f" (the power-on command failed with {notes.power_failure})" * bool(notes.power_failure)
        if notes.power_tries <= MOST_TRIES:
            return Waiting(f"it to boot{failure}", time.time() + LOOK_AGAIN_AFTER)
        if host.run.cancelled_by:
            raise Failure(f"it has not booted{failure}")
        notes.is_overdue = True
        tell_people(host, "It has not come back from the outage. The run goes on trying.")
        return Waiting(f"it to boot, which is overdue{failure}", notes.power_on_at, gives_way=True)

    def after(self, desired: DesiredState, host: Host) -> None:
        host.notes.is_booting, host.notes.is_overdue = True, False


def next_turn(host: Host) -> float:
    """When it may be switched on. Hosts that all start at once can trip a breaker."""
    ledger, name = host.pool.ledger, key(host.pool.name, "next-power-on")
    while True:
        change, stored = ledger.change(), ledger.redis.get(name)
        turn = max(time.time(), float(stored or 0))
        change.expect("GET", name, gives=stored)
        change.write("SET", name, str(turn + host.config.power.apart))
        if change.commit():
            return turn


class OneIsBack(Step, frozen=True):
    """The pool has a host with this role again. Without one, this host could not be listed or proved."""

    role: Literal["central", "access_point"]

    def patience(self, host: Host) -> None:
        return None

    def check(self, host: Host) -> Verdict:
        if getattr(host.machine, self.role):
            return Done()
        missing = host.batch.shared(self.role, lambda: self.all_if_none_is_back(host))
        return Waiting(f"{folded(missing)} to be back", gives_way=True) if missing else Done()

    def all_if_none_is_back(self, host: Host) -> list[str]:
        away = {
            lane.host for number in (1, 2) for lane in lanes_in_tier(host, number) if not lane.notes.is_back
        }
        machines = host.pool.ledger.machines().values() if away else ()
        named = [each.name for each in machines if getattr(each, self.role) and not each.removed]
        return named if away.issuperset(named) else []


class BackForOthers(Step, frozen=True):
    """The hosts that need this one may be switched on."""

    def check(self, host: Host) -> Verdict:
        host.notes.is_back = True
        return Done()
