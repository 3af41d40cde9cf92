"""What HTCondor cannot do, done over OpenSSH with the site's own ssh config. `host.sh` is the other end."""

import math
import os
import re
import shlex
import subprocess
import threading
import time
from collections import defaultdict
from contextlib import suppress
from importlib.resources import files
from tempfile import TemporaryDirectory

from msgspec import Struct

from poolkeeper.condor.dropins import Dropins
from poolkeeper.config import ConfigFile
from poolkeeper.errors import Failure, Unreachable
from poolkeeper.fence import Late, start_by
from poolkeeper.hosts.dialogue import converse
from poolkeeper.hosts.knobs import POLICY, Knob, parse_knobs
from poolkeeper.hosts.machine import ADDRESS, Machine
from poolkeeper.values import printable

FUNCTIONS = files(__package__).joinpath("host.sh").read_text()
MARKERS = "/var/lib/poolkeeper/commands"
REPLY = "poolkeeper:"  # What comes before this is the noise of login scripts.
LATE = "poolkeeper:late"
SSH_FAILED = 255
LASTING = re.compile("Permission denied|Host key verification failed|Bad configuration|Bad owner")


class Survey(Struct, frozen=True):
    """A host's disk, as opposed to its running daemons."""

    clock: float
    build: str
    config_error: str = ""
    knobs: dict[str, Knob] = {}
    dropins: list[str] = []


class Outcome(Struct, frozen=True):
    """How a command stands. With no status, and not running, it was cut short."""

    status: int | None
    output: str = ""
    running: bool = False
    rebooted: bool = False
    started: bool = True


class Shell:
    """`None` in place of a machine is the worker's own."""

    def __init__(self, config: ConfigFile) -> None:
        self._config = config
        self._places = threading.Semaphore(config.current().parallel)
        self._sockets: TemporaryDirectory[str] | None = None
        self._making = threading.Lock()

    def survey(self, machine: Machine) -> Survey:
        return parse_survey(self.script(machine, call("survey", self._folder(machine), POLICY)))

    def put(self, machine: Machine, site: str, dropins: Dropins) -> list[str]:
        """Returns the files that were written or removed."""
        folder = self._folder(machine)
        changes = "\n".join(
            call("put", f"{folder}/{name}", text) if text else call("remove", f"{folder}/{name}")
            for name, text in dropins.files(site, machine.name).items()
        )
        script = f"if {call('is_newest', site, str(dropins.serial))}; then\n{changes}\nfi"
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

    def script(self, machine: Machine | None, body: str) -> str:
        """The body is sent once the host has answered, so that its own clock can tell if that comes late."""
        opening, deadline = whole(f"{FUNCTIONS}\necho {REPLY}"), self._config.current().timeouts.ssh
        try:
            with self._places:
                command = self._ssh(machine) if machine else ["sh", "-s"]
                done = converse(command, opening, f"{REPLY}\n", lambda: whole(unless_late(body)), deadline)
        except subprocess.TimeoutExpired:
            raise Unreachable(f"ssh: no answer in {deadline}") from None
        except FileNotFoundError:
            raise Failure("ssh is not installed on the worker's machine") from None
        noise, began, reply = done.stdout.partition(f"{REPLY}\n")
        if reply.startswith(LATE):
            raise Late
        if began and done.returncode == 0:
            return reply
        said = done.stderr if began else noise + done.stderr
        silent = f"exit status {done.returncode}" if done.returncode else "the login ran no command"
        complaint = printable(said.strip()[-400:]) or silent
        dropped = done.returncode == SSH_FAILED or done.returncode > 128 or done.returncode < 0
        if dropped and not LASTING.search(complaint):
            raise Unreachable(f"ssh: {complaint.removeprefix('ssh: ')}")
        raise Failure(f"over ssh: {complaint}")

    def _folder(self, machine: Machine) -> str:
        return self._config.current().access(machine.groups).dropin_dir.rstrip("/")

    def _socket_folder(self) -> str:
        """Made again if a cleaner of /tmp has taken it. Any other place may be too long for a socket."""
        with self._making:
            with suppress(FileNotFoundError):
                if self._sockets and os.lstat(self._sockets.name).st_uid == os.geteuid():
                    return self._sockets.name
            self._sockets = TemporaryDirectory(prefix="pk", dir="/tmp", ignore_cleanup_errors=True)
            return self._sockets.name

    def _ssh(self, machine: Machine) -> list[str]:
        if machine.glidein:
            raise Failure("it is a glidein, and its name is not checked against the pool's domains")
        config = self._config.current()
        ssh = config.access(machine.groups).ssh
        options = [
            *(ssh.options or []),  # First, since ssh keeps the first value that it sees.
            "BatchMode=yes",
            f"ConnectTimeout={max(1, round(config.timeouts.call))}",
            "ServerAliveInterval=4",
            "ControlMaster=auto",
            "ControlPersist=20",
            f"ControlPath={self._socket_folder()}/%C",
            *([f"User={ssh.user}"] if ssh.user else []),
        ]
        shell = "sudo -n sh -s" if ssh.sudo else "sh -s"
        return ["ssh", "-T", *(f"-o{option}" for option in options), "--", machine.name, shell]


def call(*words: str) -> str:
    return shlex.join(words)


def whole(script: str) -> str:
    """The braces make the shell read all of it first, so a dropped connection never runs half."""
    return f"{{\n{script}\n}} </dev/null\n"


def unless_late(script: str) -> str:
    if (seconds := start_by() - time.monotonic()) == math.inf:
        return script
    return f"in_time {int(seconds)} || {{ echo {LATE}; exit; }}\n{script}"


def parse_reply(reply: str) -> tuple[defaultdict[str, list[str]], str]:
    """Lines of "name value", an empty line, then free text."""
    facts = defaultdict(list)
    head, _, text = reply.partition("\n\n")
    for line in head.splitlines():
        name, _, value = line.partition(" ")
        facts[name].append(value)
    return facts, text


def parse_survey(reply: str) -> Survey:
    facts, text = parse_reply(reply)
    return Survey(
        clock=float(facts["clock"][0]),
        build="".join(facts["build"]),
        config_error=printable(text.strip()[-400:]) if facts["broken"] else "",
        knobs=parse_knobs(text),
        dropins=facts["dropin"],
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
