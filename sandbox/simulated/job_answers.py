"""What the simulated pool answers about running jobs."""

from typing import Any

from msgspec.structs import replace

from poolkeeper.errors import Fault
from poolkeeper.pool.condor.job import Job
from sandbox.simulated.calls import Call
from sandbox.simulated.host import SimulatedHost


class JobAnswers(Call):
    def jobs(self, schedd: str, machines: list[str] | None, *attributes: Any) -> list[Job]:
        if self._daemon_at(schedd)[0] is not self.pool.access_point:
            return []
        hosts = self.pool.hosts.values() if machines is None else map(self.pool.hosts.get, machines)
        return [replace(job, schedd=schedd) for host in hosts if host for job in host.jobs.values()]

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
