"""Time an upgrade by more and more workers, on a simulated pool whose hosts are slow to answer.

Run it as: python -m benchmarks.workers
"""

import time

from sandbox.simulated import NEW_BUILD, SimulatedPool, Site

HOSTS, LATENCY, PATIENCE = 1000, 0.25, 900


def upgrade(workers: int) -> float:
    with Site(SimulatedPool(HOSTS)) as site:
        site.start_redis()
        for _ in range(workers):
            site.start_worker()
        site.pool.latency, began = LATENCY, time.time()
        run = site.settled(site.submit("upgrade --prove none"), PATIENCE)
        assert run.state == "succeeded" and run.ended, run.status
        assert all(host.as_found and host.build == NEW_BUILD for host in site.pool.hosts.values())
        return run.ended - began


def main() -> None:
    seconds = {workers: upgrade(workers) for workers in (1, 2, 3, 4)}
    print(f"{HOSTS} simulated hosts, {LATENCY} s for each call")
    for workers, taken in seconds.items():
        print(f"{workers} workers: {taken:.1f} s, {seconds[1] / taken:.2f}x as fast as one")


if __name__ == "__main__":
    main()
