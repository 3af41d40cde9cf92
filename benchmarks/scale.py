"""The engine at scale: a real Redis and one real worker, on a simulated pool whose hosts answer at once.

Run it as: python -m benchmarks.scale [SMALL LARGE DRAINING]
"""

import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

from sandbox import until
from sandbox.simulated import NEW_BUILD, SimulatedPool, Site

SIZES = 1000, 10_000, 2000
PATIENCE = 900
SETTLING, WATCHING, EMPTIED = 60, 60, 10


class Upgrade(NamedTuple):
    seconds: float
    cpu_seconds: float
    worker_mb: float
    redis_mb: float


@contextmanager
def running(hosts: int) -> Iterator[Site]:
    with Site(SimulatedPool(hosts)) as site:
        site.start_redis()
        site.start_worker()
        yield site


def cpu_seconds(site: Site) -> float:
    """Of the worker and Redis. The simulated pool runs in this process."""
    stats = (Path(f"/proc/{each.pid}/stat").read_text().split() for each in (site.redis, *site.workers))
    return sum(int(stat[13]) + int(stat[14]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def peak_mb(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def upgrade(hosts: int) -> Upgrade:
    with running(hosts) as site:
        began, cpu = time.time(), cpu_seconds(site)
        run = site.settled(site.submit("upgrade --prove none"), PATIENCE)
        assert run.state == "succeeded" and run.ended, run.status
        assert all(host.as_found and host.build == NEW_BUILD for host in site.pool.hosts.values())
        assert all(event.kind != "recovered" for event in site.ledger.events()), (
            "the worker was taken for dead"
        )
        return Upgrade(
            run.ended - began, cpu_seconds(site) - cpu, peak_mb(site.workers[0].pid), peak_mb(site.redis.pid)
        )


def drain(hosts: int) -> None:
    with running(hosts) as site:
        pool = site.pool
        for host in pool.execute:
            host.add_job()
        site.submit("roll health all --max-out 100%")
        until(lambda: all(host.closed for host in pool.execute), PATIENCE, "every host to close")
        time.sleep(SETTLING)

        def queries() -> int:
            return pool.calls.get("ads", 0) + pool.calls.get("loads", 0)

        cpu, asked = cpu_seconds(site), queries()
        time.sleep(WATCHING)
        load, rate = (cpu_seconds(site) - cpu) / WATCHING, (queries() - asked) * 60 / WATCHING

        for host in pool.execute[:EMPTIED]:
            time.sleep(0.7)
            host.end_jobs()
        until(lambda: len(pool.hosts_that("ran")) == EMPTIED, PATIENCE, "the empty hosts to go on")
        ended = {each.host: each.time for each in pool.log if each.what == "job-ended"}
        delays = [each.time - ended[each.host] for each in pool.log if each.what == "ran"]
        print(
            f"{hosts:6} hosts draining: {load:.1%} of a core, {rate:.0f} collector queries a minute; "
            f"from empty to the next step {median(delays):.2f} s at the median, {max(delays):.2f} s at most"
        )


def recovery() -> float:
    """Seconds from the death of the worker that has both the loop and the step, to the end of its run."""
    with running(3) as site:
        doomed = site.workers[0]
        until(lambda: site.ledger.leads(site.ledger.workers()[0].name), PATIENCE, "the loop")
        site.pool.when("ran", doomed.kill)
        number = site.submit("reboot wn001")
        doomed.wait(PATIENCE)
        site.start_worker()
        run = site.settled(number)
        assert run.state == "succeeded" and run.ended, run.status
        return run.ended - next(each.time for each in site.pool.log if each.what == "ran")


def main(small: int, large: int, draining: int) -> None:
    results = {hosts: upgrade(hosts) for hosts in (small, large)}
    for hosts, each in results.items():
        print(
            f"{hosts:6} hosts upgraded: {each.seconds:.1f} s, {each.cpu_seconds:.1f} CPU s, "
            f"worker {each.worker_mb:.0f} MB, Redis {each.redis_mb:.0f} MB"
        )
    ratios = zip(Upgrade._fields, results[large], results[small], strict=True)
    print(f"{large / small:g} times the hosts:", ", ".join(f"{name} x{a / b:.1f}" for name, a, b in ratios))
    for hosts in (draining // 100, draining):
        drain(hosts)
    print(f"A run ends {max(recovery() for _ in range(3)):.1f} s after its worker's death, at worst of 3")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:] or SIZES))
