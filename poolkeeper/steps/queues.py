"""Acting on the jobs in an access point's queues."""

from poolkeeper.engine.host import Host
from poolkeeper.engine.queues import SCHEDD_BLOCKS_FOR, JobFilter
from poolkeeper.engine.step import Step
from poolkeeper.errors import Failure, Fault
from poolkeeper.pool.condor.queued import QueuedJob
from poolkeeper.steps.prompting import prompt_schedd
from poolkeeper.values import counted, some

REMOVED = 3


class AtSchedds(Step, frozen=True):
    def fault_patience(self, host: Host) -> float:
        return SCHEDD_BLOCKS_FOR + host.config.timeouts.call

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
            prompt_schedd(host, address)


class JobsRemoved(AtSchedds, frozen=True):
    """The selected jobs are removed."""

    jobs: dict[str, list[str]]  # Ids of jobs and of clusters, by their schedd's name.
    only: JobFilter = JobFilter()  # By the time of a retry, a job that was held may be running.

    def apply(self, host: Host) -> None:
        for name, address in self.schedds(host).items():
            if self.jobs.get(name):
                self.remove(host, name, address)

    def remove(self, host: Host, name: str, address: str) -> None:
        run, identity = host.run, host.condor.call("queues.require_write_access", address)
        only = self.only
        wanted = host.condor.call("queues.constraint", None, None, only.owner, only.state, only.where)
        queued = {job.id for job in alive(host, name, address, self.jobs[name])}
        selected = alive(host, name, address, self.jobs[name], wanted)
        if changed := queued - {job.id for job in selected}:
            host.remark(f"Left alone, as no longer among those asked for: {some(sorted(changed))}.")
        # A run that waits is planned again, and nobody has seen these in a preview.
        if late := {job.cluster for job in selected if job.submitted > run.created}:
            host.remark(f"Left alone, as submitted after the request: {some(sorted(late))}.")
        spared = late | changed
        if not (ids := [each for each in self.jobs[name] if not spared & {each, each.partition(".")[0]}]):
            return
        reason = ": ".join(
            filter(None, [f"poolkeeper run {run.id}, by {run.request.by}", run.request.reason])
        )
        host.condor.query("queues.remove", address, ids, reason)
        denied = alive(host, name, address, ids)
        if removed := {job.id for job in selected if job.cluster not in late} - {job.id for job in denied}:
            host.remark(f"Removed {counted(len(removed), 'job')}.")
        if denied:
            raise Failure(
                f"its schedd denied the removal of {some(f'{job.id} ({job.owner})' for job in denied)}. "
                f"{identity} must be their owner, or have an account there and be in QUEUE_SUPER_USERS"
            )


def alive(host: Host, name: str, address: str, ids: list[str], condition: str = "true") -> list[QueuedJob]:
    clusters, wanted = ",".join({each.partition(".")[0] for each in ids}), set(ids)
    constraint = f"member(ClusterId, {{{clusters}}}) && JobStatus != {REMOVED} && ({condition})"
    jobs: list[QueuedJob] = host.condor.query("queues.listing", address, name, constraint, -1)
    return [job for job in jobs if wanted & {job.id, job.cluster}]
