"""Switching hosts off for an outage, and on again afterwards."""

import shlex
import time
from contextlib import suppress
from typing import ClassVar

from poolkeeper.engine.host import Host
from poolkeeper.engine.model.desired_state import DesiredState
from poolkeeper.engine.step import Done, Leave, Need, Needed, Step, Verdict, Waiting
from poolkeeper.engine.store.keys import key
from poolkeeper.errors import Fault, Trouble
from poolkeeper.pool.selection import folded
from poolkeeper.steps.checks import complaint
from poolkeeper.steps.commands import marker
from poolkeeper.steps.outage import BeforeTheCut, other_tiers, tell_people, times_of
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
    """The host has been switched off. Those in `left_on` run a worker, and nothing would wake them."""

    left_on: list[str] = []
    disrupts: ClassVar[bool] = True

    def needs(self) -> Need:
        return "nothing"  # It acts only where the run has just turned the daemons off.

    def before(self, desired: DesiredState, host: Host) -> None:
        hold_for_boot(desired, host)
        desired.powered_off_by = sorted({*desired.powered_off_by, host.run.id})

    def look(self, host: Host) -> Verdict:
        notes, patience = host.notes, host.config.timeouts.unreachable
        if host.name in self.left_on or not (notes.daemons_off and host.by_ssh and host.command("power_off")):
            return Done()
        if notes.power_tries and not answers(host):
            notes.power_tries, notes.powered_off = 0, True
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
        if host.notes.powered_off and answers(host):
            host.notes.powered_off = False
            tell_people(host, f"It has booted, though the outage lasts until {clock(end)}. It stays closed.")
        # It gives way, so that an outage which overlaps this one can go through its steps.
        return Waiting(f"the end of the outage, at {clock(end)}", end, watched=True, gives_way=True)


class LeftToOtherOutage(Step, frozen=True):
    """A host that is in another outage too stays off, and that one brings it back."""

    def before(self, desired: DesiredState, host: Host) -> None:
        desired.powered_off_by = [run for run in desired.powered_off_by if run != host.run.id]
        if desired.powered_off_by:
            desired.release_run(host.run.id)

    def check(self, host: Host) -> Verdict:
        if others := host.desired.powered_off_by:
            host.remark(f"It stays off for the outage of run {others[0]}, which brings it back.")
            return Leave("done", "")
        return Done()


class PoweredOn(Step, frozen=True):
    """The host is on. It is waited for however long that takes, unless the run is being cancelled."""

    def patience(self, host: Host) -> float | None:
        return None if host.run.phase == "work" else host.config.timeouts.reboot

    def before(self, desired: DesiredState, host: Host) -> None:
        hold_for_boot(desired, host)

    def check(self, host: Host) -> Verdict:
        notes, now = host.notes, time.time()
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
        if host.run.phase != "work" or host.waited > host.config.timeouts.reboot:
            return []
        return [lane.host for above, lane in other_tiers(host) if above > 0 and not lane.notes.is_back]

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
        if notes.power_tries > MOST_TRIES:
            tell_people(host, "It has not come back from the outage. The run goes on trying.")
            return Waiting(f"it to boot, which is overdue{failure}", notes.power_on_at)
        return Waiting(f"it to boot{failure}", time.time() + LOOK_AGAIN_AFTER)

    def after(self, desired: DesiredState, host: Host) -> None:
        host.notes.restarted = host.notes.restarted or bool(host.notes.power_tries)
        host.notes.is_booting = True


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


class BackForOthers(Step, frozen=True):
    """The hosts that need this one may be switched on."""

    def check(self, host: Host) -> Verdict:
        host.notes.is_back = True
        return Done()
