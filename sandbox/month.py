"""A month of faults for the rules to deal with, sped up. Redis and the workers are real, and get killed.

Run it as: python -m sandbox.month
"""

import argparse
import random
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from poolkeeper.errors import Refused
from poolkeeper.pool.condor.job import JobStart
from poolkeeper.requests import alerting
from poolkeeper.requests.compliance import compliance, rearm
from poolkeeper.rules.alertmanager import Alert, Notification
from sandbox.polling import until
from sandbox.simulated import SimulatedHost, SimulatedPool, Site
from sandbox.simulated.pool import Happening
from sandbox.simulated.site import ADMIN

MAX_HELD, MAX_OUT = 0.02, 0.05
CONFIG = """
healing.max_held = {max_held}
commands = {{broken = "test -e broken", remount = "remount", patch = "patch", mend = "mend"}}
[rules.cvmfs]
if = "broken"
every = "5s"
settle = "2s"
offline = true
run = ["repair remount", "reboot --max-out {max_out}"]
[rules.kernel]
constraint = "stale"
every = "2s"
settle = "2s"
run = "roll patch --max-out {max_out}"
within = "{week}s"
[rules.disk]
alert = {{alertname = "DiskFailing"}}
every = "1s"
offline = true
[rules.black-holes]
black_hole = true
every = "2s"
offline = true
run = "repair mend"
"""
FAULT_OF = {"remount": "broken", "reboot": "broken", "patch": "stale", "mend": "black hole"}
PATIENCE = 200


