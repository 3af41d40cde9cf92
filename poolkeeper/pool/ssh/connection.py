"""Runs a script on a host, over OpenSSH with the site's own ssh config."""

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

from poolkeeper.config import ConfigFile
from poolkeeper.errors import Failure, Unreachable
from poolkeeper.fence import Late, start_by
from poolkeeper.pool.machine import Machine
from poolkeeper.pool.ssh.dialogue import converse
from poolkeeper.pool.ssh.logins import LoginQueue
from poolkeeper.values import printable

FUNCTIONS = files(__package__).joinpath("host.sh").read_text()
REPLY = "poolkeeper:"  # What comes before this is the noise of login scripts.
LATE = "poolkeeper:late"
SSH_FAILED = 255
LASTING = re.compile("Permission denied|Host key verification failed|Bad configuration|Bad owner")
# An sshd with too many logins under way (MaxStartups) hangs up on the next, before it says anything.
HUNG_UP = re.compile(r"exchange_identification|Connection (closed|reset) by")
# When it is the host behind a bastion that is dead, ssh says that the connection was closed, and this too.
DEAD = re.compile("forwarding failed|open failed|No route|refused|unreachable|Could not resolve|timed out")
SLOW = "timed out during banner exchange"
PAUSES = 0, 0.1, 0.2, 0.4, 0.8, 1.6  # Before each try.


class Ssh:
    """`None` in place of a machine is the worker's own."""

    def __init__(self, config: ConfigFile) -> None:
        self._config = config
        self._places = threading.Semaphore(config.current().parallel)
        self._sockets: TemporaryDirectory[str] | None = None
        self._making = threading.Lock()
        self._logins = LoginQueue()
        self._proxied: dict[tuple[str, ...], bool] = {}
        self._last_hang_up = -math.inf

    def script(self, machine: Machine | None, body: str) -> str:
        deadline = self._config.current().timeouts.ssh
        try:
            with self._places:
                done = self._run(self._ssh(machine) if machine else ["sh", "-s"], body, deadline)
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

    def _run(self, command: list[str], body: str, timeout: float) -> subprocess.CompletedProcess[str]:
        """The body is sent once the host has answered, so that its own clock can tell if that comes late.

        A crowded sshd, such as a bastion's, is tried again. Nothing has run yet when it turns a login away.
        """
        opening, ends = whole(f"{FUNCTIONS}\necho {REPLY}"), time.monotonic() + timeout

        def rest() -> str:
            answered()
            return whole(unless_late(body))

        def must_wait() -> bool:
            return pause > 0 or self._goes_by_proxy(command)

        for pause in PAUSES:
            time.sleep(pause)
            with self._logins.login(must_wait, until=ends) as answered:
                began = time.monotonic()
                done = converse(command, opening, f"{REPLY}\n", rest, ends - began)
                if not self._was_crowded_out(done, since=began):
                    break
        return done

    def _goes_by_proxy(self, command: list[str]) -> bool:
        """Only ssh can tell what the site's ssh config says of a host."""
        if (key := tuple(command)) not in self._proxied and command[0] == "ssh":
            timeout = self._config.current().timeouts.ssh
            shown = subprocess.run(
                ["ssh", "-G", *command[1:]],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=timeout,
                check=False,
            )
            self._proxied[key] = bool(re.search(rb"^proxy(jump|command) ", shown.stdout, re.MULTILINE))
        return self._proxied.get(key, False)

    def _was_crowded_out(self, done: subprocess.CompletedProcess[str], since: float) -> bool:
        if done.returncode != SSH_FAILED or REPLY in done.stdout or LASTING.search(done.stderr):
            return False
        if HUNG_UP.search(done.stderr) and not DEAD.search(done.stderr):
            self._last_hang_up = time.monotonic()
            return True
        # A dead host times out too, so this counts only while other logins show the strain.
        others_are_slow = self._logins.slowest > self._config.current().timeouts.call / 2
        return SLOW in done.stderr and (others_are_slow or self._last_hang_up > since)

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


def whole(script: str) -> str:
    """The braces make the shell read all of it first, so a dropped connection never runs half."""
    return f"{{\n{script}\n}} </dev/null\n"


def unless_late(script: str) -> str:
    if (seconds := start_by() - time.monotonic()) == math.inf:
        return script
    return f"in_time {int(seconds)} || {{ echo {LATE}; exit; }}\n{script}"


def call(*words: str) -> str:
    return shlex.join(words)


def parse_reply(reply: str) -> tuple[defaultdict[str, list[str]], str]:
    """Lines of "name value", an empty line, then free text."""
    facts = defaultdict(list)
    head, _, text = reply.partition("\n\n")
    for line in head.splitlines():
        name, _, value = line.partition(" ")
        facts[name].append(value)
    return facts, text
