"""Runs poolkeeper's commands on a site that is busy with jobs, and plays the part of the jobs' owner."""

import re
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress

from redis import RedisError

from poolkeeper.config import ConfigFile
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.requests import views
from poolkeeper.service import redis_url
from sandbox import Keeper, jobs
from sandbox.jobs import Dag, Job
from sandbox.sites.kinds import KINDS, flocked_away, names, parts
from sandbox.sites.shapes import FLOCKING
from sandbox.sites.site import Site

LONGEST_RUN = 600
# Long enough for a run that waits for one job to hit another, or for a job to get past a gate.
ENDS_AFTER = 4


class RunFailed(Exception):
    """A command failed, hung or did not do its work."""


def ledger_of(keeper: Keeper) -> Ledger:
    return Ledger(redis_url(ConfigFile(keeper.config_file).current()), "main")


class Trial:
    def __init__(self, site: Site, kinds: Sequence[str]) -> None:
        self.site, self.lab = site, site.lab
        self.jobs: list[Job] = []
        self.transcript = ""
        self._kinds = {kind: KINDS[kind] for kind in kinds}
        if FLOCKING in site.shapes:
            self._kinds["flocked-away"] = flocked_away
        self._latest: dict[str, Job] = {}
        self._has_latecomers = False
        self._ledger = ledger_of(site.keeper)

    def fill(self) -> None:
        """Have a job of each kind running, in place of any that has been let go."""
        for kind, submit in self._kinds.items():
            if kind not in self._latest or self._latest[kind].released:
                self._latest[kind] = submit(self.site)
                self.jobs.append(self._latest[kind])
        for job in self._latest.values():
            job.wait_running()
            if job.kind in ("checkpointing", "self-removing"):
                job.wait_checkpointed()
        for shape in self.site.shapes:
            if shape.once_jobs_run:
                shape.once_jobs_run(self.lab)

    def run(self, *arguments: str) -> None:
        """A job ends only once the run says that it waits for it, so any other is there to be hit."""
        output, waited_since = self.site.keeper.folder / "output", dict[Job, float]()
        deadline, argv = time.monotonic() + LONGEST_RUN, self.site.keeper.argv(*arguments, "--yes")
        with output.open("w") as file:
            process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        try:
            while process.poll() is None:
                waits = self._waits()
                if time.monotonic() > deadline:
                    raise RunFailed(f"`{' '.join(arguments)}` took over {LONGEST_RUN} s: {waits}")
                self._end_jobs(waits, waited_since)
                time.sleep(0.5)
        finally:
            process.kill()
            process.wait()
            self.transcript += f"$ poolkeeper {' '.join(arguments)}\n{output.read_text()}\n"
        if process.returncode:
            last_words = " ".join(output.read_text().split())[-600:]
            raise RunFailed(f"`{' '.join(arguments)}` exited {process.returncode}: ... {last_words}")

    def expect(self, holds: bool, claim: str) -> None:
        if not holds:
            raise RunFailed(f"it is not so that {claim}")

    def release_all(self) -> None:
        for job in self.jobs:
            job.release()

    def _waits(self) -> list[str]:
        """What `poolkeeper show` would say, without the cost of a process for each look."""
        with suppress(RedisError):  # The first command starts it.
            runs = [views.run_detail(self._ledger, run) for run in self._ledger.unfinished_runs()]
            return [lane.why for run in runs for lane in run.hosts if lane.why and lane.state != "failed"]
        return []

    def _end_jobs(self, waits: list[str], waited_since: dict[Job, float]) -> None:
        text = " ".join(wait for wait in waits if not re.search("vacat|the checkpoint of", wait))
        for job in list(self.jobs):
            for part in parts(job):
                if not names(text, part):
                    continue
                if not self._has_latecomers:
                    self._submit_latecomers()
                if time.monotonic() - waited_since.setdefault(part, time.monotonic()) > ENDS_AFTER:
                    # A service node ends only with its DAG.
                    (job if isinstance(job, Dag) and part is job.service else part).release()

    def _submit_latecomers(self) -> None:
        """Users go on submitting while a run waits."""
        self._has_latecomers = True
        self.jobs += [jobs.plain(self.lab, **self.site.job_options(host)) for host in self.site.open_hosts]
        self.jobs.append(KINDS["local"](self.site))
