"""The site's own commands, each run at most once."""

import shlex
from contextlib import suppress
from typing import ClassVar

from poolkeeper.engine.host import Host
from poolkeeper.engine.step import Done, Needed, Step, Verdict, Waiting
from poolkeeper.errors import Failure, Fault, Trouble
from poolkeeper.hosts.shell import Outcome
from poolkeeper.steps.access import note_access
from poolkeeper.steps.checks import complaint
from poolkeeper.steps.gate import confirm_ready_to_restart

LINGER = 2  # A quick command is seen to end on the connection that started it.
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
        if self.command == "install" and host.by_ssh and "access" not in host.notes:
            note_access(host)
            host.save_notes()
        if self.when_empty:
            confirm_ready_to_restart(host)  # A package may restart the service.
        self.start(host, host.command(self.command) or self.otherwise)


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
        except Trouble as trouble:  # Its sshd may be up before its accounts or home folders are.
            return Waiting(f"it to come back from its reboot ({trouble})")
        if not outcome.started:
            return Needed()
        if outcome.status and outcome.status < KILLED and not outcome.rebooted:
            raise failed(host, "reboot", f"the reboot command failed with {complaint(outcome)}")
        return Waiting("it to go down for its reboot")

    def apply(self, host: Host) -> None:
        if not (command := host.command("reboot")):
            raise Failure("the config has no command named reboot")
        confirm_ready_to_restart(host)
        boot_id = host.notes.setdefault("boot id", host.shell.boot_id(host.machine))
        host.notes["restarted"] = True
        host.save_notes()
        # However late this arrives, it reboots no later boot.
        same_boot = f'[ "$(cat /proc/sys/kernel/random/boot_id)" = {shlex.quote(boot_id)} ] || exit 0'
        with suppress(Fault):  # The connection goes down with the host.
            self.start(host, f"{same_boot}\n{command}")
