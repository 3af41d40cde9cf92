"""Whether a run kept the promise, by the pool's own account. Of poolkeeper it reads only the preview."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch

from sandbox import until
from sandbox.jobs import ABORTED, EVICTED, HELD, Dag, Job
from sandbox.sites.kinds import names, parts
from sandbox.sites.site import Site

STANDING_TERM = "*/zz-poolkeeper-*-term-*.config"
DAEMONS = {"master", "shared_port", "collector", "negotiator", "had", "defrag", "schedd", "startd"}
# Not masters: one may take five minutes to advertise to a restarted collector, and no job waits for that.
LISTED_AS = {"schedd": "Scheduler", "startd": "Machine"}
# Together they are shorter than the five minutes after which HTCondor's timers would mend a stalled pool.
JOBS_END_IN, POOL_WORKS_IN = 120, 45


@dataclass(frozen=True)
class Found:
    """A host. A startd that is off has `startd_starts`, to show if it was ever on in between."""

    daemons: set[str]
    files: dict[str, str]
    startd_starts: int | None


class Judge:
    """Notes how the hosts are when it is made."""

    def __init__(self, site: Site) -> None:
        self.site, self.lab = site, site.lab
        self.found = {host: self.look_at(host) for host in site.hosts}

    def verdict(self, jobs: Sequence[Job], previews: str) -> list[str]:
        """What is wrong. Every job must have been released."""
        with suppress(TimeoutError):
            until(lambda: all(map(has_ended, jobs)), JOBS_END_IN, "the jobs to end")
        faults = [fault for job in jobs for fault in harm_to(job, previews)]
        # Before any new job, whose claim would make its host advertise.
        faults += lasting(self.changes) + lasting(self.unlisted)
        try:
            for standby in self.site.standbys:
                self.site.fail_over(standby)
            short = self.site.short_jobs()
        except TimeoutError as error:
            return [*faults, str(error)]
        return faults + lasting(
            lambda: (f"no new job runs on {host}" for host, job in short.items() if not job.succeeded)
        )

    def look_at(self, host: str) -> Found:
        # HTCondor writes known_hosts by itself.
        report = self.lab.on(
            host,
            "ps -eo args=; find /etc/condor -type f ! -name known_hosts -exec md5sum {} +;"
            "cat /var/log/condor/StartLog{.old,} 2>/dev/null | grep -c 'STARTING UP'; true",
        )
        daemons = set(re.findall(r"^(?:\S*/)?condor_(\w+)", report, re.M)) & DAEMONS
        sums = re.findall(r"^([0-9a-f]{32})  (/.*)", report, re.M)
        return Found(
            daemons - {standby.daemon for standby in self.site.standbys if host in standby.hosts},
            {path: digest for digest, path in sums if not fnmatch(path, STANDING_TERM)},
            None if "startd" in daemons else int(report.split()[-1]),
        )

    def changes(self) -> Iterator[str]:
        for host, before in self.found.items():
            now = self.look_at(host)
            if now.daemons != before.daemons:
                yield f"{host} runs {sorted(now.daemons)}, and ran {sorted(before.daemons)}"
            elif now.startd_starts != before.startd_starts:
                yield f"the startd of {host} was off, and was started for a while"
            for path in sorted({path for path, _ in now.files.items() ^ before.files.items()}):
                yield f"{path} on {host} is not as it was found"

    def unlisted(self) -> Iterator[str]:
        expected = {
            f"{LISTED_AS[daemon]} {self.lab.fqdn(host)}"
            for host, found in self.found.items()
            for daemon in found.daemons & LISTED_AS.keys()
        }
        for manager in self.site.managers:
            query = f"condor_status -pool {self.lab.fqdn(manager)} -any -af MyType Machine"
            if missing := expected - set(self.lab.on(manager, query, check=False).splitlines()):
                yield f"the collector on {manager} does not list {', '.join(sorted(missing))}"


def lasting(faults: Callable[[], Iterator[str]], seconds: float = POOL_WORKS_IN) -> list[str]:
    """The faults that do not go away in time."""
    with suppress(TimeoutError):
        until(lambda: not any(faults()), seconds, "the pool to settle")
        return []
    return list(faults())


def has_ended(job: Job) -> bool:
    return job.done or bool({ABORTED, HELD} & set(job.history))


def harm_to(job: Job, previews: str, ended: bool = True) -> Iterator[str]:
    vacated = " ".join(re.findall(r"^(?:Vacates|Evicts) .*", previews, re.M))
    for part in parts(job):
        history, must_succeed = part.history, ended
        if isinstance(job, Dag) and part is job.service and job.done:
            # DAGMan removes its service node as it ends.
            history, must_succeed = without_removal(history), False
        harm = [word for code, word in ((HELD, "was held"), (ABORTED, "was removed")) if code in history]
        if isinstance(part, Dag):
            # DAGMan is made to be stopped and started, so it is judged by what it ran.
            if any(part.pre_runs(node) > 1 or part.post_runs(node) > 1 for node in part.nodes):
                harm.append("ran a script twice")
        elif not names(vacated, part):
            if EVICTED in history:
                harm.append("was evicted")
            if part.starts > 1:
                harm.append(f"started {part.starts} times")
        elif part.starts > 1 and part.kind in ("saving", "checkpointing") and not part.resumed:
            harm.append("lost its checkpoint")
        if must_succeed and not part.succeeded:
            harm.append("did not finish")
        if harm:
            yield f"{part.kind} job {part.id} {', '.join(harm)}"


def without_removal(history: list[str]) -> list[str]:
    history = [code for code in history if code in (EVICTED, HELD, ABORTED)]
    for last in (ABORTED, EVICTED):
        if history[-1:] == [last]:
            history.pop()
    return history
