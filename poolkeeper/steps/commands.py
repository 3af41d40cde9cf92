"""The site's own commands, each run at most once, and the proof that they worked."""

import re
import shlex
from contextlib import suppress
from typing import ClassVar, Literal

from poolkeeper.condor.facts import short_build, version
from poolkeeper.engine.host import Host
from poolkeeper.engine.records import HOOKED
from poolkeeper.engine.step import Done, Needed, Step, Verdict, Waiting
from poolkeeper.errors import Failure, Fault
from poolkeeper.hosts.shell import Outcome
from poolkeeper.steps.checks import complaint
from poolkeeper.steps.emptying import confirm_empty

LINGER = 2  # A quick command is seen to end on the connection that started it.
NEXT_MAJOR = {10: 23}  # HTCondor went from 10 to 23, and by years from there.
KILLED = 128


def marker(host: Host, name: str) -> str:
    """Names one try of a command. A person's retry gets a new one only after the last has failed."""
    run = f"{host.run.id}.{host.run.created:.0f}"  # Numbers repeat if Redis is restored from a copy.
    return f"{host.pool.ledger.site}-{run}-{name}-{host.notes.get(f'tries of {name}', 0)}"


def failed(host: Host, name: str, why: str) -> Failure:
    host.notes[f"tries of {name}"] = host.notes.get(f"tries of {name}", 0) + 1
    return Failure(why)


class Once(Step, frozen=True):
    """A command has run to a good end."""

    def name(self, host: Host) -> str:
        raise NotImplementedError

    def start(self, host: Host, command: str | None) -> None:
        if not command:
            raise Failure(f"the config has no command named {self.name(host)}")
        host.outcome = host.shell.once(host.where, marker(host, self.name(host)), command, LINGER)

    def outcome(self, host: Host) -> Outcome:
        return host.outcome or host.shell.once(host.where, marker(host, self.name(host)))

    def patience(self, host: Host) -> float:
        return host.config.timeouts.command

    def check(self, host: Host) -> Verdict:
        name, outcome = self.name(host), self.outcome(host)
        if not outcome.started:
            return Needed()
        if outcome.running:
            return Waiting(f"the {name} command to end")
        if outcome.status is None:
            raise failed(
                host, name, f"the {name} command was cut short. Look at the host: a retry runs it again"
            )
        if outcome.status != 0:
            raise failed(host, name, f"the {name} command failed with {complaint(outcome)}")
        return Done()


class Ran(Once, frozen=True):
    """The site's command has run. `otherwise` stands in if the config has none by that name."""

    command: str
    when_empty: bool = True
    otherwise: str | None = None
    disrupts: ClassVar[bool] = True

    def describe(self) -> str:
        return f"The {self.command} command has run"

    def name(self, host: Host) -> str:
        return self.command

    def apply(self, host: Host) -> None:
        if self.when_empty:
            confirm_empty(host)
        self.start(host, host.command(self.command) or self.otherwise)


class Hooked(Once, frozen=True):
    """The site's command for before or after a run has run."""

    hook: str
    when: Literal["before", "after"]

    def describe(self) -> str:
        return f"The {self.when} command of hook {self.hook} has run"

    def name(self, host: Host) -> str:
        return f"{self.hook}.{self.when}" + (f".{host.run.round}" if host.run.round else "")

    def command(self, host: Host) -> str | None:
        return getattr(host.config.hooks.get(self.hook), self.when, None)

    def check(self, host: Host) -> Verdict:
        host.notes[HOOKED] = True
        return super().check(host) if self.command(host) else Done()

    def apply(self, host: Host) -> None:
        host.save_notes()
        context = f"POOLKEEPER_RUN={host.run.id} POOLKEEPER_WORKFLOW={host.run.request.workflow}"
        self.start(host, f"export {context} POOLKEEPER_POOL={host.pool.name}\n{self.command(host)}")


