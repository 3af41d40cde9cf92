"""Waiting for the collector to list what is true, and telling the rest of the pool."""

from contextlib import suppress
from typing import ClassVar

from poolkeeper.condor.facts import Ad, Command
from poolkeeper.engine.host import Host
from poolkeeper.engine.step import Done, Needed, Step, Verdict, Waiting
from poolkeeper.errors import Failure, Fault
from poolkeeper.hosts import addresses
from poolkeeper.hosts.machine import ADDRESS


def current_ad(host: Host, daemon: str, build: str) -> Ad | None:
    """An ad counts only if it has an address at which that build answers."""
    with suppress(Fault):
        for ad in {ad.address: ad for ad in host.ads(daemon)}.values():
            with suppress(Fault):
                if ADDRESS.fullmatch(ad.address) and ad.build == build == host.condor.build(ad.address):
                    return ad
    return None


class Registered(Step, frozen=True):
    """The collector lists the master as it is now."""

    settles_in: ClassVar[float] = 2

    def patience(self, host: Host) -> float:
        timeouts = host.config.timeouts
        return 2 * timeouts.reboot if host.notes.get("new") else 2 * timeouts.start

    def check(self, host: Host) -> Verdict:
        ad = current_ad(host, "MASTER", host.running_build())
        if ad is None or (host.notes.get("restarted") and ad.started == host.notes.get("started")):
            return Needed("its master to register with the collector")
        host.relocate(ad.address)
        return Done()

    def apply(self, host: Host) -> None:
        # Left alone, a master may not advertise for minutes. A reconfig makes it do so at once.
        if not host.config_problem() and host.survey().build == host.running_build():
            host.send(Command.RECONFIG)


class Advertised(Step, frozen=True):
    """The collector lists the startd and the schedd, if they were on."""

    def check(self, host: Host) -> Verdict:
        for daemon in ("STARTD", "SCHEDD"):
            if daemon in host.due_on and not current_ad(host, daemon, host.running_build()):
                return Waiting(f"its {daemon.lower()} to register with the collector")
        return Done()


class AddressesFiled(Step, frozen=True):
    """Every master's address, and the daemons that it had on, are in the addresses file."""

    def apply(self, host: Host) -> None:
        lanes, path = host.peers(), host.pool.addresses_file
        entries = (
            addresses.Entry(machine.address, name, lanes[name].notes.get("on") if name in lanes else None)
            for name, machine in sorted(host.pool.ledger.machines().items())
            if machine.address and not machine.removed
        )
        try:
            addresses.write(path, entries)
        except OSError as error:
            raise Failure(f"cannot write {path}: {error.strerror}") from None


class Prompted(Step, frozen=True):
    """The schedds have been asked to start their idle jobs now."""

    def apply(self, host: Host) -> None:
        def prompt(schedd: Ad) -> None:
            try:
                host.condor.reschedule(schedd.address)
            except Fault as fault:
                host.remark(f"{schedd.machine} could not be prompted, so its jobs restart later: {fault}.")

        with suppress(Fault):
            host.pool.each(prompt, host.condor.ads("SCHEDD"))
