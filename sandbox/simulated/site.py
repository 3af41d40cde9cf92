"""A whole installation: a real Redis and real workers, around a simulated pool."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Self

from redis import RedisError

from poolkeeper.config import ConfigFile
from poolkeeper.engine.model.lane import Lane
from poolkeeper.engine.model.run import Request, Run
from poolkeeper.engine.store import backup
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.requests import grammar
from poolkeeper.requests.handler import RequestHandler, make_request
from poolkeeper.requests.rights import Caller
from poolkeeper.service import REDIS_SETTINGS
from sandbox.polling import until
from sandbox.simulated.answers import Answers
from sandbox.simulated.clients import connected
from sandbox.simulated.pool import SimulatedPool
from sandbox.simulated.wire import Server

ADMIN = Caller("root", "admin", "cli")
PATIENCE = 90
DEFAULTS = {
    "commands": {"install": "install", "reboot": "reboot", "health": "health"},
    "timeouts": {"unreachable": "2s", "health": "1s", "proof": "20s"},
}


class Site:
    program = "sandbox.simulated"

    def __init__(self, pool: SimulatedPool, config: str = "") -> None:
        # Not under $TMPDIR: it holds Unix sockets, whose paths end at 107 bytes.
        self.folder = Path(tempfile.mkdtemp(prefix="pk-", dir="/tmp"))
        self.state_dir, self.config_file = self.folder / "state", self.folder / "poolkeeper.toml"
        self.state_dir.mkdir(mode=0o700)
        self.redis_url = f"unix://{self.folder}/redis.sock"
        self.server = Server(pool, self.folder / "pool.sock")
        self.processes: list[subprocess.Popen[str]] = []
        self.workers: list[subprocess.Popen[str]] = []
        self.configure(config)
        self.config, self.ledger = ConfigFile(self.config_file), Ledger(self.redis_url, "main")
        self.handler = RequestHandler(self.config, self.ledger)
        self.direct = self.handler._own_pool = connected(self._ask, self.config, self.ledger)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self.processes):
            process.kill()
            process.wait()
        self.server.close()
        self.ledger.redis.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def pool(self) -> SimulatedPool:
        return self.server.pool

    def _ask(self, *call: Any) -> Any:
        return Answers(self.pool, "admin@sim.test", os.getpid())(*call)

    def configure(self, config: str = "") -> None:
        """Write the config file afresh: the defaults, with this TOML laid over them."""
        own = tomllib.loads(config)
        tables = {name: defaults | own.get(name, {}) for name, defaults in DEFAULTS.items()}
        document = {"state_dir": str(self.state_dir), "redis_url": self.redis_url} | own | tables
        draft = self.folder / "draft.toml"
        draft.touch(mode=0o600)
        draft.write_text("".join(f"{name} = {toml(value)}\n" for name, value in document.items()))
        draft.replace(self.config_file)

    def start_redis(self, *options: str, wait: bool = True) -> None:
        settings = REDIS_SETTINGS | {"dir": str(self.folder), "unixsocket": f"{self.folder}/redis.sock"}
        words = [word for name, value in settings.items() for word in (f"--{name}", value)]
        self.redis = self._start(["redis-server", *words, *options], "redis.log")

        def answers() -> bool:
            with suppress(RedisError):
                return bool(self.ledger.redis.ping())
            return False

        if wait:
            until(answers, PATIENCE, "Redis")

    def start_worker(self, wait: bool = True, **simulated: str) -> subprocess.Popen[str]:
        """`identity` is who it is to HTCondor, and `machine` the host that it believes it runs on."""
        environment = {f"SIMULATED_{name.upper()}": value for name, value in simulated.items()}
        self.workers.append(worker := self._start(self.argv("worker"), "worker.log", **environment))
        if wait:
            self.await_worker(worker)
        return worker

    def await_worker(self, worker: subprocess.Popen[str]) -> None:
        until(lambda: any(f":{worker.pid}:" in w.name for w in self.ledger.workers()), PATIENCE, "a worker")

    def await_leader(self, worker: subprocess.Popen[str]) -> None:
        def leads() -> bool:
            return any(
                f":{worker.pid}:" in w.name and self.ledger.leads(w.name) for w in self.ledger.workers()
            )

        until(leads, PATIENCE, "the worker to lead")

    def _start(self, argv: list[str], log: str, **environment: str) -> subprocess.Popen[str]:
        with (self.folder / log).open("a") as output:
            return self._popen(argv, output, environment)

    def _popen(self, argv: list[str], output: Any, environment: dict[str, str]) -> subprocess.Popen[str]:
        ours = {
            "SIMULATED_POOL": str(self.server.path),
            "PYTHONPATH": str(Path(__file__).parents[2]),
            "TMPDIR": str(self.folder),
        }
        process = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output, text=True,
            env=os.environ | ours | environment,
        )  # fmt: skip
        self.processes.append(process)
        return process

    def argv(self, *arguments: str) -> list[str]:
        return [sys.executable, "-m", self.program, "--config", str(self.config_file), *arguments]

    def spawn(self, *arguments: str, **environment: str) -> subprocess.Popen[str]:
        return self._popen(self.argv(*arguments), subprocess.PIPE, environment)

    def cli(
        self, *arguments: str, status: int | None = 0, **environment: str
    ) -> subprocess.CompletedProcess[str]:
        """Run a command with no terminal, and insist on its exit status unless that is None."""
        process = self.spawn(*arguments, **environment)
        out, err = process.communicate(timeout=PATIENCE)
        assert status in (None, process.returncode), f"{arguments} exited {process.returncode}:\n{out}{err}"
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def json(self, *arguments: str, status: int | None = 0) -> Any:
        return json.loads(self.cli(*arguments, "--json", status=status).stdout)

    def request(self, line: str, caller: Caller = ADMIN) -> Request:
        return make_request(*grammar.parse(shlex.split(line)), caller)

    def submit(self, line: str, caller: Caller = ADMIN) -> int:
        """A workflow in the command line's words, through the handler. Returns the run's number."""
        request = self.request(line, caller)
        return self.handler.submit(request, self.handler.preview(request), caller).id

    def command(self, verb: str, run: int, host: str | None = None) -> Run:
        return self.handler.command(verb, run, ADMIN, host)

    def settled(self, run: int, seconds: float = PATIENCE) -> Run:
        until(lambda: self.ledger.run(run).settled, seconds, f"run {run} to settle")
        return self.ledger.run(run)

    def run(self, line: str, caller: Caller = ADMIN) -> Run:
        return self.settled(self.submit(line, caller))

    def lane(self, run: int, host: str) -> Lane:
        name = self.pool[host].name
        return self.ledger.lanes(run, hosts=[name]).get(name) or Lane(name)

    def await_waiting(self, run: int, host: str, pattern: str) -> None:
        until(lambda: re.search(pattern, self.lane(run, host).why), PATIENCE, f"{host} to wait for {pattern}")

    def await_status(self, run: int, pattern: str) -> None:
        until(
            lambda: re.search(pattern, self.ledger.run(run).status), PATIENCE, f"run {run} to say {pattern}"
        )

    def back_up(self, name: str = "ledger") -> str:
        backup.write(self.ledger.redis, path := self.folder / f"{name}.backup")
        return str(path)

    def lose_ledger(self) -> None:
        for worker in self.workers:
            worker.kill()
            worker.wait()
        self.ledger.redis.flushall()

    def restore(self, path: str) -> str:
        """Starts a worker again, and returns what the command said."""
        said = self.cli("restore", path).stdout
        self.start_worker()
        return said

    def report(self, lines: int = 60) -> str:
        """For a failed test: the end of the workers' log, and where the runs stand."""
        log = self.folder / "worker.log"
        report = log.read_text(errors="replace").splitlines()[-lines:] if log.exists() else []
        with suppress(RedisError):
            for run in islice(self.ledger.runs(), 4):
                report += map(str, [run, *list(self.ledger.lanes(run.id, run.phase).values())[:20]])
        return "\n".join(report)


def toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(name)} = {toml(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
