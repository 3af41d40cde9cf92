"""What the simulated pool answers. Names and arguments are those of `condor.calls`, and of `Shell`."""

import re
import time
from typing import Any

from msgspec.structs import replace

from poolkeeper.errors import Denied, Fault
from poolkeeper.pool.condor.dropins import (
    REASON,
    SUBMIT_REQUIREMENTS,
    Dropins,
    Gate,
    controller_name,
    queue_stamp_name,
    requirement_name,
    stamp_name,
)
from poolkeeper.pool.condor.facts import Ad, Command, Daemon, Load, Slot, Startd
from poolkeeper.pool.ssh.shell import DiskSurvey, Outcome
from poolkeeper.pool.ssh.trial import Trial
from sandbox.simulated.host import SimulatedHost
from sandbox.simulated.job_answers import JobAnswers


class Answers(JobAnswers):
    def ads(self, collectors: list[str], daemon: str, machines: list[str] | None) -> list[Ad]:
        hosts = self._listed(machines)
        if daemon == "MASTER":
            return [self.pool.masters[host.name] for host in hosts if host.name in self.pool.masters]
        return [
            Ad(host.name, host.address_of(daemon), host.build, host.started, host.name)
            for host in hosts
            if daemon in host.running
        ]

    def matching(self, collectors: list[str], constraint: str) -> set[str]:
        """A constraint matches the hosts that have it among their `files`."""
        return {host.name for host in self._listed() if constraint in host.files}

    def loads(self, collectors: list[str], site: str) -> dict[str, Load]:
        return {
            host.name: Load(len(host.jobs), host.cpus, stamp(host.gates["STARTD"].get(site)))
            for host in self._listed()
            if "STARTD" in host.running
        }

    def advertised(self, collectors: list[str], attribute: str) -> dict[str, str]:
        """A startd can be asked in place of a collector, and tells only of its own host."""
        hosts = [self._daemon_at(collectors[0])[0]] if collectors[0].startswith("<") else self._listed()
        ads = {h.name: {"TotalCpus": h.cpus, **h.attributes} for h in hosts if "STARTD" in h.running}
        for name, ad in ads.items():
            for gate in self.pool[name].gates["STARTD"].values():
                ad[REASON] = gate.reason
        return {name: str(ad[attribute]) for name, ad in ads.items() if attribute in ad}

    def unparsable(self, expressions: dict[str, str]) -> list[str]:
        return [name for name, text in expressions.items() if text.count("(") != text.count(")")]

    def daemons(self, address: str) -> dict[str, Daemon]:
        host, _ = self._daemon_at(address)
        return {
            name: Daemon(host.running[name], host.address_of(name), True)
            if name in host.running
            else Daemon(0, held=not host.told_off, ended=host.told_off)
            for name in host.listed
        }

    def build(self, address: str) -> str:
        host, _ = self._daemon_at(address)
        if self._is_denied_by(host):
            raise Denied(f"{self.identity} lacks ADMINISTRATOR access. Add it to ALLOW_ADMINISTRATOR")
        return host.build

    def send(self, address: str, commands: list[tuple[Command, str | None]]) -> None:
        for command, target in commands:
            host, daemon = self._daemon_at(address)
            # With a cached session, a command that is denied returns as if it had worked.
            if not (host.ignores_commands or self._is_denied_by(host)):
                host.obey(daemon, command, target)

    def settings(self, address: str, names: list[str]) -> dict[str, str]:
        host, daemon = self._daemon_at(address)
        known = {stamp_name(site): f'"{gate.stamp}"' for site, gate in host.gates.get(daemon, {}).items()}
        for gate in host.gates.get(daemon, {}).values():
            known[REASON] = f'"{gate.reason}"'
            known |= {prefix + name: "False" for name in gate.schedd_settings for prefix in ("", "SCHEDD.")}
        known |= {controller_name(name): "MASTER" for name in host.kept_off}
        known |= {queue_stamp_name(site): refusal.stamp for site, refusal in host.refusals.items()}
        known[SUBMIT_REQUIREMENTS] = " ".join(map(requirement_name, host.refusals))
        known["FULL_HOSTNAME"] = host.name
        return {name: known.get(name, "") for name in names}

    def loaded(self, address: str, names: list[str], *_: object) -> tuple[dict[str, str], list[str]]:
        return self.settings(address, names), []

    def startd(self, address: str, site: str) -> Startd:
        host, _ = self._daemon_at(address)
        slots = [Slot(job.slot, True, job.id, job.owner, job.started, job.cpus) for job in host.jobs.values()]
        return Startd(
            [Slot(f"slot1@{host.name}", False), *slots],
            stamp=stamp(host.told_gates.get(site, host.gates["STARTD"].get(site))),
            gated=site in host.terms or site in host.gates["STARTD"],
            has_term=site in host.terms,
            limits="Cpus > 0",
        )

    def set_gate(self, address: str, site: str, gate: Gate | None) -> None:
        host, _ = self._daemon_at(address)
        if self._is_denied_by(host):
            raise Fault("its startd would not update its ads")
        if not host.ignores_commands:
            host.tell_gate(site, gate)

    def update_ads(self, address: str, attributes: dict[str, Any]) -> None:
        self._daemon_at(address)

    def last_cycle(self, negotiator: str) -> int:
        self._daemon_at(negotiator)
        return int(time.time())

    def has_idle_jobs(self, schedd: str) -> bool:
        self._daemon_at(schedd)
        return False

    def reschedule(self, schedd: str) -> None:
        self._daemon_at(schedd)[0].note("rescheduled")

    def survey(self, name: str) -> DiskSurvey:
        host = self._login(name)
        paths = [path for site in host.dropins for path in files_of(host, site)]
        return DiskSurvey(time.time(), host.installed, host.config_error, {}, paths)

    def trial(self, name: str) -> Trial:
        self._login(name)
        return Trial(tried=True)

    def told_off(self, name: str) -> bool:
        return self._login(name).told_off

    def put(self, name: str, site: str, dropins: Dropins) -> list[str]:
        host = self._login(name)
        before, old = files_of(host, site), host.dropins.get(site, Dropins(0))
        if old.serial <= dropins.serial:
            host.dropins[site] = replace(dropins, term=dropins.term or old.term)
        return sorted({path for path, _ in before.items() ^ files_of(host, site).items()})

    def boot_id(self, name: str) -> str:
        return self._login(name).boot_id

    def master_address(self, name: str) -> str:
        host = self._login(name)
        return host.address if host.master_up else ""

    def once(self, name: str, key: str, command: str) -> Outcome:
        host = self._login(name)
        if key not in host.markers:
            if not command:
                return Outcome(None, started=False)
            line, boot_id = command.splitlines()[-1], host.boot_id
            host.markers[key] = boot_id, Outcome(None, running=True)
            host.note("ran", line)
            host.later(line, lambda: host.markers.update({key: (boot_id, host.execute(command))}))
            self.pool.catch_up()
            self._login(name)  # The connection goes down with the host.
        boot_id, outcome = host.markers[key]
        return outcome if boot_id == host.boot_id else replace(outcome, running=False, rebooted=True)

    def attempt(self, name: str, command: str) -> Outcome:
        return self._login(name).execute(command)

    def checks(self, name: str, commands: dict[str, str]) -> dict[str, Outcome]:
        host = self._login(name)
        return {name: host.execute(command) for name, command in commands.items()}

    def cannot_run(self, name: str, command: str) -> str:
        self._login(name)
        return f"{command} is not found" if re.match("missing", command) else ""

    def runs_daemons(self, name: str) -> bool:
        return bool(self._login(name).running)


def stamp(gate: Gate | None) -> str:
    return gate.stamp if gate else ""


def files_of(host: SimulatedHost, site: str) -> dict[str, object]:
    files = host.dropins.get(site, Dropins(0))
    parts = {"gate": files.gate, "swap": files.swap, "queue": files.queue}
    return {
        f"/etc/condor/config.d/zz-poolkeeper-{site}-{kind}-{host.name}.config": part
        for kind, part in parts.items()
        if part
    }
