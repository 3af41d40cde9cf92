"""Plays cases, one after another on a pool for as long as that passes."""

import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sandbox.sites.design import Case
from sandbox.sites.judge import Judge, harm_to
from sandbox.sites.site import POOL_TROUBLE, Site, keep_logs, running_site
from sandbox.sites.trial import RunFailed, Trial
from sandbox.sites.workflows import WORKFLOWS


@dataclass(frozen=True)
class Outcome:
    case: Case
    faults: list[str]
    seconds: float


def play_in_turn(cases: Sequence[Case], logs: Path, without: str | None = None) -> Generator[Outcome]:
    """The cases have the same shapes and version. After one that fails, the rest get a fresh pool."""
    waiting = list(cases)
    while waiting:
        try:
            with running_site(waiting[0].shapes, waiting[0].version, without) as site:
                while waiting:
                    began = time.monotonic()
                    faults = play(waiting[0], site, logs / waiting[0].name)
                    yield Outcome(waiting.pop(0), faults, time.monotonic() - began)
                    if faults:
                        break
        except POOL_TROUBLE as error:
            if not waiting:
                raise
            yield Outcome(waiting.pop(0), [f"the sandbox could not host its pool: {error}"], 0)


def play(case: Case, site: Site, logs: Path) -> list[str]:
    trial = Trial(site, case.kinds)
    try:
        trial.fill()
        judge = Judge(site)
        WORKFLOWS[case.workflow](trial)
        trial.release_all()
        faults = judge.verdict(trial.jobs, trial.transcript)
    except (RunFailed, *POOL_TROUBLE) as error:
        harm = [fault for job in trial.jobs for fault in harm_to(job, trial.transcript, ended=False)]
        faults = [str(error), *harm]
    if faults:
        keep_logs(site.lab, site.keeper, logs, "\n".join([str(case), *faults, "", trial.transcript]))
    return faults
