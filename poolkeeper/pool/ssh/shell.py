"""What HTCondor cannot do, done in a shell on the host. `host.sh` is the other end."""

import math
import re
from collections.abc import Mapping
from importlib.resources import files

from msgspec import Struct

from poolkeeper.pool.condor.dropins import Dropins, StandingTerm, path_of
from poolkeeper.pool.condor.proof import TestJob
from poolkeeper.pool.machine import ADDRESS, Machine
from poolkeeper.pool.ssh import trial
from poolkeeper.pool.ssh.connection import FUNCTIONS, Ssh, call, parse_reply
from poolkeeper.pool.ssh.knobs import JUDGED, Knob, parse_knobs
from poolkeeper.pool.ssh.pilots import telling_pilots
from poolkeeper.pool.ssh.proof import TestQueue
from poolkeeper.pool.ssh.trial import Trial
from poolkeeper.values import printable

MARKERS = "/var/lib/poolkeeper/commands"
CHECKS = files(__package__).joinpath("checks.sh").read_text()


class DiskSurvey(Struct, frozen=True):
    """A host's disk, as opposed to its running daemons.

    `make_up` is what else, beside its build and its knobs, decides whether its daemons start.
    """

    clock: float
    build: str
    config_error: str = ""
    knobs: dict[str, Knob] = {}
    dropins: list[str] = []
    make_up: list[str] = []


class Outcome(Struct, frozen=True):
    """How a command stands. With no status, and not running, it was cut short."""

    status: int | None
    output: str = ""
    running: bool = False
    rebooted: bool = False
    started: bool = True


class Shell(Ssh):
    def survey(self, machine: Machine, daemon: str = "STARTD", as_if: Mapping[str, str] = {}) -> DiskSurvey:
        """As one kind of daemon would read it. `as_if` has texts for files to hold meanwhile, by path."""
        script = call("survey", self.folder(machine), JUDGED, daemon)
        return parse_survey(self.script(machine, with_files(as_if, script)))

    def trial(self, machine: Machine, daemons: list[str], as_if: Mapping[str, str]) -> Trial:
        script = f"{trial.FUNCTIONS}\n{call('trial', trial.FUNCTIONS, trial.OVERRIDES, *daemons)}"
        facts, _ = parse_reply(self.script(machine, with_files(as_if, script)))
        return Trial(tried=False) if facts["untried"] else trial.parse_trial(facts)

    def reaches_collector(self, machine: Machine, as_if: Mapping[str, str]) -> Outcome:
        """Whether HTCondor's tools on the host get an answer from a collector that its config names."""
        script = call("attempt", "timeout 20 condor_status -collector -limit 1 -af Name")
        return parse_outcome(self.script(machine, with_files(as_if, script)))

    def told_off(self, machine: Machine) -> bool | None:
        """Whether its master was last told to turn all daemons off. Only its log shows that."""
        return {"0": False, "1": True}.get(self.script(machine, "told_off").strip())

    def put(self, machine: Machine, site: str, dropins: Dropins) -> list[str]:
        """Returns the files that were written or removed."""
        folder = self.folder(machine)
        is_partial = isinstance(dropins.term, StandingTerm) and dropins.term.limits is None
        kept = path_of("term", folder, site, machine.name) if is_partial else None
        changes = "\n".join(
            call("supply" if path == kept else "put", path, text) if text else call("remove", path)
            for path, text in dropins.files(folder, site, machine.name).items()
        )
        pilots = telling_pilots(site, path_of("gate", folder, site, machine.name), dropins.pilots)
        script = f"if {call('is_newest', site, str(dropins.serial))}; then\n{changes}\n{pilots}\nfi"
        return parse_reply(self.script(machine, script))[0]["changed"]

    def boot_id(self, machine: Machine) -> str:
        return self.script(machine, 'echo "$boot_id"').strip()

    def master_address(self, machine: Machine) -> str:
        address = self.script(machine, "master_address").strip()
        return address if ADDRESS.fullmatch(address) else ""

    def once(self, machine: Machine | None, key: str, command: str = "", wait: float = 0) -> Outcome:
        """Run a command at most once for its key. With no command, only look."""
        folder = MARKERS if machine else self._config.current().state_dir / "commands"
        return parse_outcome(self.script(machine, call("once", f"{folder}/{key}", command, str(wait))))

    def attempt(self, machine: Machine | None, command: str) -> Outcome:
        return parse_outcome(self.script(machine, call("attempt", command)))

    def checks(self, machine: Machine, commands: Mapping[str, str], seconds: float) -> dict[str, Outcome]:
        """Run named commands side by side, each for at most `seconds`. None starts while the host boots."""
        limit = math.ceil(seconds)
        starts = (call("start_check", name, text, str(limit)) for name, text in commands.items())
        reports = (call("report_check", name, str(limit + 2)) for name in commands)
        reply = self.script(machine, "\n".join([CHECKS, "! is_booting || exit 0", *starts, *reports]))
        outcomes = dict.fromkeys(commands, Outcome(None, started=False))
        for line in parse_reply(reply)[0]["check"]:
            name, status, output = line.split(" ", 2)
            outcomes[name] = Outcome(int(status) if status.isdigit() else None, printable(output).strip())
        return outcomes

    def cannot_run(self, machine: Machine, command: str) -> str:
        """Why the command would not even start, if that can be told without running it."""
        probe = call("sh", "-n", "-c", command)
        if program := re.match(r"\s*([\w./-]+)(\s|$)", command):
            probe += f" && {{ command -v {program[1]} >/dev/null || ! echo '{program[1]} is not found'; }}"
        outcome = self.attempt(machine, probe)
        return outcome.output if outcome.status else ""

    def runs_daemons(self, machine: Machine) -> bool:
        return "condor_" in self.script(machine, "working_daemons")

    def dag_scripts(self, machine: Machine) -> int:
        return int(self.script(machine, "dag_scripts").split()[-1])

    def starter_error(self, machine: Machine) -> str:
        line = self.script(machine, "starter_error").strip()
        return printable(re.sub(r"^[\d/: ]+(\(pid:\d+\) )?", "", line))[:300]

    def test_queue(self, access_point: Machine, job: TestJob) -> TestQueue:
        return TestQueue(self, access_point, job)

    def folder(self, machine: Machine) -> str:
        return self._config.current().access(machine.groups).dropin_dir.rstrip("/")


def with_files(texts: Mapping[str, str], script: str) -> str:
    """The script, run where these files hold these texts. No other process sees the change."""
    for path, text in texts.items():
        script = call("as_if", path, text, f"{FUNCTIONS}\n{script}")
    return script


def parse_survey(reply: str) -> DiskSurvey:
    facts, text = parse_reply(reply)
    return DiskSurvey(
        clock=float(facts["clock"][0]),
        build="".join(facts["build"]),
        config_error=printable(text.strip()[-400:]) if facts["broken"] else "",
        knobs=parse_knobs(text),
        dropins=facts["dropin"],
        make_up=facts["make_up"],
    )


def parse_outcome(reply: str) -> Outcome:
    facts, output = parse_reply(reply)
    status = "".join(facts["status"])
    return Outcome(
        int(status) if status else None,
        printable(output.strip()),
        running=bool(facts["running"]) and not status,
        rebooted=bool(facts["rebooted"]),
        started=not facts["unstarted"],
    )
