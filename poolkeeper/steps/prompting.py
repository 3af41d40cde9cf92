"""Having a schedd advertise, and ask the negotiator for hosts, now and not in five minutes."""

from poolkeeper.engine.host import Host
from poolkeeper.errors import Failure, Trouble
from poolkeeper.pool.condor.facts import Ad, release
from poolkeeper.steps.soundness import require_sound_config

IGNORES_RESCHEDULE = (25, 14)


def prompt_schedd(access_point: Host, address: str) -> None:
    access_point.condor.reschedule(address)
    if release(access_point.running_build()) >= IGNORES_RESCHEDULE:
        # Only a reconfig does it for these.
        if not access_point.by_ssh:
            raise Failure("from HTCondor 25.14 that takes a reconfig, which is not safe without ssh")
        require_sound_config(access_point, "gate", access_point.running("SCHEDD"))
        access_point.reconfigure(address)


def prompt_schedds(host: Host, schedds: list[Ad]) -> None:
    """`host` is the one whose step this is. A schedd that cannot be prompted is only named."""
    known = host.pool.ledger.machines(ad.machine for ad in schedds)

    def prompt(schedd: Ad) -> None:
        try:
            if machine := known.get(schedd.machine):
                prompt_schedd(host.peer(machine), schedd.address)
            else:
                host.condor.reschedule(schedd.address)
        except Trouble as trouble:
            host.remark(f"{schedd.machine} could not be prompted, so its jobs start later: {trouble}.")

    host.pool.each(prompt, schedds)
