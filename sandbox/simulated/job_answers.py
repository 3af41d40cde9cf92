"""What the simulated pool answers about running jobs."""

import time
from typing import Any

from msgspec.structs import replace

from poolkeeper.errors import Fault
from poolkeeper.pool.condor.backlog import Backlog
from poolkeeper.pool.condor.dropins import Pass
from poolkeeper.pool.condor.facts import Stay
from poolkeeper.pool.condor.job import Job, JobStart
from poolkeeper.pool.condor.proof import Draft, HostRefusal, Result
from poolkeeper.pool.condor.queued import OwnedJob
from sandbox.simulated.calls import Call
from sandbox.simulated.host import SimulatedHost


class JobAnswers(Call):
    def jobs(self, schedd: str, machines: list[str] | None, *attributes: Any) -> list[Job]:
        if self._daemon_at(schedd)[0] is not self.pool.access_point:
            return []
        hosts = self.pool.hosts.values() if machines is None else map(self.pool.hosts.get, machines)
        return [replace(job, schedd=schedd) for host in hosts if host for job in host.jobs.values()]

    def owned_jobs(self, schedd: str, site: object, owner: str | None, most: int) -> list[OwnedJob]:
        """None waits, since there is no queue."""
        return [
            OwnedJob(job.id.split("#")[1], job.owner, job.machine, job.started, job.limit, job.checkpoints)
            for job in self.jobs(schedd, None)
            if owner in (None, job.owner)
        ]

    def backlog(self, schedds: list[str], site: object) -> Backlog:
        """Only running jobs, with no forecast of their end."""
        return Backlog(running=sum(len(self.jobs(schedd, None)) for schedd in schedds))

    def stays(self, schedd: str, hosts: list[str], since: float) -> list[Stay]:
        """There is no history, as if it had just been rotated away."""
        return [Stay(job.start, job.machine, job.cpus, job.started) for job in self.jobs(schedd, hosts)]

    def vacate_job(self, job: Job) -> bool:
        if allowed := not self._is_denied_by(self._daemon_at(job.schedd)[0]):
            self._vacate(self.pool.hosts[job.machine], job)
        return allowed

    def is_superuser(self, schedd: str) -> bool:
        return not self._is_denied_by(self._daemon_at(schedd)[0])

    def vacate_slot(self, address: str, slot: str) -> None:
        host, _ = self._daemon_at(address)
        if self._is_denied_by(host):
            raise Fault("Startd failed to vacate the slot")
        for job in [job for job in host.jobs.values() if job.slot == slot]:
            self._vacate(host, job)

    def _vacate(self, host: SimulatedHost, job: Job) -> None:
        host.note("vacating", job.id)
        host.later("vacate", lambda: host.end_job(job, "evicted"))

    def checkpoint_arrived(self, job: Job) -> bool | None:
        self._daemon_at(job.schedd)
        return None if job.id in self.pool.hosts[job.machine].jobs else True

    def fates(self, schedd: str, jobs: list[Job]) -> dict[str, str]:
        self._daemon_at(schedd)
        words = {"evicted": "was evicted", "lost": "was evicted", "removed": "was removed"}
        words["held"] = "was held: its output is missing"
        ids = {job.id for job in jobs}
        return {
            each.detail: words[each.what]
            for each in self.pool.log
            if each.detail in ids and each.what in words
        }

    def dag_scripts(self, name: str) -> int:
        self._login(name)
        return 0

    def attempts(self, schedd: str, since: float) -> list[JobStart]:
        self._daemon_at(schedd)
        return [replace(each, started=each.started or time.time()) for each in self.pool.attempts]

    def changed_attempts(self, schedd: str, since: float, bookmark: int) -> tuple[list[JobStart], int]:
        self._daemon_at(schedd)
        return self.pool.attempts[bookmark:], len(self.pool.attempts)

    def refusals(
        self, collectors: list[str], machines: list[str], *_: object
    ) -> dict[str, HostRefusal | None]:
        return {host.name: None for host in self._listed(machines) if "STARTD" in host.running}

    def unmet_submit_requirement(self, *_: object) -> str:
        return ""

    def draft(self, name: str) -> Draft:
        self._login(name)
        return Draft("Cmd = 1", refusal=self.pool.refuses_test_jobs)

    def submit(self, name: str, hosts: dict[str, str], admitted: Pass) -> str:
        self._login(name).note("submitted", " ".join(hosts.values()))
        if not self.pool.refuses_test_jobs:
            self.pool.test_jobs |= {job: (host, admitted) for job, host in hosts.items()}
        return self.pool.refuses_test_jobs

    def results(self, name: str, jobs: list[str]) -> dict[str, Result]:
        """A test job runs in no time, as soon as every gate lets it."""
        self._login(name)
        return {
            job: self._run_test_job(*self.pool.test_jobs[job]) for job in jobs if job in self.pool.test_jobs
        }

    def _run_test_job(self, name: str, admitted: Pass) -> Result:
        host, queue = self.pool.hosts[name], self.pool.access_point
        is_stopped = "SCHEDD" not in queue.running or any(
            g.stops_queue for g in queue.gates["SCHEDD"].values()
        )
        is_let_in = "STARTD" in host.running and all(
            admitted in g.passes for g in host.gates["STARTD"].values()
        )
        if is_stopped or not is_let_in or not self.pool.collector_is_on:
            return Result("queued")
        host.note("tested")
        return (
            Result("failed", f"exited with status 1: {host.breaks_jobs}")
            if host.breaks_jobs
            else Result("passed")
        )

    def withdraw(self, name: str, jobs: list[str]) -> None:
        self._login(name)
        for job in jobs:
            self.pool.test_jobs.pop(job, None)
