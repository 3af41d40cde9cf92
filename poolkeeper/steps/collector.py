"""Waiting for the collector to list what is true, and telling the rest of the pool."""

from contextlib import suppress
from typing import ClassVar

from poolkeeper.condor.facts import Ad, Command
from poolkeeper.engine.host import Host
from poolkeeper.engine.step import Done, Needed, Step, Verdict, Waiting
from poolkeeper.errors import Failure, Fault
from poolkeeper.hosts import addresses
from poolkeeper.hosts.machine import ADDRESS
from poolkeeper.steps.gate import Reopened

ADVERTISED = {"STARTD", "SCHEDD"}


def listed(host: Host, daemon: str) -> list[Ad]:
    try:
        return list({ad.address: ad for ad in host.ads(daemon) if ADDRESS.fullmatch(ad.address)}.values())
    except Fault:
        return []


def is_current(host: Host, ad: Ad) -> bool:
    """An ad counts only if the master's build answers at its address."""
    if ad.build != host.running_build():
        return False
    try:
        return ad.address == host.machine.address or ad.build == host.condor.build(ad.address)
    except Fault:
        return False


def hurry_master(host: Host) -> None:
    """Left alone, a master may not advertise for minutes. A reconfig makes it do so at once."""
    if not host.config_problem() and host.survey().build == host.running_build():
        host.send(Command.RECONFIG)


class Registered(Step, frozen=True):
    """The collector lists the master as it is now."""

    settles_in: ClassVar[float] = 2
    eager: ClassVar[bool] = True

    def patience(self, host: Host) -> float:
        timeouts = host.config.timeouts
        return 2 * timeouts.reboot if host.notes.get("new") else 2 * timeouts.start

    def check(self, host: Host) -> Verdict:
        for ad in listed(host, "MASTER"):
            is_old = host.notes.get("restarted") and ad.started == host.notes.get("started")
            if not is_old and is_current(host, ad):
                host.relocate(ad.address)
                return Done()
        return Needed("its master to register with the collector")

    def apply(self, host: Host) -> None:
        hurry_master(host)


class Rejoined(Reopened, frozen=True):
    """The run's hold is gone from the host.

    For a host that has just booted: one reconfig both opens it and makes its master advertise.
    """

    def apply(self, host: Host) -> None:
        if host.lane.applied or host.marks.holds:
            super().apply(host)
        else:
            host.put_dropins()
            host.notes["reconfigured"] = list(host.running())
            hurry_master(host)


class Advertised(Step, frozen=True):
    """The collector lists the startd and the schedd, if they were on."""

    eager: ClassVar[bool] = True

    def check(self, host: Host) -> Verdict:
        for daemon in sorted(ADVERTISED.intersection(host.due_on)):
            if not any(is_current(host, ad) for ad in listed(host, daemon)):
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
