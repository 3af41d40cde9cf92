"""Calls about matchmaking. Like `calls`, these run only in children."""

import htcondor2

from poolkeeper.pool.condor.calls import IDLE, located, one_of, query, value
from poolkeeper.pool.condor.queues import SLOTLESS


def last_cycle(negotiator: str) -> int:
    """When its last whole cycle ended, by its own clock, or 0. The collector's word would be minutes old."""
    ends = ["LastNegotiationCycleEnd0", "LastNegotiationCycleEnd1"]
    ads = query([negotiator], htcondor2.AdType.Negotiator, "true", ends)
    return max((value(ad, end, 0) for ad in ads for end in ends), default=0)


def has_idle_jobs(schedd: str) -> bool:
    idle = f"JobStatus == {IDLE} && !member(JobUniverse, {{{', '.join(map(str, SLOTLESS))}}})"
    return bool(htcondor2.Schedd(located(schedd)).query(idle, ["ClusterId"], limit=1))


def last_heard(collectors: list[str], daemon: str, machine: str) -> tuple[int, int]:
    """When the collector last heard from a host's daemon, and when that had last read its config."""
    wanted = one_of("Machine", [machine])
    ads = query(
        collectors,
        getattr(htcondor2.AdType, daemon.title()),
        wanted,
        ["LastHeardFrom", "DaemonLastReconfigTime"],
    )
    return max(
        ((value(ad, "LastHeardFrom", 0), value(ad, "DaemonLastReconfigTime", 0)) for ad in ads),
        default=(0, 0),
    )
