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

from poolkeeper.config import ConfigFile
from poolkeeper.errors import Refused
from poolkeeper.sections import Config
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
LARGEST_LOG = 50_000_000
PATIENCE = 15
PROGRAM = "poolkeeper"


def redis_url(config: Config) -> str:
    if config.redis_url is None:
        return f"unix://{config.state_dir / 'redis.sock'}"
    try:
        url = urlsplit(config.redis_url)
        is_sound = url.port != 0 and (url.scheme == "unix" or "@" not in url.path + url.fragment)
    except ValueError:  # Its message can quote the password.
        is_sound = False
    if not is_sound:
        raise Refused("redis_url is no URL. Check its port, and put any password in redis_password_file.")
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
        self.agent = self.folder / "agent.sock"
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
            # Workers that were started with another config file would run another file's commands.
            self.stop_workers_if_changed("config-path", self._config_path)
            self._lend_agent()
        options = ["--config", str(self.file.path)] if self.file.path else []
        poolkeeper = [sys.executable, "-P", "-m", PROGRAM, *options]
        for pool in self.config.pool_names:
            if self._start(f"worker-{pool}", lambda: [*poolkeeper, "--pool", pool, "worker"], "worker.log"):  # noqa: B023
                (self.folder / "condor-config").write_text(os.environ.get("CONDOR_CONFIG", ""))
        if minder:
            self._start("minder", lambda: [*poolkeeper, "service", "mind"], "worker.log")

    @property
    def _config_path(self) -> str:
        return str(self.file.path or "")

    def has_other_config(self) -> bool:
        """Whether `ensure` would replace the workers."""
        return self.noted("config-path") != self._config_path

    def pools_served(self) -> list[str]:
        return [part.removeprefix("worker-") for part in self.parts() if part.startswith("worker-")]

    def mind(self) -> None:
        while self.folder.exists():
            with suppress(Refused):
                self.config = self.file.current()
                self.ensure(minder=False)
            for log in self.folder.glob("*.log"):
                rotate(log)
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
        if not but:
            self.agent.unlink(missing_ok=True)

    def require_same_pool(self, pool: str) -> None:
        """Where the config does not say which pool is meant, CONDOR_CONFIG does."""
        settings, theirs = self.config.pools.get(pool), self.noted("condor-config")
        is_named = settings and (settings.collector or settings.condor_config)
        if (
            not is_named
            and (self.folder / "condor-config").exists()
            and theirs != os.environ.get("CONDOR_CONFIG", "")
        ):
            raise Refused(
                f"The private worker was started with another CONDOR_CONFIG ({theirs or 'none'}), so it may "
                "serve another pool. Name each pool's collector under [pools] in the config."
            )

    def noted(self, name: str) -> str:
        """Something that the workers were started with."""
        note = self.folder / name
        return note.read_text() if note.exists() else ""

    def stop_workers_if_changed(self, name: str, current: str) -> None:
        if current != self.noted(name):
            prepare_state_dir(self.config)
            self.stop(but="redis")
            (self.folder / name).write_text(current)

    def _lend_agent(self) -> None:
        """Workers reach an ssh agent by a link, so that a later login's can replace one that has ended."""
        own = Path(os.environ.get("SSH_AUTH_SOCK", "")).absolute()
        with suppress(OSError):  # After `su`, it is another user's. Or another command was quicker.
            if own.is_socket() and not self.agent.exists():
                self.agent.unlink(missing_ok=True)
                self.agent.symlink_to(own)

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

    def _start(self, name: str, command: Callable[[], list[str]], log: str) -> bool:
        """False if it runs already."""
        with (self.folder / f"{name}.pid").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            lock.truncate(0)
            with (self.folder / log).open("a") as output:
                process = subprocess.Popen(
                    command(),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    cwd=self.folder,
                    env=os.environ | {"SSH_AUTH_SOCK": str(self.agent)},
                    pass_fds=[lock.fileno()],
                    start_new_session=True,
                    umask=0o077,
                )
            lock.write(str(process.pid))
            self.started.append(process)
        return True


def rotate(log: Path) -> None:
    """By copying, since its writers keep it open. A full disk is no reason for the minder to end."""
    with suppress(OSError):
        if log.stat().st_size > LARGEST_LOG:
            shutil.copyfile(log, f"{log}.1")
            os.truncate(log, 0)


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
