"""The site's commands for before and after a run, or a host's own time out in a rolling one."""

import math
import time
from typing import ClassVar, Literal

from poolkeeper.engine.host import Host
from poolkeeper.engine.model.desired_state import DesiredState
from poolkeeper.engine.step import Done, Needed, Verdict, Waiting
from poolkeeper.errors import Failure, Fault, Unreachable
from poolkeeper.steps.commands import Once, failed, marker
from poolkeeper.steps.gate import Released

BLIP = 5


def may_be_a_blip(host: Host) -> bool:
    return host.faulting_for < min(BLIP, host.config.timeouts.unreachable / 2)


class HookRan(Once, frozen=True):
    """The site's command for before or after a run has run.

    With `if_reachable`, a host that ssh cannot reach goes on without it.
    """

    hook: str
    when: Literal["before", "after"]
    if_reachable: bool = False
    shares_host: ClassVar[bool] = True

    def describe(self) -> str:
        return f"The {self.when} command of hook {self.hook} has run"

    def name(self, host: Host) -> str:
        name = f"{self.hook}.{self.when}" + (f".{host.run.round}" if host.run.round else "")
        turn = host.notes.hook_turns.get(self.hook)
        return f"{name}.turn{turn}" if turn else name

    def command(self, host: Host) -> str | None:
        return getattr(host.config.hooks.get(self.hook), self.when, None)

    def check(self, host: Host) -> Verdict:
        host.notes.hooked = True
        is_settled = host.notes.hooks_owed is not None and self.hook not in host.notes.hooks_owed
        if is_settled or not self.command(host):
            return Done()
        if host.where is None and self.was_begun_elsewhere(host):
            return self.await_elsewhere(host)
        try:
            return super().check(host)
        except Unreachable:
            if host.notes.hook_begun or not self.if_reachable or may_be_a_blip(host):
                raise
        host.notes.hooked = False
        host.remark(f"Hook {self.hook} did not run, since ssh does not reach it.")
        return Done()

    def was_begun_elsewhere(self, host: Host) -> bool:
        here = self.place(host)
        return host.notes.begun_on.get(marker(host, self.name(host)), here) != here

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
            host.notes.begun_on[marker(host, self.name(host))] = self.place(host)
        host.notes.hook_begun = True
        host.save_notes()
        self.launch(host)

    def launch(self, host: Host) -> None:
        context = f"POOLKEEPER_RUN={host.run.id} POOLKEEPER_WORKFLOW={host.run.request.workflow}"
        self.start(host, f"export {context} POOLKEEPER_POOL={host.pool.name}\n{self.command(host)}")


class HookBeforeTimeOut(HookRan, frozen=True):
    """The site's command for before a host's time out has run."""

    settles_in: ClassVar[float] = 0

    def check(self, host: Host) -> Verdict:
        if after := left_over(host, self.hook):
            # The loop may be starting that command just now. Once it has run, it cannot follow our `before`.
            try:
                if not isinstance(verdict := after.check(host), Done):
                    return verdict
            except Failure as failure:
                host.remark(f"When it was given back, {failure}.")
            end_turn(host, self.hook)
        owed = host.notes.hooks_owed = host.notes.hooks_owed or {}
        owed.setdefault(self.hook, "")
        if isinstance(verdict := super().check(host), Done):
            owed[self.hook] = self.name(host)
        return verdict

    def apply(self, host: Host) -> None:
        if after := left_over(host, self.hook):
            after.apply(host)
        else:
            super().apply(host)


class HookAfterTimeOut(HookRan, frozen=True):
    """The site's command for after a host's time out has run.

    The host is at work again, and failing it would close it. So a command that fails stays owed: the end of
    the run tries it again, and reports it.
    """

    def check(self, host: Host) -> Verdict:
        try:
            if isinstance(verdict := super().check(host), Needed):
                self.apply(host)  # Here, so that its trouble is caught too.
                host.lane.applied = host.batch.now()
                verdict = super().check(host)
            if isinstance(verdict, Done):
                end_turn(host, self.hook)
            elif host.waited >= host.config.timeouts.command:
                raise Failure("it has not ended")
        except (Failure, Fault) as trouble:
            if isinstance(trouble, Fault) and may_be_a_blip(host):
                raise
            host.remark(f"Hook {self.hook} is left for the end of the run: {trouble}.")
            return Done()
        return verdict

    def patience(self, host: Host) -> float:
        return math.inf


def left_over(host: Host, hook: str) -> HookRan | None:
    """For a host that is not in its time out: the `after` of one that was broken off before any change."""
    has_run = (host.notes.hooks_owed or {}).get(hook) == HookRan(hook, "before").name(host)
    return HookRan(hook, "after") if has_run and not host.lane.was_changed else None


def end_turn(host: Host, hook: str) -> None:
    """If the host goes out again, both commands run again."""
    owed = host.notes.hooks_owed or {}
    owed.pop(hook, None)
    host.notes.hook_turns[hook] = host.notes.hook_turns.get(hook, 0) + 1
    host.outcome = None
    if not owed:
        host.notes.hooked = False


class Expired(Released, frozen=True):
    """The holds whose time has come are gone from the host."""

    def before(self, desired: DesiredState, host: Host) -> None:
        host.notes.hold_changed = True
        drop_expired(desired)


def drop_expired(desired: DesiredState) -> None:
    desired.holds = [hold for hold in desired.holds if hold.until is None or hold.until > time.time()]
