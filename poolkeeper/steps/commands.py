"""The site's own commands, each run at most once."""

import shlex
from contextlib import suppress
from typing import ClassVar

from poolkeeper.engine.host import Host
from poolkeeper.engine.step import Done, Need, Needed, Step, Verdict, Waiting
from poolkeeper.errors import Failure, Fault, Trouble
from poolkeeper.pool.ssh.shell import Outcome
from poolkeeper.steps.access import note_access
from poolkeeper.steps.checks import complaint
from poolkeeper.steps.gate import ready_to_restart
from poolkeeper.steps.main_config import main_config_digest

LINGER = 2  # A quick command is seen to end on the connection that started it.
KILLED = 128


def marker(host: Host, name: str) -> str:
    """Names one try of a command. A person's retry gets a new one only after the last has failed."""
    run = f"{host.run.id}.{host.run.created:.0f}"  # Numbers repeat if Redis is restored from a copy.
    return f"{host.pool.ledger.site}-{run}-{name}-{host.notes.failed_tries.get(name, 0)}"


def numbered(host: Host, name: str, **fields: str) -> str:
    """A plan may have the same command twice, as steps with the same `fields`. The second is NAME.2."""
    earlier = sum(fields.items() <= step.items() for step in host.earlier_steps)
    return f"{name}.{earlier + 1}" if earlier else name


def count_failed_try(host: Host, name: str) -> None:
    host.notes.failed_tries[name] = host.notes.failed_tries.get(name, 0) + 1


def failed(host: Host, name: str, why: str) -> Failure:
    count_failed_try(host, name)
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
        return numbered(host, self.command, step="Ran", command=self.command)

    def needs(self) -> Need:
        return "empty" if self.when_empty else "nothing"

    def prepare(self, host: Host) -> None:
        if self.command in ("install", "rollback") and host.by_ssh and host.notes.access_rules is None:
            note_access(host)
            host.notes.main_config = main_config_digest(host)
            host.notes.old_build = host.survey().build
            host.save_notes()
        if self.when_empty:
            ready_to_restart(host)  # A package may restart the service.

    def apply(self, host: Host) -> None:
        self.start(host, self.text(host))

    def text(self, host: Host) -> str | None:
        return host.command(self.command) or self.otherwise

    def was_done(self, host: Host, since: float) -> bool:
        return self.outcome(host).status == 0


class Rebooted(Once, frozen=True):
    """The host has rebooted."""

    disrupts: ClassVar[bool] = True
    eager: ClassVar[bool] = True

    def name(self, host: Host) -> str:
        return numbered(host, "reboot", step="Rebooted")

    def patience(self, host: Host) -> float:
        return host.config.timeouts.reboot

    def check(self, host: Host) -> Verdict:
        if self.name(host) not in host.notes.boot_ids:
            return Needed()
        try:
            # The marker alone would not do: a diskless host loses it.
            if host.shell.boot_id(host.machine) != host.notes.boot_ids[self.name(host)]:
                return Done()
            outcome = self.outcome(host)
        except Fault:
            return Waiting("it to come back from its reboot")
        except Trouble as trouble:  # Its sshd may be up before its accounts or home folders are.
            return Waiting(f"it to come back from its reboot ({trouble})")
        if not outcome.started:
            return Needed()
        if outcome.status and outcome.status < KILLED:
            raise failed(host, self.name(host), f"the reboot command failed with {complaint(outcome)}")
        return Waiting("it to go down for its reboot")

    def was_done(self, host: Host, since: float) -> bool:
        if rebooted := self.outcome(host).rebooted:
            host.notes.boot_ids.setdefault(self.name(host), "an earlier boot")  # So that `check` agrees.
        return rebooted

    def gave_up(self, host: Host) -> None:
        """A retry sends the command again, but only if the host is still in the same boot."""
        count_failed_try(host, self.name(host))

    def prepare(self, host: Host) -> None:
        ready_to_restart(host)

    def apply(self, host: Host) -> None:
        if not (command := host.command("reboot")):
            raise Failure("the config has no command named reboot")
        boot_id = host.notes.boot_ids.setdefault(self.name(host), host.shell.boot_id(host.machine))
        host.notes.restarted = True
        host.save_notes()
        # However late this arrives, it reboots no later boot.
        same_boot = f'[ "$(cat /proc/sys/kernel/random/boot_id)" = {shlex.quote(boot_id)} ] || exit 0'
        with suppress(Fault):  # The connection goes down with the host.
            self.start(host, f"{same_boot}\n{command}")
