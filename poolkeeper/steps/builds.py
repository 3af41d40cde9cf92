"""Which build a host may move to, and the proof that it has."""

import re

from poolkeeper.engine.host import Host
from poolkeeper.engine.step import Done, Step, Verdict
from poolkeeper.errors import Failure
from poolkeeper.pool.condor.facts import short_build, version
from poolkeeper.steps.access import keep_access
from poolkeeper.steps.commands import failed
from poolkeeper.steps.main_config import require_main_config_kept
from poolkeeper.steps.rehearsal import Rehearsed
from poolkeeper.steps.soundness import require_sound_config

NEXT_MAJOR = {10: 23}  # HTCondor went from 10 to 23, and by years from there.


class NewBuild(Step, frozen=True):
    """A new build is installed, and its daemons start on the host's config.

    A host on one of the builds `ahead` had been upgraded before the run, so it need not change. Nor need
    one on a build that was not among those `planned` for, since another run has upgraded it meanwhile.
    """

    to: str | None = None
    skip_major: bool = False
    ahead: list[str] = []
    planned: list[str] = []

    def check(self, host: Host) -> Verdict:
        installed, before = host.survey().build, host.found.build
        if not installed.startswith("$CondorVersion"):
            raise failed(host, "install", f"condor_version does not work after the install: {installed}")
        if self.to and not is_version(installed, self.to):
            raise failed(host, "install", f"it ended on {short_build(installed)}, not on {self.to}")
        if installed == before:
            is_ahead = installed in self.ahead or (self.planned and installed not in self.planned)
            if not (self.to or is_ahead):
                raise failed(
                    host, "install", f"the install command changed nothing: still {short_build(before)}"
                )
            host.remark(f"Already on {short_build(installed)}: the install changed nothing.")
        if skips_major(before, installed) and not self.skip_major:
            raise Failure(
                f"the install skipped a major version, from {version(before)} to {version(installed)}"
            )
        keep_access(host)
        require_main_config_kept(host)
        try:
            require_sound_config(host)
        except Failure as failure:
            raise Failure(f"under the new build, {failure}") from None
        host.notes.installed = installed
        return Done()


class ReadyForMajor(Rehearsed, frozen=True):
    """HTCondor's own check for a new major version passes, where it is installed."""

    to: str

    def check(self, host: Host) -> Verdict:
        if major(self.to) <= major(host.running_build()):
            return Done()
        # Its standing warnings count as failures, on any host. PY-API is one that it does not mark as such.
        outcome = host.shell.attempt(host.machine, "condor_upgrade_check --no-warnings --ignore PY-API")
        # It exits 0 whatever it finds, and otherwise only if it is absent or cannot run.
        if outcome.status or not outcome.output:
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
