"""An installation with a past and a present: old runs, holds, a queue, and a rolling reboot under way."""

import random
import string
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple
from unittest.mock import patch

from poolkeeper.engine.model.desired_state import Hold
from poolkeeper.engine.model.lane import Lane
from poolkeeper.engine.model.plan import Plan
from poolkeeper.engine.model.run import Request, Run, RunState
from poolkeeper.engine.store.keys import key
from poolkeeper.pool.condor.queued import Analysis, OwnedJob, Prospect, QueuedJob
from poolkeeper.requests import tokens
from sandbox import until
from sandbox.serving import Served
from sandbox.simulated import SimulatedPool, Site
from sandbox.simulated.answers import Answers
from tests.standins import Slack

PATIENCE = 600
EVENTS_A_RUN = 10
CONFIG = """
commands.provision = "true"
[people]
ada = {role = "admin", slack = "ADA"}
[windows.patch-night]
cron = "0 22 * * sat"
timezone = "UTC"
duration = "6h"
[rules.kernel]
constraint = "stale"
run = "reboot"
"""


class Size(NamedTuple):
    hosts: int
    past_runs: int
    holds: int
    queued: int


SIZES = {"small": Size(15, 10, 1, 1), "large": Size(10_000, 10_000, 500, 500)}
NAMES: dict[str, Callable[[int], str]] = {
    "ranges": lambda number: f"wn{number:05}",
    "racks": lambda number: f"r{number // 400}c{number // 20 % 20}n{number % 20}",
    "words": lambda number: "".join(random.Random(number).choices(string.ascii_lowercase, k=10)),
    "cloud": lambda number: "ip-10-{}-{}-{}".format(*random.Random(f"ip{number}").randbytes(3)),
}


class Installation:
    """Its attributes and properties fill the {blanks} of the probes."""

    def __init__(self, site: Site, server: Served, slack: Slack, size: Size) -> None:
        self.site, self.server, self.slack = site, server, slack
        self.token = tokens.issue(site.ledger, "ada", "benchmark")
        self.client = server.client(self.token)
        self.names = sorted(host.name for host in site.pool.execute)
        self.host, self.job = self.names[0], "1.0"
        self.quiet_host = self.names[
            len(self.names) // 2
        ]  # All the past is searched for the little that it has.
        self.store_past(size.past_runs)
        self.past = size.past_runs // 2
        self.undoable = site.run(f"offline {self.names[-1]} --reason benchmark").id
        self.backup_file = site.folder / "nightly.backup"
        self.number = self.start_reboot()
        self.hold(self.names[-size.holds :])
        self.plan = site.handler.preview(site.request(f"vacate {self.host}"))
        for _ in range(size.queued):
            self.stored("queued", at=None)

    def __getitem__(self, blank: str) -> object:
        return getattr(self, blank)

    def store_past(self, runs: int) -> None:
        ledger, now = self.site.ledger, time.time()
        for first in range(1, runs + 1, 100):
            change = ledger.change()
            for number in range(first, min(runs + 1, first + 100)):
                hosts = [self.names[number % len(self.names)]]
                request = Request("online", {"hosts": hosts}, "ada")
                change.put_run(
                    Run(number, "main", request, "online", "none", "succeeded", now, ended=now), None
                )
                change.put_lanes(number, "work", [Lane(host, state="done") for host in hosts])
                change.put_plan(number, Plan(now))
                change.close_run(number)
                for _ in range(EVENTS_A_RUN):
                    change.record("applied", "opened", run=number, hosts=hosts)
            change.commit()
        ledger.redis.set(key("last-run"), runs)

    def start_reboot(self) -> int:
        """Every host has a job that never ends, so a tenth of them drain and the rest wait their turn."""
        hosts = self.site.pool.execute
        for host in hosts:
            host.add_job()
        number = self.site.submit(f"reboot {','.join(self.names)} --max-out 10%")
        until(lambda: sum(host.closed for host in hosts) >= len(hosts) / 10, PATIENCE, "hosts to close")
        return number

    def hold(self, names: list[str]) -> None:
        ledger, now = self.site.ledger, time.time()
        ledger.change_desired(
            names, lambda name, desired: desired.hold(Hold("ada", f"bad disk in {name}", now))
        )
        ledger.nudge(names)
        until(lambda: all(self.site.pool[name].closed for name in names), PATIENCE, "the holds")

    def stored(self, state: RunState, at: float | None = time.time() + 86400) -> int:
        now, request = time.time(), Request("vacate", {"hosts": [self.host]}, "olu", at=at)
        ended = now if state == "failed" else None

        def make(number: int) -> Run:
            return Run(
                number, "main", request, "vacate", "hosts", state, now, ended=ended, expires=now + 3600
            )

        return self.site.ledger.add_run(make, self.plan).id

    def run_to(self, verb: str) -> int:
        """A run for which the verb is not refused."""
        states: dict[str, RunState] = {
            "resume": "paused",
            "retry": "failed",
            "approve": "awaiting-approval",
            "deny": "awaiting-approval",
        }
        return self.number if verb == "skip" else self.stored(states.get(verb, "queued"))

    @property
    def another_host(self) -> str:
        """A host can be skipped only once."""
        return self.names.pop()

    @property
    def proposal(self) -> str:
        preview = self.slack.text(self.slack.say("ADA", f"vacate {self.host} --at 1d"))
        return preview.partition("confirm ")[2][:8]


def job_queues(pool: SimulatedPool) -> dict[str, object]:
    """The simulated pool has no queues, so these stand in: an idle job, and a running one on each host."""
    now, schedd = time.time(), pool.access_point.name
    idle = QueuedJob("1.0", schedd, "ana", "idle", now, now)
    running = [
        QueuedJob(f"2.{index}", schedd, "ana", "running", now, now, host.name, "simulate")
        for index, host in enumerate(pool.execute)
    ]
    prospects = {host.name: Prospect(True, True, False) for host in pool.execute}
    busy = Analysis(prospects, [], "", OwnedJob(idle.id, idle.owner))
    return {
        "constraint": lambda _, ids, *rest: ids,
        "answers": lambda *_: None,
        "listing": lambda _, address, name, ids, most: [idle] if ids else [idle, *running],
        "analyse": lambda *_: busy,
    }


@contextmanager
def installation(size: Size, name_of: Callable[[int], str]) -> Iterator[Installation]:
    pool = SimulatedPool(0)
    pool.execute = [pool.add_host(name, ["STARTD"]) for name in {name_of(n) for n in range(size.hosts)}]
    with Site(pool) as site, Slack() as slack, patch.multiple(Answers, create=True, **job_queues(pool)):
        site.configure(CONFIG + slack.config(site.folder))
        site.start_redis()
        site.start_worker()
        with Served(site.spawn("serve", "--port", "0")) as server:
            slack.poolkeeper = server.url
            yield Installation(site, server, slack, size)
