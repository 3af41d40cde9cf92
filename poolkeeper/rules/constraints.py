"""Conditions that are a ClassAd constraint."""

import time
from collections.abc import Iterable, Mapping

from poolkeeper.engine.pool import Pool
from poolkeeper.pool.machine import Machine
from poolkeeper.rules.case import Observation

MOST_NAMED = 250


def observe(
    pool: Pool, constraint: str, hosts: Mapping[str, Machine], watched: Iterable[str]
) -> dict[str, Observation]:
    """Of the hosts that meet it, and of the `watched`. Those must be listed in order to count as clear."""
    began, matches = time.time(), pool.condor.matching(constraint)
    found = dict.fromkeys(matches & hosts.keys(), Observation(True, began, "it meets the constraint"))
    others = [hosts[name] for name in watched if name in hosts and name not in found]
    for daemon in ("STARTD", "MASTER"):
        if names := [host.name for host in others if ("STARTD" in host.roles) == (daemon == "STARTD")]:
            ads = pool.condor.ads(daemon, names if len(names) <= MOST_NAMED else None)
            unlisted = Observation(None, began, f"the collector does not list its {daemon.lower()}")
            listed = {ad.machine for ad in ads}
            found |= {name: Observation(False, began) if name in listed else unlisted for name in names}
    return found
