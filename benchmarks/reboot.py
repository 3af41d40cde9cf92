"""Time a rolling reboot of real hosts by poolkeeper and by Ansible's fixed batches, each on a fresh pool.

With --busy the pool has a queue of jobs that take seconds and declare limits, and idle cores are counted too.
Run it as: scripts/as-root python -m benchmarks.reboot [--busy]
"""

import argparse
import sys
import time
from collections.abc import Callable
from datetime import datetime

from benchmarks.upgrade import LIMIT, playbook, prepare
from sandbox import Keeper, Lab, jobs, until

CORES = 4
# Declared limit, seconds really run, and how many at once. Earlier queues go first, and the last fills up.
QUEUES = [(60, 50, 3), (60, 27, 3), (35, 24, 5), (35, 13, 5), (20, 9, 5), (10, 4, 24)]


def ansible(lab: Lab, out: int) -> float:
    return playbook(lab, "reboot.yml", {"batch": out})


def poolkeeper(lab: Lab, out: int) -> float:
    with Keeper(lab) as keeper:
        prepare(keeper)
        began = time.monotonic()
        keeper("reboot", *lab.workers, "--max-out", str(out), "--prove", "none", "--yes", timeout=LIMIT)
        return time.monotonic() - began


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


def measure(tool: Callable[[Lab, int], float], hosts: int, out: int, busy: bool) -> tuple[float, float]:
    """Seconds in all, and seconds idle for each core."""
    with Lab(workers=hosts) as lab:
        boots, streams = {host: lab.boot_id(host) for host in lab.workers}, fill(lab) if busy else []
        seconds, end = tool(lab, out), time.time()
        if any(lab.boot_id(host) == boot for host, boot in boots.items()) or any(
            s.evictions for s in streams
        ):
            sys.exit(f"{tool.__name__} left a host out, or evicted a job")
        return seconds, seconds - busy_seconds(streams, end - seconds, end) / (hosts * CORES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--busy", action="store_true")
    busy = parser.parse_args().busy
    hosts, out = (6, 2) if busy else (16, 4)
    theirs, ours = (measure(tool, hosts, out, busy) for tool in (ansible, poolkeeper))
    print(f"Rolling reboot of {hosts} {'busy' if busy else 'idle'} hosts, {out} out")
    print(
        f"in all: Ansible {theirs[0]:.1f} s, poolkeeper {ours[0]:.1f} s, {theirs[0] / ours[0]:.2f}x as fast"
    )
    if busy:
        print(f"idle for each core: Ansible {theirs[1]:.1f} s, poolkeeper {ours[1]:.1f} s")


if __name__ == "__main__":
    main()
