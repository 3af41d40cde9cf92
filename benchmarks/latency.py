"""Time from an HTTP request to its first step, with an empty queue and with 1,000 requests waiting.

The server, Redis and the worker are real, and the pool is simulated. The clock starts before the request is
sent, and stops at the first event that a step records, so it includes planning and that step's own work.

Run it as: python -m benchmarks.latency
"""

import argparse
import os
import statistics
import sys
import time

import httpx

from poolkeeper.requests import tokens
from sandbox import until
from sandbox.serving import Served
from sandbox.simulated import SimulatedPool, Site

TARGET = 100
HOSTS = 20
WARM_UP = 10
# offline waits for nobody. vacate must first be found to conflict with no run in the queue.
PROBES = ["offline", "vacate"]


def probe(site: Site, client: httpx.Client, workflow: str) -> float:
    position = site.ledger.end_of("events")
    body = {"workflow": workflow, "arguments": {"hosts": ["wn002"], "reason": "benchmark"}}
    began = time.time()
    number = client.post("/api/v1/runs", json=body).raise_for_status().json()["id"]
    times: list[float] = []
    while not site.ledger.run(number).settled:
        news = site.ledger.events_after(position, wait=0.2)
        position = news[-1][0] if news else position
        times += [event.time for _, event in news if event.run == number and event.hosts]
    times += [e.time for _, e in site.ledger.events_after(position, 0) if e.run == number and e.hosts]
    assert site.ledger.run(number).state == "succeeded", site.report()
    if workflow == "offline":
        site.run("online wn002 --force")
    return (min(times) - began) * 1000


def measure(site: Site, client: httpx.Client, queued: int, samples: int) -> dict[str, float]:
    slowest = {}
    for workflow in PROBES:
        times = [probe(site, client, workflow) for _ in range(WARM_UP + samples)][WARM_UP:]
        slowest[workflow] = statistics.quantiles(times, n=20)[-1]
        print(f"{workflow:8} {queued:6} {statistics.median(times):9.1f} {slowest[workflow]:9.1f}", flush=True)
    return slowest


def fill_queue(site: Site, size: int) -> None:
    site.pool["wn001"].seconds["boot"] = 86400
    site.submit("reboot wn001")
    until(lambda: not site.pool["wn001"].up, 60, "the run that the others wait behind")
    _, *waiting = (site.submit("vacate wn001") for _ in range(size + 1))
    until(lambda: "behind" in site.ledger.run(waiting[-1]).status, 60, "the queue to settle")
    assert all(site.ledger.run(number).state == "queued" for number in waiting)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queued", type=int, default=1000)
    parser.add_argument("--samples", type=int, default=100)
    options = parser.parse_args()
    with Site(SimulatedPool(HOSTS), '[people.admin]\nrole = "admin"') as site:
        site.start_redis()
        site.start_worker()
        with Served(site.spawn("serve", "--port", "0")) as server:
            client = server.client(tokens.issue(site.ledger, "admin", "benchmark"))
            print("workflow queued median/ms    p95/ms")
            empty = measure(site, client, 0, options.samples)
            fill_queue(site, options.queued)
            full = measure(site, client, options.queued, options.samples)
    for workflow in PROBES:
        print(f"{workflow}: the queue makes p95 {full[workflow] / empty[workflow]:.2f} times as long")
    print(f"The target is a p95 under {TARGET} ms. {os.cpu_count()} cores, at load {os.getloadavg()[0]:.1f}.")
    sys.exit(max(full.values()) >= TARGET)


if __name__ == "__main__":
    main()
