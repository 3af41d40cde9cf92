"""Waiting for the collector to list what is true, and telling the rest of the pool."""

from contextlib import suppress
from typing import ClassVar

from poolkeeper.engine.host import Host
from poolkeeper.engine.step import Done, Needed, Step, Verdict, Waiting
from poolkeeper.errors import Failure, Fault, Trouble
from poolkeeper.pool import addresses
from poolkeeper.pool.condor.facts import Ad, Daemon
from poolkeeper.pool.machine import ADDRESS, Machine
from poolkeeper.pool.selection import folded
from poolkeeper.steps.enforcing import hurry_master
from poolkeeper.steps.prompting import prompt_schedd, prompt_schedds
from poolkeeper.steps.waits import age

ADVERTISED = {"STARTD", "SCHEDD"}
REGISTERS_IN = 10  # A daemon that has just started does so by itself.
CRON_JOBS_REPORT_IN = 5
STARTD_LISTED = "startd listed"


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


class Registered(Step, frozen=True):
    """The collector lists the master as it is now."""

    settles_in: ClassVar[float] = 2
    eager: ClassVar[bool] = True

    def patience(self, host: Host) -> float:
        timeouts = host.config.timeouts
        return 2 * timeouts.reboot if host.notes.is_new else 2 * timeouts.start

    def check(self, host: Host) -> Verdict:
        for ad in listed(host, "MASTER"):
            is_old = host.notes.restarted and host.notes.found and ad.started == host.found.started
            if not is_old and is_current(host, ad):
                host.relocate(ad.address)
                return Done()
        return Needed("its master to register with the collector")

    def apply(self, host: Host) -> None:
        hurry_master(host)


class Advertised(Step, frozen=True):
    """The collector lists the startd and the schedd, if they were on."""

    eager: ClassVar[bool] = True
    shares_host: ClassVar[bool] = True

    def check(self, host: Host) -> Verdict:
        # One that stood by is awaited only on the host where it has started.
        taken_over = host.running().keys() if host.found.standby else ()
        for daemon in sorted(ADVERTISED & host.awaited.union(taken_over)):
            if not any(is_current(host, ad) for ad in listed(host, daemon)):
                why = f"its {daemon.lower()} to register with the collector"
                return Needed(why) if host.waited > REGISTERS_IN else Waiting(why)
        return self.cron_results_listed(host) if "STARTD" in host.awaited else Done()

    def cron_results_listed(self, host: Host) -> Verdict:
        """A startd's first ad can lack the health check that START needs. Its next is five minutes later."""
        if host.notes.advertised_again or not has_cron_jobs(host):
            return Done()
        why = "its startd to advertise what its cron jobs found"
        return Needed(why) if age(host, STARTD_LISTED) > CRON_JOBS_REPORT_IN else Waiting(why)

    def apply(self, host: Host) -> None:
        advertise(host, host.running())
        host.notes.advertised_again = STARTD_LISTED in host.notes.first_seen


def has_cron_jobs(host: Host) -> bool:
    if host.notes.has_cron_jobs is None:
        lists = [
            host.condor.settings(startd.address, ["STARTD_CRON_JOBLIST"]).get("STARTD_CRON_JOBLIST")
            for startd in host.running("STARTD").values()
        ]
        host.notes.has_cron_jobs = any(lists)
    return host.notes.has_cron_jobs


def advertise(host: Host, running: dict[str, Daemon]) -> None:
    """Have startds and schedds advertise now. By themselves they may not for five minutes."""
    for name, daemon in running.items():
        if "STARTD" in name and daemon.address:
            host.condor.call("slots.update_ads", daemon.address, {})
        elif "SCHEDD" in name and daemon.address:
            with suppress(Failure):
                prompt_schedd(host, daemon.address)


class Relisted(Step, frozen=True):
    """Its collector lists every startd and schedd that runs in the pool.

    A collector that has restarted knows none of them. Silent hosts are waited for a while, but for those that
    were `missing` before the run.
    """

    missing: list[str] = []

    def patience(self, host: Host) -> float:
        return 2 * host.config.timeouts.start

    def check(self, host: Host) -> Verdict:
        if unlisted := self.unlisted(host):
            return Needed(f"its collector to list {folded(sorted(each.name for each in unlisted))}")
        return Done()

    def unlisted(self, host: Host) -> list[Machine]:
        if not (collector := host.running().get("COLLECTOR")):
            return []
        found = {
            (ad.machine, daemon)
            for daemon in ADVERTISED
            for ad in host.condor.query("ads", [collector.address], daemon, None)
        }
        found.update(host.notes.not_to_be_listed)
        return [
            machine
            for machine in host.pool.ledger.machines().values()
            if not machine.removed
            and {(machine.name, each) for each in ADVERTISED.intersection(machine.roles)} - found
        ]

    def apply(self, host: Host) -> None:
        def tell(machine: Machine) -> list[tuple[str, str]]:
            """Returns the daemons that are not to be waited for."""
            peer, running = host.peer(machine), {}
            try:
                advertise(peer, running := peer.running())
            except Trouble as trouble:
                if machine.name not in self.missing and host.waited < peer.longest_silence:
                    return []
                host.remark(f"{machine.name} is not listed, and cannot be asked to advertise: {trouble}.")
                running = {}
            return [(machine.name, daemon) for daemon in ADVERTISED - running.keys()]

        for excused in host.pool.each(tell, self.unlisted(host)):
            host.notes.not_to_be_listed.extend(excused)


class AddressesFiled(Step, frozen=True):
    """Every master's address, and the daemons that it had on, are in the addresses file."""

    def apply(self, host: Host) -> None:
        path = host.pool.addresses_file
        on = {name: lane.notes.found.on for name, lane in host.peers().items() if lane.notes.found}
        entries = (
            addresses.AddressLine(machine.address, name, on.get(name))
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
        with suppress(Fault):
            prompt_schedds(host, host.condor.ads("SCHEDD"))