class Rebooted(Once, frozen=True):
    """The host has rebooted."""

    disrupts: ClassVar[bool] = True
    eager: ClassVar[bool] = True

    def name(self, host: Host) -> str:
        return "reboot"

    def patience(self, host: Host) -> float:
        return host.config.timeouts.reboot

    def check(self, host: Host) -> Verdict:
        if "boot id" not in host.notes:
            return Needed()
        try:
            # The marker alone would not do: a diskless host loses it.
            if host.shell.boot_id(host.machine) != host.notes["boot id"]:
                return Done()
            outcome = self.outcome(host)
        except Fault:
            return Waiting("it to come back from its reboot")
        if not outcome.started:
            return Needed()
        if outcome.status and outcome.status < KILLED and not outcome.rebooted:
            raise failed(host, "reboot", f"the reboot command failed with {complaint(outcome)}")
        return Waiting("it to go down for its reboot")

    def apply(self, host: Host) -> None:
        confirm_empty(host)
        boot_id = host.notes.setdefault("boot id", host.shell.boot_id(host.machine))
        host.notes["restarted"] = True
        host.save_notes()
        # However late this arrives, it reboots no later boot.
        same_boot = f'[ "$(cat /proc/sys/kernel/random/boot_id)" = {shlex.quote(boot_id)} ] || exit 0'
        with suppress(Fault):  # The connection goes down with the host.
            self.start(host, f"{same_boot}\n{host.command('reboot')}")


class NewBuild(Step, frozen=True):
    """A new build is installed, and the host's config parses under it.

    A host on one of the builds `ahead` had been upgraded before the run, so it need not change.
    """

    to: str | None = None
    skip_major: bool = False
    ahead: list[str] = []

    def check(self, host: Host) -> Verdict:
        installed, before = host.survey().build, host.notes["build"]
        if not installed.startswith("$CondorVersion"):
            raise failed(host, "install", f"condor_version does not work after the install: {installed}")
        if self.to and not is_version(installed, self.to):
            raise failed(host, "install", f"it ended on {short_build(installed)}, not on {self.to}")
        if installed == before:
            if not self.to and installed not in self.ahead:
                raise failed(
                    host, "install", f"the install command changed nothing: still {short_build(before)}"
                )
            host.remark(f"Already on {short_build(installed)}: the install changed nothing.")
        if skips_major(before, installed) and not self.skip_major:
            raise Failure(
                f"the install skipped a major version, from {version(before)} to {version(installed)}"
            )
        if problem := host.config_problem():
            raise Failure(f"under the new build, {problem}")
        host.notes["installed"] = installed
        return Done()


class ReadyForMajor(Step, frozen=True):
    """HTCondor's own check for a new major version passes, where it is installed."""

    to: str

    def check(self, host: Host) -> Verdict:
        if major(self.to) <= major(host.running_build()):
            return Done()
        # Its standing warnings count as failures, on any host. PY-API is one that it does not mark as such.
        outcome = host.shell.attempt(host.machine, "condor_upgrade_check --no-warnings --ignore PY-API")
        # It exits 0 whatever it finds, and otherwise only if it is absent or cannot run.
        if outcome.status:
            host.remark("condor_upgrade_check does not run there.")
        elif not re.search("No issues found|no known incompatibilities", outcome.output):
            objection = " ".join(outcome.output.partition("To ask any questions")[0].split())
            raise Failure(f"condor_upgrade_check objects: {objection} Mend that, or leave out --to")
        return Done()


def is_version(build: str, wanted: str) -> bool:
    """24 and 24.0 match 24.0.3. So does the package's whole id."""
    return wanted == short_build(build) or f"{version(build)}.".startswith(f"{wanted}.")


def major(build: str) -> int:
    found = re.search(r"\d+", build)
    return int(found[0]) if found else 0


def skips_major(old: str, new: str) -> bool:
    return major(old) > 0 and major(new) > NEXT_MAJOR.get(major(old), major(old) + 1)
