"""Time a rolling reboot of real hosts by poolkeeper, and by Ansible with and without Mitogen, in batches.

With --busy the pool has a queue of jobs that take seconds and declare limits, and idle cores are counted too.
Run it as: scripts/as-root python -m benchmarks.reboot [--busy]
"""

import argparse
import sys
import time
from collections.abc import Callable
from datetime import datetime
from functools import partial
from statistics import median

from benchmarks.alternating import medians, print_ratios
from benchmarks.upgrade import LIMIT, playbook, prepare
from sandbox import Keeper, Lab, jobs, until

CORES = 4
# Declared limit, seconds really run, and how many at once. Earlier queues go first, and the last fills up.
QUEUES = [(60, 50, 3), (60, 27, 3), (35, 24, 5), (35, 13, 5), (20, 9, 5), (10, 4, 24)]


def mitogen(keeper: Keeper, out: int) -> float:
    return playbook(keeper.lab, "reboot.yml", {"batch": out})


def ansible(keeper: Keeper, out: int) -> float:
    return playbook(keeper.lab, "reboot.yml", {"batch": out}, "linear")


def poolkeeper(keeper: Keeper, out: int) -> float:
    began = time.monotonic()
    keeper("reboot", *keeper.lab.workers, "--max-out", str(out), "--prove", "none", "--yes", timeout=LIMIT)
    return time.monotonic() - began


TOOLS = {tool.__name__: tool for tool in (poolkeeper, mitogen, ansible)}


def fill(lab: Lab) -> list[jobs.Stream]:
    streams = [
        jobs.stream(lab, at_once, seconds=seconds, extra=f"allowed_job_duration = {limit}")
        for limit, seconds, at_once in QUEUES
    ]
    until(lambda: sum(stream.starts for stream in streams) >= CORES * len(lab.workers), 120, "a full pool")
    time.sleep(20)  # So that jobs no longer all start together.
    return streams


def busy_seconds(streams: list[jobs.Stream], start: float, end: float) -> float:
    def times(stream: jobs.Stream, code: str) -> dict[str, float]:
        return {job: datetime.fromisoformat(text[:19]).timestamp() for job, text in stream.events(code)}

    total = 0.0
    for stream in streams:
        ends = times(stream, jobs.TERMINATED) | times(stream, jobs.HELD)
        for job, began in times(stream, jobs.EXECUTE).items():
            total += max(0, min(end, ends.get(job, end)) - max(start, began))
    return total


def measure(
    tool: Callable[[Keeper, int], float], hosts: int, out: int, busy: bool, idle: list[float]
) -> float:
    """Returns the seconds in all, and adds those idle for each core to `idle`."""
    with Lab(workers=hosts, stock_costs=True) as lab, Keeper(lab) as keeper:
        if tool is poolkeeper:
            prepare(keeper)  # Before any job is queued, so that both tools meet the same mix of jobs.
        boots, streams = {host: lab.boot_id(host) for host in lab.workers}, fill(lab) if busy else []
        seconds, end = tool(keeper, out), time.time()
        if any(lab.boot_id(host) == boot for host, boot in boots.items()) or any(
            s.evictions for s in streams
        ):
            sys.exit(f"{tool.__name__} left a host out, or evicted a job")
        idle.append(seconds - busy_seconds(streams, end - seconds, end) / (hosts * CORES))
        return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--busy", action="store_true")
    parser.add_argument("--tools", choices=TOOLS, nargs="+", default=list(TOOLS))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    hosts, out = (6, 2) if options.busy else (16, 4)
    idle = {name: [] for name in options.tools}
    tools = {name: partial(measure, TOOLS[name], hosts, out, options.busy, idle[name]) for name in idle}
    results = medians(tools, options.rounds)
    print(f"Rolling reboot of {hosts} {'busy' if options.busy else 'idle'} hosts, {out} out")
    print_ratios(results)
    if options.busy:
        print("Idle for each core:", *(f"{name} {median(idle[name]):.1f} s" for name in idle))


if __name__ == "__main__":
    main()
