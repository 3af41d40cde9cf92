"""Runs poolkeeper as an administrator would: by its command line, on a lab's admin host."""

import json
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from sandbox.lab import Lab

COMMANDS = {"install": "copy-binaries", "reboot": "reboot"}


class Keeper:
    """`config` is TOML to add to the config file; `commands` adds to or overrides its [commands].

    `program` is the command line that stands for `poolkeeper`.
    """

    def __init__(
        self,
        lab: Lab,
        config: str = "",
        commands: Mapping[str, str] | None = None,
        folder: Path | None = None,
        program: Sequence[str] = (sys.executable, "-m", "poolkeeper"),
    ) -> None:
        self._program = program
        self.lab = lab
        # Not under $TMPDIR: the state holds Unix sockets, whose paths end at 107 bytes.
        self.folder = folder or Path(tempfile.mkdtemp(prefix="pk-", dir="/tmp"))
        self.state_dir = self.folder / "state"
        self.state_dir.mkdir(mode=0o700, parents=True)
        self.config_file = self.folder / "poolkeeper.toml"
        self.config_file.touch(mode=0o600)
        self.configure(config, commands)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __call__(
        self, *arguments: str, status: int | None = 0, timeout: float = 300
    ) -> subprocess.CompletedProcess[str]:
        """Run a command with no terminal, and insist on its exit status unless that is None."""
        process = self.spawn(*arguments)
        try:
            out, err = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            process.kill()
            out, err = process.communicate(timeout=10)
            raise AssertionError(f"{shlex.join(arguments)} took over {timeout:g} s:\n{out}{err}") from None
        if status not in (None, process.returncode):
            raise AssertionError(
                f"poolkeeper {shlex.join(arguments)} exited {process.returncode}, not {status}:\n{out}{err}"
            )
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def json(self, *arguments: str, status: int | None = 0, timeout: float = 300) -> Any:
        return json.loads(self(*arguments, "--json", status=status, timeout=timeout).stdout)

    def spawn(self, *arguments: str) -> subprocess.Popen[str]:
        """Start a command and leave it running. The process is poolkeeper itself, so signals reach it."""
        pipe = subprocess.PIPE
        argv = self.argv(*arguments)
        return subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True)

    def argv(self, *arguments: str) -> list[str]:
        return self.lab.admin(*self._program, "--config", self.config_file, *arguments)

    def configure(self, config: str = "", commands: Mapping[str, str] | None = None) -> None:
        """Write the config file afresh. `config` may have top-level keys, and a [commands] of its own."""
        own = tomllib.loads(config).get("commands", {})
        table = "[commands]\n" + "".join(
            f"{json.dumps(name)} = {json.dumps(command, ensure_ascii=False)}\n"
            for name, command in {**COMMANDS, **(commands or {})}.items()
            if name not in own
        )
        body = config.replace("[commands]", table, 1) if "[commands]" in config else f"{config}\n{table}"
        self.config_file.write_text(f'state_dir = "{self.state_dir}"\n{body}')

    def log_tail(self, lines: int = 80) -> str:
        log = self.state_dir / "worker.log"
        if not log.exists():
            return f"There is no {log}."
        return "\n".join(log.read_text(errors="replace").splitlines()[-lines:])

    def close(self) -> None:
        """Stop the private Redis and worker, and delete their state."""
        try:
            self("service", "stop", status=None, timeout=60)
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)
