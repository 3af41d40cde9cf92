"""The site's commands for before and after a run."""

from typing import Literal

from poolkeeper.engine.host import Host
from poolkeeper.engine.records import HOOKED
from poolkeeper.engine.step import Done, Verdict, Waiting
from poolkeeper.errors import Unreachable
from poolkeeper.steps.commands import Once, failed, marker

BLIP = 5


def may_be_a_blip(host: Host) -> bool:
    return host.faulting_for < min(BLIP, host.config.timeouts.unreachable / 2)


class Hooked(Once, frozen=True):
    """The site's command for before or after a run has run.

    With `if_reachable`, a host that ssh cannot reach goes on without it.
    """

    hook: str
    when: Literal["before", "after"]
    if_reachable: bool = False

    def describe(self) -> str:
        return f"The {self.when} command of hook {self.hook} has run"

    def name(self, host: Host) -> str:
        return f"{self.hook}.{self.when}" + (f".{host.run.round}" if host.run.round else "")

    def command(self, host: Host) -> str | None:
        return getattr(host.config.hooks.get(self.hook), self.when, None)

    def check(self, host: Host) -> Verdict:
        host.notes[HOOKED] = True
        if not self.command(host):
            return Done()
        if host.where is None and host.notes.get(self.place_note(host), here := self.place(host)) != here:
            return self.await_elsewhere(host)
        try:
            return super().check(host)
        except Unreachable:
            if host.notes.get("hook begun") or not self.if_reachable or may_be_a_blip(host):
                raise
        del host.notes[HOOKED]
        host.remark(f"Hook {self.hook} did not run, since ssh does not reach it.")
        return Done()

    def place_note(self, host: Host) -> str:
        return f"place of {marker(host, self.name(host))}"

    def place(self, host: Host) -> str:
        """Tells one admin host's markers from another's."""
        key = f"{marker(host, self.name(host))}-place"
        return host.shell.once(
            None, key, "cat /proc/sys/kernel/random/uuid", host.config.timeouts.call
        ).output

    def await_elsewhere(self, host: Host) -> Verdict:
        """Only a worker that has the marker can tell how it stands, and one will take a later look."""
        command = f"the {self.name(host)} command, which was begun on another admin host"
        if host.waited >= self.patience(host):
            raise failed(host, self.name(host), f"no end was seen to {command}. A retry runs it again")
        return Waiting(command)

    def apply(self, host: Host) -> None:
        if host.where is None:
            host.notes[self.place_note(host)] = self.place(host)
        host.notes["hook begun"] = True
        host.save_notes()
        context = f"POOLKEEPER_RUN={host.run.id} POOLKEEPER_WORKFLOW={host.run.request.workflow}"
        self.start(host, f"export {context} POOLKEEPER_POOL={host.pool.name}\n{self.command(host)}")
