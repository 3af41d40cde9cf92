"""Acting on the jobs in an access point's queues."""

from poolkeeper.condor.queued import QueuedJob
from poolkeeper.engine.host import Host
from poolkeeper.engine.step import Step
from poolkeeper.errors import Failure, Fault
from poolkeeper.values import counted, some

SILENCE = 10


class AtSchedds(Step, frozen=True):
    def fault_patience(self, host: Host) -> float:
        return SILENCE

    def schedds(self, host: Host) -> dict[str, str]:
        """Addresses by name."""
        if not (found := {ad.name: ad.address for ad in host.ads("SCHEDD")}):
            raise Fault("the collector does not list its schedd")
        return found


class Rescheduled(AtSchedds, frozen=True):
    """The access point has been asked to find hosts for its idle jobs now."""

    def apply(self, host: Host) -> None:
        for address in self.schedds(host).values():
            host.condor.call("queues.require_write_access", address)
            host.condor.reschedule(address)


class JobsRemoved(AtSchedds, frozen=True):
    """The selected jobs are removed."""

    jobs: dict[str, list[str]]  # Ids, by their schedd's name.

    def apply(self, host: Host) -> None:
        request = host.run.request
        reason = f"poolkeeper run {host.run.id}, by {request.by}" + f": {request.reason}" * bool(
            request.reason
        )
        for name, address in self.schedds(host).items():
            if not (ids := self.jobs.get(name)):
                continue
            identity = host.condor.call("queues.require_write_access", address)
            host.condor.query("queues.remove", address, ids, reason)
            denied = still_queued(host, name, address, ids)
            if removed := len(ids) - len(denied):
                host.remark(f"Removed {counted(removed, 'job')}.")
            if denied:
                raise Failure(
                    f"its schedd denied the removal of {some(f'{job.id} ({job.owner})' for job in denied)}. "
                    f"{identity} must be their owner, or have an account there and be in QUEUE_SUPER_USERS"
                )


def still_queued(host: Host, name: str, address: str, ids: list[str]) -> list[QueuedJob]:
    clusters, wanted = {job.partition(".")[0] for job in ids}, set(ids)
    alive = f"member(ClusterId, {{{','.join(clusters)}}}) && !member(JobStatus, {{3, 4}})"
    jobs: list[QueuedJob] = host.condor.query("queues.listing", address, name, alive, -1)
    return [job for job in jobs if job.id in wanted]
