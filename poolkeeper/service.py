"""The private Redis and workers that run when the config names no Redis, and the minder that restarts them.

Each part inherits a lock on a file that holds its process id, so a free lock means that the part is dead.
"""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

from poolkeeper.config import Config, ConfigFile
from poolkeeper.errors import Refused
from poolkeeper.values import read_text

LONGEST_SOCKET_PATH = 107
REDIS_SETTINGS = {
    "port": "0",
    "unixsocketperm": "600",
    "appendonly": "yes",
    "appendfsync": "always",
    "maxmemory-policy": "noeviction",
    "save": "",
    "hz": "50",  # The resolution of the loop's waits.
}
PATIENCE = 15
PROGRAM = "poolkeeper"


def redis_url(config: Config) -> str:
    if config.redis_url is None:
        return f"unix://{config.state_dir / 'redis.sock'}"
    url = urlsplit(config.redis_url)
    if url.scheme not in ("redis", "rediss", "unix"):
        raise Refused("redis_url must start with redis://, rediss:// or unix://.")
    if config.redis_password_file is None:
        return config.redis_url
    password = quote(read_text(config.redis_password_file).strip(), safe="")
    return url._replace(netloc=f"{url.username or ''}:{password}@{url.netloc.rpartition('@')[2]}").geturl()


def prepare_state_dir(config: Config) -> None:
    try:
        config.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        if config.state_dir.stat().st_mode & 0o077:
            config.state_dir.chmod(0o700)
    except OSError as error:
        raise Refused(f"Cannot use {config.state_dir} as state_dir: {error.strerror}.") from None


class Service:
    def __init__(self, file: ConfigFile) -> None:
        self.file, self.config = file, file.current()
        self.folder = self.config.state_dir
        self.socket = self.folder / "redis.sock"
        self.started: list[subprocess.Popen[bytes]] = []

    def ensure_redis(self) -> None:
        prepare_state_dir(self.config)
        if len(os.fsencode(self.socket)) > LONGEST_SOCKET_PATH:
            raise Refused(f"state_dir is too long a path for Redis's socket: {self.folder}.")
        self.started = [process for process in self.started if process.poll() is None]
        self._start("redis", self._redis_command, "redis.log")
        if not wait_until(self._redis_listens):
            raise Refused(f"The private Redis does not start. See {self.folder / 'redis.log'}.")

    def ensure(self, minder: bool = True) -> None:
        """Start whatever is not running."""
        self.ensure_redis()
        if minder:
            self._follow_config()
        options = ["--config", str(self.file.path)] if self.file.path else []
        poolkeeper = [sys.executable, "-P", "-m", PROGRAM, *options]
        for pool in self.config.pool_names:
            self._start(f"worker-{pool}", lambda: [*poolkeeper, "--pool", pool, "worker"], "worker.log")  # noqa: B023
        if minder:
            self._start("minder", lambda: [*poolkeeper, "service", "mind"], "worker.log")

    def mind(self) -> None:
        while self.folder.exists():
            with suppress(Refused):
                self.config = self.file.current()
                self.ensure(minder=False)
            time.sleep(1)

    def parts(self) -> dict[str, int]:
        """The process id of each part that runs, in the order in which they are stopped."""
        locks = sorted(self.folder.glob("*.pid"), key=lambda path: (path.stem == "redis", path.stem))
        return {lock.stem: pid for lock in locks if (pid := holder(lock))}

    def stop(self, but: str = "") -> None:
        for name in [name for name in self.parts() if name != but]:
            lock = self.folder / f"{name}.pid"
            for how in (signal.SIGTERM, signal.SIGKILL):
                if pid := holder(lock):
                    with suppress(ProcessLookupError):
                        os.kill(pid, how)
                    wait_until(lambda: not holder(lock))  # noqa: B023

    def _follow_config(self) -> None:
        """Workers that were started with another config file would run another file's commands."""
        note, path = self.folder / "config-path", str(self.file.path or "")
        if not note.exists() or note.read_text() != path:
            if note.exists():
                self.stop(but="redis")
            note.write_text(path)

    def _redis_command(self) -> list[str]:
        if not (program := shutil.which("redis-server") or shutil.which("valkey-server")):
            raise Refused("redis-server is not installed. Install it, or set redis_url in the config.")
        settings = REDIS_SETTINGS | {"dir": str(self.folder), "unixsocket": str(self.socket)}
        return [program, *(word for name, value in settings.items() for word in (f"--{name}", value))]

    def _redis_listens(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
            probe.settimeout(PATIENCE)
            probe.connect(str(self.socket))
            probe.sendall(b"PING\r\n")
            return probe.recv(64).startswith(b"+PONG")
        return False

    def _start(self, name: str, command: Callable[[], list[str]], log: str) -> None:
        with (self.folder / f"{name}.pid").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return
            lock.truncate(0)
            with (self.folder / log).open("a") as output:
                process = subprocess.Popen(
                    command(),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    cwd=self.folder,
                    pass_fds=[lock.fileno()],
                    start_new_session=True,
                    umask=0o077,
                )
            lock.write(str(process.pid))
            self.started.append(process)


def holder(lock: Path) -> int | None:
    with lock.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return int(file.read() or 0)
    return None


def wait_until(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + PATIENCE
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return met
