"""Splits a change into waves, with a soak after each but the last."""

from contextlib import suppress

from poolkeeper.engine.planner import Planner
from poolkeeper.errors import Fault
from poolkeeper.pool.machine import Machine
from poolkeeper.steps.soak import Soaked
from poolkeeper.values import Duration, Waves

USUAL_WAVES = Waves("1,10%,100%")


def split(hosts: list[Machine], waves: Waves, first: list[Machine]) -> list[list[Machine]]:
    """In their order, but that the first wave has all of `first`. No wave is empty."""
    samples = {host.name for host in first}
    in_order = sorted(hosts, key=lambda host: host.name not in samples)
    found, done = [], 0
    for size in [*(max(len(samples), share.of(len(hosts))) for share in waves.shares), len(hosts)]:
        if wave := in_order[done:size]:
            found.append(wave)
            done += len(wave)
    return found


def one_of_each_kind(plan: Planner, hosts: list[Machine]) -> list[Machine]:
    """The first host that runs jobs, for each mix of groups, operating system and having GPUs."""
    systems: dict[str, str] = {}
    gpus: dict[str, str] = {}
    with suppress(Fault):
        systems, gpus = map(plan.pool.condor.advertised, ("OpSysAndVer", "TotalGPUs"))
    first: dict[object, Machine] = {}
    for host in hosts:
        if "STARTD" in host.roles and (host.name in systems or not systems):
            first.setdefault((*host.groups, systems.get(host.name), gpus.get(host.name, "0") != "0"), host)
    return list(first.values())


def add_soak(plan: Planner, number: int, wave: list[Machine], soak: Duration | None) -> None:
    if soak:
        plan.once(f"Soak wave {number} for {soak}", Soaked(number, [host.name for host in wave], float(soak)))
