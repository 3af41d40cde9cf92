"""The steps that reverse an install, and a change of holds."""

import shlex

from poolkeeper.engine.host import Host
from poolkeeper.engine.model.desired_state import DesiredState, Hold
from poolkeeper.engine.step import Done, Step, Verdict
from poolkeeper.errors import Failure
from poolkeeper.pool.condor.facts import short_build, version
from poolkeeper.steps.access import keep_access
from poolkeeper.steps.commands import Ran, failed
from poolkeeper.steps.gate import AskedByPerson
from poolkeeper.steps.rehearsal import Rehearsed
from poolkeeper.steps.soundness import require_sound_config


def builds_of(host: Host, run: int) -> tuple[str, str]:
    """What the run found on the host, and what it left, if it got as far as to look."""
    lanes = host.batch.shared("undone", lambda: host.pool.ledger.lanes(run, hosts=host.batch.names))
    notes = lanes[host.name].notes
    return notes.old_build, notes.installed or notes.ended_on


class NotUpgradedSince(Rehearsed, frozen=True):
    """The host has the build that the run left on it."""

    run: int

    def check(self, host: Host) -> Verdict:
        old, new = builds_of(host, self.run)
        if new and (present := host.survey().build) not in (old, new):
            raise Failure(f"it has been given {short_build(present)} since, and an undo would lose that")
        return Done()


class RolledBack(Ran, frozen=True, kw_only=True):
    """The site's rollback command has run."""

    run: int

    def text(self, host: Host) -> str | None:
        old, _ = builds_of(host, self.run)
        settings = {"POOLKEEPER_OLD_VERSION": version(old), "POOLKEEPER_OLD_PACKAGE": short_build(old)}
        exports = " ".join(f"{name}={shlex.quote(value)}" for name, value in settings.items())
        return (command := host.command(self.command)) and f"export {exports}\n{command}"


class OldBuild(Step, frozen=True):
    """The build from before the run is installed again."""

    run: int

    def check(self, host: Host) -> Verdict:
        old, installed = builds_of(host, self.run)[0], host.survey().build
        if installed != old:
            why = f"the rollback command left {short_build(installed)}, and not {short_build(old)}"
            raise failed(host, "rollback", why)
        keep_access(host)
        require_sound_config(host)
        host.notes.installed = installed
        return Done()

    def after(self, desired: DesiredState, host: Host) -> None:
        desired.release_run(self.run)  # The undo's own hold keeps it closed until it is proved.


class HoldsRestored(AskedByPerson, frozen=True):
    """The host's holds are as they were before the run."""

    owner: str | None  # Whose hold goes.
    holds: dict[str, list[Hold]]  # Those that come back, by host.

    def before(self, desired: DesiredState, host: Host) -> None:
        if not host.lane.since:
            host.notes.hold_changed = True
            desired.holds = desired.others(self.owner or "")
            for hold in self.holds.get(host.name, ()):
                desired.hold(hold)
