"""What a reconfig has done to a host: whether its jobs still run, and the collector still hears it."""

from collections import defaultdict
from contextlib import suppress

from poolkeeper.engine.host import Host
from poolkeeper.engine.model.notes import Reread
from poolkeeper.errors import Failure, Fault, Trouble
from poolkeeper.pool.condor.facts import Daemon
from poolkeeper.pool.machine import Machine
from poolkeeper.steps.collector import advertise
from poolkeeper.values import some

MOST_WITNESSES = 3


def note_jobs(host: Host, running: dict[str, Daemon]) -> None:
    if host.notes.jobs_before is None:
        host.notes.jobs_before = [job for job in host.jobs(host.startds(running)) if job.schedd]


def require_jobs_unharmed(host: Host) -> None:
    before, host.notes.jobs_before = host.notes.jobs_before or [], None
    still_there = (
        {slot.job for startd in host.startds().values() for slot in startd.claimed} if before else set()
    )
    gone = defaultdict(list)
    for job in before:
        if job.id not in still_there:
            gone[job.schedd].append(job)
    for schedd, jobs in gone.items():
        with suppress(Fault):
            if fates := host.condor.query("running.fates", schedd, jobs):
                raise Failure(some(f"job {job.label} {fates[job.id]}" for job in jobs if job.id in fates))


def unheard(host: Host, sent: Reread) -> str:
    """After a change to who can talk to whom: the daemon that the collector has yet to hear from, if any."""
    if not sent.changes_access:
        return ""
    running, told = host.running(), sent.sent_at
    for daemon in sorted(running.keys() & {"STARTD", "SCHEDD", "NEGOTIATOR"}):
        if last_heard(host, host.condor.collectors, daemon, host.name)[1] < told:
            return f"its {daemon.lower()}"
    if "COLLECTOR" in running:
        # The collector is on this host, so both times are by one clock.
        collector = [running["COLLECTOR"].address]
        for peer in map(host.peer, witnesses(host)):
            with suppress(Trouble):
                if last_heard(host, collector, "STARTD", peer.name)[0] > told:
                    return ""
                if startds := peer.running("STARTD"):
                    advertise(peer, startds)
                    return f"the startd of {peer.name}"
    return ""


def witnesses(host: Host) -> list[Machine]:
    others = (
        each for each in host.pool.ledger.machines().values() if "STARTD" in each.roles and not each.removed
    )
    return sorted(others, key=lambda each: each.name)[:MOST_WITNESSES]


def last_heard(host: Host, collectors: list[str], daemon: str, machine: str) -> tuple[int, int]:
    heard: tuple[int, int] = host.condor.query("matching.last_heard", collectors, daemon, machine)
    return heard
