"""poolkeeper's two ways to reach a pool, pointed at a simulated one."""

import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from poolkeeper.config import ConfigFile
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.pool.condor.children import MOST_AT_ONCE
from poolkeeper.pool.condor.client import Condor
from poolkeeper.pool.condor.dropins import Dropins
from poolkeeper.pool.condor.proof import Draft, Result, TestJob
from poolkeeper.pool.machine import Machine
from poolkeeper.pool.ssh.proof import TestQueue
from poolkeeper.pool.ssh.shell import DiskSurvey, Outcome, Shell
from poolkeeper.pool.ssh.trial import Trial
from sandbox.simulated.pool import DOMAIN

Ask = Callable[..., Any]


def connected(ask: Ask, config: ConfigFile, ledger: Ledger) -> Pool:
    return Pool(config, ledger, SimulatedCondor(config, ledger.pool, ask), SimulatedShell(config, ask))


class SimulatedCondor(Condor):
    def __init__(self, config: ConfigFile, pool: str, ask: Ask) -> None:
        super().__init__(config, pool)
        self._ask, self._own_collectors = ask, [f"cm.{DOMAIN}"]
        self._places = threading.Semaphore(MOST_AT_ONCE)

    def call(self, name: str, *arguments: Any, extra_time: float = 0) -> Any:
        with self._places:
            return self._ask(name, *arguments)

    query = call


class SimulatedShell(Shell):
    """What runs on the worker's own machine runs for real."""

    def __init__(self, config: ConfigFile, ask: Ask) -> None:
        super().__init__(config)
        self._ask_pool = ask

    def _ask(self, *call: Any) -> Any:
        with self._places:
            return self._ask_pool(*call)

    def survey(self, machine: Machine, daemon: str = "STARTD", as_if: Mapping[str, str] = {}) -> DiskSurvey:
        survey: DiskSurvey = self._ask("survey", machine.name)
        return survey

    def trial(self, machine: Machine, daemons: list[str], as_if: Mapping[str, str]) -> Trial:
        trial: Trial = self._ask("trial", machine.name)
        return trial

    def told_off(self, machine: Machine) -> bool:
        return bool(self._ask("told_off", machine.name))

    def put(self, machine: Machine, site: str, dropins: Dropins) -> list[str]:
        return list(self._ask("put", machine.name, site, dropins))

    def boot_id(self, machine: Machine) -> str:
        return str(self._ask("boot_id", machine.name))

    def master_address(self, machine: Machine) -> str:
        return str(self._ask("master_address", machine.name))

    def once(self, machine: Machine | None, key: str, command: str = "", wait: float = 0) -> Outcome:
        return (
            self._ask("once", machine.name, key, command)
            if machine
            else super().once(None, key, command, wait)
        )

    def attempt(self, machine: Machine | None, command: str) -> Outcome:
        return self._ask("attempt", machine.name, command) if machine else super().attempt(None, command)

    def checks(self, machine: Machine, commands: Mapping[str, str], seconds: float) -> dict[str, Outcome]:
        return dict(self._ask("checks", machine.name, dict(commands)))

    def cannot_run(self, machine: Machine, command: str) -> str:
        return str(self._ask("cannot_run", machine.name, command))

    def runs_daemons(self, machine: Machine) -> bool:
        return bool(self._ask("runs_daemons", machine.name))

    def dag_scripts(self, machine: Machine) -> int:
        return int(self._ask("dag_scripts", machine.name))

    def test_queue(self, access_point: Machine, job: TestJob) -> TestQueue:
        return SimulatedTestQueue(self, access_point, job)

    def script(self, machine: Machine | None, body: str) -> str:
        return self._ask("script", machine.name, body) if machine else super().script(None, body)


class SimulatedTestQueue(TestQueue):
    def __init__(self, shell: SimulatedShell, access_point: Machine, job: TestJob) -> None:
        super().__init__(shell, access_point, job)
        self._ask: Ask = lambda name, *arguments: shell._ask(name, access_point.name, *arguments)

    def draft(self) -> Draft:
        draft: Draft = self._ask("draft")
        return draft

    def submit(self, hosts: Mapping[str, str]) -> str:
        return str(self._ask("submit", dict(hosts), self.job.admitted))

    def results(self, names: Iterable[str]) -> dict[str, Result]:
        return dict(self._ask("results", list(names)))

    def was_matched(self, name: str) -> bool:
        return False

    def withdraw(self, names: list[str]) -> None:
        self._ask("withdraw", names)
