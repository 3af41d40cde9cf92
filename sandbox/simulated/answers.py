"""What the simulated pool answers. Names and arguments are those of `condor.calls`, and of `Shell`."""

import re
import time

from msgspec.structs import replace

from poolkeeper.condor.dropins import Dropins, gate_name, stamp_name
from poolkeeper.condor.facts import Ad, Command, Daemon, Load, Slot, Startd
from poolkeeper.errors import Denied, Fault
from poolkeeper.hosts.knobs import Knob
from poolkeeper.hosts.shell import Outcome, Survey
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
            host.name: Load(len(host.jobs), host.cpus, drain_stamp(host, site) or stamp(host, "STARTD", site))
            for host in self._listed()
            if "STARTD" in host.running
        }

    def unparsable(self, expressions: dict[str, str]) -> list[str]:
        return [name for name, text in expressions.items() if text.count("(") != text.count(")")]

    def daemons(self, address: str) -> dict[str, Daemon]:
        host, _ = self._daemon_at(address)
        return {
            name: Daemon(host.running[name], host.address_of(name), True)
            if name in host.running
            else Daemon(0)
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
        known["FULL_HOSTNAME"] = host.name
        return {name: known.get(name, "") for name in names}

    def startd(self, address: str, site: str) -> Startd:
        host, _ = self._daemon_at(address)
        slots = [Slot(job.slot, True, job.id, job.owner, job.started, job.cpus) for job in host.jobs.values()]
        loaded, drain = stamp(host, "STARTD", site), drain_stamp(host, site)
        return Startd([Slot(f"slot1@{host.name}", False), *slots], loaded, bool(loaded or drain), drain)

    def drain_if_empty(self, address: str, reason: str) -> bool:
        host, _ = self._daemon_at(address)
        if host.jobs or host.drain or host.ignores_commands or self._is_denied_by(host):
            return False
        host.set_drain(reason)
        return True

    def cancel_drain(self, address: str) -> None:
        host, _ = self._daemon_at(address)
        if self._is_denied_by(host):
            raise Fault("Startd failed to cancel its drain")
        host.set_drain("")

    def reschedule(self, schedd: str) -> None:
        self._daemon_at(schedd)[0].note("rescheduled")

    def survey(self, name: str) -> Survey:
        host = self._login(name)
        gates = [gate_name(site) for site, files in host.dropins.items() if files.gate]
        knobs = {"START": Knob(" && ".join(["(True)", *gates]), "/etc/condor/config.d")}
        paths = [path for site in host.dropins for path in files_of(host, site)]
        return Survey(time.time(), host.installed, host.config_error, knobs, paths)

    def put(self, name: str, site: str, dropins: Dropins) -> list[str]:
        host = self._login(name)
        before = files_of(host, site)
        if site not in host.dropins or host.dropins[site].serial <= dropins.serial:
            host.dropins[site] = dropins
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

    def cannot_run(self, name: str, command: str) -> str:
        self._login(name)
        return f"{command} is not found" if re.match("missing", command) else ""

    def runs_daemons(self, name: str) -> bool:
        return bool(self._login(name).running)


def stamp(host: SimulatedHost, daemon: str, site: str) -> str:
    gate = host.gates[daemon].get(site)
    return gate.stamp if gate else ""


def drain_stamp(host: SimulatedHost, site: str) -> str:
    return host.drain.partition(f"[{stamp_name(site)} ")[2].rstrip("]")


def files_of(host: SimulatedHost, site: str) -> dict[str, object]:
    files = host.dropins.get(site, Dropins(0))
    parts = {"gate": files.gate, "swap": files.swap}
    return {
        f"/etc/condor/config.d/zz-poolkeeper-{site}-{kind}-{host.name}.config": part
        for kind, part in parts.items()
        if part
    }
