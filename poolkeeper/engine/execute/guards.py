"""What the runner asks the host itself, right before a step acts, whoever wrote the workflow."""

from poolkeeper.engine.host import Host
from poolkeeper.engine.step import Again, Need, Waiting
from poolkeeper.errors import Failure, Trouble
from poolkeeper.pool.condor.facts import Daemon, Startd
from poolkeeper.values import counted


def confirm(host: Host, need: Need) -> Waiting | None:
    """Raises if earlier steps must be gone through again. Returns a wait that will end by itself."""
    if need == "nothing":
        return None
    require_hold(host)
    host.forget_daemons()
    running = host.running()
    # The queue is slower to ask, so the slots come last.
    wait = confirm_queue_is_quiet(host, running) if need == "empty" else None
    startds = closed_startds(host, running)
    if need == "empty":
        confirm_empty(host, list(startds.values()))
    return wait


def require_hold(host: Host) -> None:
    if not host.is_held:
        raise undone(host, "its hold was released")


def undone(host: Host, why: str) -> Trouble:
    """A run that is being cancelled has no earlier step to go back to."""
    return Again(why) if host.run.phase == "work" else Failure(why)


def closed_startds(host: Host, running: dict[str, Daemon] | None = None) -> dict[str, Startd]:
    require_hold(host)
    startds = host.startds(running)
    if not all(startd.in_force for startd in startds.values()):
        raise undone(host, "its gate was open")
    return startds


def confirm_empty(host: Host, startds: list[Startd]) -> None:
    if host.notes.broken_slots is None:
        host.notes.broken_slots = sum(len(startd.broken) for startd in startds)
    for startd in startds:
        if startd.claimed:
            raise undone(host, "a job has landed on it")
        if startd.drained_for:
            host.notes.drained_for = startd.drained_for


def confirm_queue_is_quiet(host: Host, running: dict[str, Daemon]) -> Waiting | None:
    schedds = [daemon.address for name, daemon in running.items() if "SCHEDD" in name]
    jobs = [job for schedd in schedds for job in host.condor.jobs(schedd)]
    for job in jobs:
        if not job.survives_restart and job.start not in host.notes.may_be_lost:
            raise undone(host, f"job {job.label} would not survive a restart of its access point")
    has_dags = any(job.dagman and job.start not in host.notes.may_be_lost for job in jobs)
    if has_dags and host.by_ssh and (scripts := host.shell.dag_scripts(host.machine)):
        return Waiting(counted(scripts, "DAG script"))
    return None