class Month:
    """What goes wrong is judged from the pool's side, as it happens."""

    def __init__(self, site: Site, seed: int, day: float) -> None:
        self.site, self.pool, self.random, self.day = site, site.pool, random.Random(seed), day
        self.max_held, self.max_out = (max(2, int(len(self.pool.execute) * s)) for s in (MAX_HELD, MAX_OUT))
        site.configure(CONFIG.format(max_held=self.max_held, max_out=self.max_out, week=7 * day))
        self.cure: dict[tuple[str, str], str] = {}  # The remedy that works, by host and fault.
        self.given: set[tuple[str, str]] = set()  # The remedies that each host has had for its present fault.
        self.closed: set[str] = set()
        self.counts = Counter[str]()
        self.problems: list[str] = []
        self.pool.listeners.append(self.watch)

    def events(self, days: int) -> Iterator[tuple[float, Callable[[], object]]]:
        """Each with its day."""
        hosts, pick, when = self.pool.execute, self.random, partial(self.random.uniform, 0, days)
        sick = pick.sample(hosts, len(hosts) // 2)
        for number, host in enumerate(sick):
            day, kind = when(), number % 10
            if number == 0:  # The others heal in the end, which on a slow machine may be before any remedy.
                yield day, partial(self.fault, host, "broken", "remount")
            elif kind < 6:
                cure = pick.choices(["remount", "reboot", "a person"], [7, 2, 1])[0]
                yield day, partial(self.fault, host, "broken", cure)
                yield day + 3, partial(host.files.discard, "broken")
            elif kind < 8:
                yield from ((day + hours / 24, partial(self.alert, host, "firing")) for hours in (0, 4))
                yield day + pick.uniform(0.3, 2), partial(self.alert, host, "resolved")
            elif kind < 9:
                yield day, partial(self.black_hole, host)
            else:
                yield day, partial(self.power_cut, host)
        yield from ((day, self.look_in) for day in range(1, days))
        for day in range(1, days, 15):
            yield from ((day, partial(self.fault, host, "stale", "patch")) for host in hosts)
        yield from ((when(), self.kill_a_worker) for _ in range(days // 2))
        yield from ((when(), partial(self.start_job, pick.choice(hosts))) for _ in range(10 * len(hosts)))

    def fault(self, host: SimulatedHost, fault: str, cure: str) -> None:
        if fault not in host.files:
            self.counts[fault] += 1
            self.given -= {(host.name, remedy) for remedy, its in FAULT_OF.items() if its == fault}
            self.cure[host.name, fault] = cure
            host.files.add(fault)

    def alert(self, host: SimulatedHost, status: str) -> None:
        self.counts["notifications"] += 1
        labels = {"alertname": "DiskFailing", "instance": f"{host.name}:9100"}
        alert = Alert(labels, status=status, starts_at=datetime(2027, 1, 1, tzinfo=UTC))
        alerting.take(self.site.config.current(), [self.site.ledger], ADMIN, Notification([alert]))

    def black_hole(self, host: SimulatedHost) -> None:
        self.fault(host, "black hole", "mend")
        host.breaks_jobs = "no scratch"
        self.eat_jobs(host)

    def eat_jobs(self, host: SimulatedHost) -> None:
        """Until it is mended, whenever it is open."""
        healthy, now = [each for each in self.pool.execute if not each.breaks_jobs], time.time()
        if host.breaks_jobs and host.admits(None):
            for number, other in enumerate(self.random.sample(healthy, min(15, len(healthy)))):
                self.pool.attempts += [
                    JobStart("ana", "fit", host.name, now, 1, trouble="exit status 1", id=f"1.{now}{number}"),
                    JobStart("ana", "fit", other.name, now - 300, 300, id=f"1.{now}-{number}"),
                ]
        if host.breaks_jobs:
            self.pool.later(2, partial(self.eat_jobs, host))

    def power_cut(self, host: SimulatedHost) -> None:
        """Not of a closed host, since a run that loses its host in mid-change rightly stops for a person."""
        if not host.closed:
            self.counts["power cuts"] += 1
            host.power_off()
            self.pool.forget(host.name)
            self.pool.later(2 * self.day, host.boot)

    def start_job(self, host: SimulatedHost) -> None:
        if host.admits(None):
            host.add_job(self.random.uniform(0, self.day / 2))

    def kill_a_worker(self) -> None:
        self.counts["workers killed"] += 1
        self.random.choice([worker for worker in self.site.workers if worker.poll() is None]).kill()
        self.site.start_worker(wait=False)

    def look_in(self) -> None:
        """A person mends the black holes that a patch has left closed, which run no job to be found by."""
        config, ledger = self.site.config.current(), self.site.ledger
        for run in ledger.unfinished_runs():
            if run.state == "failed" and run.request.by == "rule:kernel" and not run.orders:
                self.counts["runs retried by a person"] += 1
                for lane in ledger.lanes(run.id).values():
                    self.mend_by_hand(self.pool[lane.host]) if lane.state == "failed" else None
                with suppress(Refused):
                    self.site.command("retry", run.id)
        for each in compliance(config, ledger, "kernel").rules[0].hosts:
            if each.state == "needs-a-person" and each.tried:
                self.mend_by_hand(self.pool[each.name])
                rearm(config, ledger, ADMIN, "kernel", [each.name])

    def mend_by_hand(self, host: SimulatedHost) -> None:
        self.counts["mended by a person"] += bool(host.breaks_jobs)
        host.breaks_jobs = ""
        host.files.discard("black hole")

    def is_well(self) -> bool:
        time.sleep(self.day / 2)
        self.look_in()
        return not any(self.loose_ends())

    def watch(self, happening: Happening) -> None:
        host, remedy = self.pool[happening.host], happening.detail
        match happening.what:
            case "evicted":
                self.problems.append(f"a job was evicted from {host.name}")
            case "ran":
                self.counts[remedy] += 1
                if (host.name, remedy) in self.given:
                    self.problems.append(f"{host.name} had {remedy} twice for one fault: {host.gates}")
                self.given.add((host.name, remedy))
                if self.cure.get((host.name, FAULT_OF[remedy])) == remedy:
                    host.files.discard(FAULT_OF[remedy])
                    host.breaks_jobs = "" if remedy == "mend" else host.breaks_jobs
            case "closed":
                self.closed.add(host.name)
                self.check_limits()
            case "opened":
                self.closed.discard(host.name)

    def check_limits(self) -> None:
        gates = [(name, gate) for name in self.closed for gate in self.pool[name].gates["STARTD"].values()]
        limits = ("held", self.max_held, r"\(rule:"), ("out", self.max_out, "roll by|reboot by")
        for limit, most, pattern in limits:
            counted = {name: gate.reason for name, gate in gates if re.search(pattern, gate.reason)}
            if len(counted) > max(most, self.counts[f"most {limit}"]):
                self.problems.append(f"at {time.strftime('%X')}, more than {most} were {limit}: {counted}")
            self.counts[f"most {limit}"] = max(self.counts[f"most {limit}"], len(counted))

    def loose_ends(self) -> Iterator[str]:
        self.pool.catch_up()
        yield from (f"{name} is left {host.files}" for name, host in self.pool.hosts.items() if host.files)
        yield from (f"{name} is not as it was" for name, host in self.pool.hosts.items() if not host.as_found)
        yield from (
            f"{name} has {each.holds}" for name, each in self.site.ledger.desired().items() if each.holds
        )
        yield from (f"run {run.id} is open: {run.status}" for run in self.site.ledger.unfinished_runs())
        for rule in compliance(self.site.config.current(), self.site.ledger).rules:
            yield from (f"{rule.name} has {host}" for host in rule.hosts)

    def live(self, days: int) -> list[str]:
        """Returns what went wrong."""
        began = time.monotonic()
        for day, event in sorted(self.events(days), key=lambda each: each[0]):
            time.sleep(max(0, began + day * self.day - time.monotonic()))
            with self.pool.lock:
                event()
        with suppress(TimeoutError):
            until(self.is_well, PATIENCE, "the pool to be well")
        log = (self.site.folder / "worker.log").read_text(errors="replace").splitlines()
        return [*self.problems, *self.loose_ends(), *(line[-600:] for line in log if "Traceback" in line)]


def live_a_month(hosts: int, seed: int, day: float, days: int = 30) -> tuple[list[str], Counter[str]]:
    """What went wrong, and counts of what happened."""
    with Site(SimulatedPool(hosts)) as site:
        month = Month(site, seed, day)
        site.start_redis()
        for _ in range(2):
            site.start_worker()
        return month.live(days), month.counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--day", type=float, default=10, help="seconds")
    options = parser.parse_args()
    problems, counts = live_a_month(options.hosts, options.seed, options.day)
    print(*(f"{name}: {count}" for name, count in sorted(counts.items())), *problems[:40], sep="\n")
    sys.exit(f"{len(problems)} problems" if problems else 0)


if __name__ == "__main__":
    main()
