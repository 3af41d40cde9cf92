"""The steps of `reconfig`: check the change, make it, and put the old file back if it fails."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from poolkeeper.engine.host import Host
from poolkeeper.engine.step import Done, Leave, Needed, Verdict, Waiting
from poolkeeper.errors import Failure, Fault, Trouble
from poolkeeper.pool.condor.edits import HEADER_LINES
from poolkeeper.steps import effects, rereading
from poolkeeper.steps.editing import SILENCE, Editing, files
from poolkeeper.steps.proof import Proved
from poolkeeper.steps.rehearsal import Rehearsed
from poolkeeper.steps.settings import copy_key, name_copies, own_file
from poolkeeper.values import some

QUICK_FAULT = 2  # One that took longer was a timeout, and is not worth another.
TAKES_EFFECT_IN = 30


class Vetted(Editing, Rehearsed, frozen=True):
    """The host takes commands, and the config that it would read harms no job."""

    @property
    def tries_the_request(self) -> bool:
        return bool(self.edit)

    def check(self, host: Host) -> Verdict:
        if not host.by_ssh:
            raise Failure('its config cannot be checked without ssh, and it has gate = "remote-config"')
        name_copies(host)
        began, is_up = time.monotonic(), False
        try:
            require_answer(host)
            is_up = True
            self.require_config_file(host)
            self.vet(host, host.running(), self.new_text(host))
        except Failure as failure:
            raise failure if self.into else Failure(without_path(str(failure), self.path(host))) from None
        except Fault as fault:
            # On a host that is up, a busy startd may miss one question.
            if (is_up or time.monotonic() - began < QUICK_FAULT) and host.lane.faults < 2:
                raise
            return Leave("absent", f"it does not answer, so nothing was changed there: {fault}")
        return Done()

    def require_config_file(self, host: Host) -> None:
        if self.into and self.into.rpartition("/")[0] != own_file(host, "settings").rpartition("/")[0]:
            disk = files(host).read(["MASTER"], "^LOG$")
            if self.into not in [*disk.sources, *disk.error.replace(",", " ").split()]:
                raise Failure(f"{self.into} is not one of its config files: {some(disk.sources, 10)}")


class Reconfigured(Editing, frozen=True):
    """The daemons run with what the config files say."""

    settles_in: ClassVar[float] = rereading.FOLLOWS_IN

    def check(self, host: Host) -> Verdict:
        if not (host.lane.applied and (sent := host.notes.reread)):
            return Needed()
        with self.undone_on_failure(host):
            if behind := rereading.behind(host, sent, self.edit.names):
                if host.waited > TAKES_EFFECT_IN:
                    raise Failure(f"the reconfig had no effect on {some(behind)}")
                return Needed(f"the reconfig to take effect on {some(behind)}")
            host.running_build()  # It must still take this worker's commands.
            if unheard := effects.unheard(host, sent):
                if host.waited > TAKES_EFFECT_IN:
                    raise Failure(f"the collector no longer hears from {unheard}")
                return Waiting(f"the collector to hear from {unheard}")
            if not self.may_evict:
                effects.require_jobs_unharmed(host)
        for name in sent.need_restart:
            host.remark(f"{name} takes effect only after a restart: poolkeeper restart.")
        return Done()

    def apply(self, host: Host) -> None:
        with self.undone_on_failure(host):
            if (text := self.new_text(host)) is not None:
                files(host).replace(self.path(host), text, copy_key(host, "settings"))
            running = host.running()
            effects.note_jobs(host, running)
            rereading.tell(host, self.vet(host, running), running, self.edit.names)

    @contextmanager
    def undone_on_failure(self, host: Host) -> Iterator[None]:
        try:
            yield
        except Trouble as trouble:
            if isinstance(trouble, Fault) and host.faulting_for < SILENCE / 2:
                raise
            host.notes.sending_reconfig = False
            try:
                outcome = self.undo(host)
            except Trouble as second:
                outcome = f". The change to {self.path(host)} may still be in force: {second}"
            raise Failure(f"{trouble}{outcome}") from None

    def undo(self, host: Host) -> str:
        changed_access = host.notes.reread and host.notes.reread.changes_access
        if (self.edit or changed_access) and self.put_back(host):
            return ". The old file is back"
        return ". Its daemons have their old access settings back, but its files must be mended" * bool(
            changed_access
        )

    def fault_patience(self, host: Host) -> float:
        return host.config.timeouts.unreachable  # It gives up by itself, sooner, so as to put the file back.


class PutBack(Editing, frozen=True):
    """The config file is as it was."""

    def apply(self, host: Host) -> None:
        self.put_back(host)


def require_answer(host: Host) -> None:
    """Only a quick refusal hints at a stale address. Looking for a silent host over ssh takes far longer."""
    began = time.monotonic()
    try:
        if host.machine.address:
            host.condor.build(host.machine.address)
    except Fault:
        if time.monotonic() - began > QUICK_FAULT:
            raise
    host.running_build()


def without_path(complaint: str, path: str) -> str:
    """The host's own file has not been written, so lines are counted in what was asked for."""
    place = rf"{re.escape(path)}, line (\d+)|Line (\d+) while reading config source {re.escape(path)}"
    return re.sub(
        place, lambda at: f"line {int(at[1] or at[2]) - HEADER_LINES} of its own settings", complaint
    )


class ConfigProved(Proved, frozen=True, kw_only=True):
    """A test job has run under the new config.

    If it fails, the old file is put back.
    """

    change: PutBack
    enough: ClassVar[tuple[str, ...]] = ("proved", "unproved")

    def check(self, host: Host) -> Verdict:
        try:
            return super().check(host)
        except Failure as failure:
            try:
                outcome = ". The old file is back" if self.change.put_back(host) else ""
            except Trouble as trouble:
                outcome = f". The change to {self.change.path(host)} may still be in force: {trouble}"
            raise Failure(f"{failure}{outcome}") from None

    def found_no_slot(self, host: Host) -> None:
        host.notes.question = f"the change is unproved, since no slot came free on {host.name}"

    def has_unchanged_hosts(self) -> bool:
        return self.change.into is None  # Every job's starter reads a shared file afresh.
