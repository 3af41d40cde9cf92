"""Runs the probes, and prints the worst first."""

import argparse
import os
import re
import sys
import time
from collections import defaultdict
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from benchmarks import wide
from benchmarks.wide import probes
from benchmarks.wide.inputs import NAMES, SIZES, Installation, installation
from sandbox.serving import chromium

SLACK_WAITS = 3
MOST_REPEATS, REPEATED_FOR = 3, 0.3


class Timing(NamedTuple):
    """Seconds. `cold` is the first call, and `warm` the best of the next, which took `cpu`."""

    cold: float
    warm: float
    cpu: float
    remark: str


def cpu_seconds(at: Installation) -> float:
    """Of poolkeeper, Redis and the simulated pool, which is in this process. Not of the browser."""
    live = (each.pid for each in at.site.processes if each.poll() is None)
    stats = [Path(f"/proc/{pid}/stat").read_text().split() for pid in live]
    return sum(int(stat[13]) + int(stat[14]) for stat in stats) / os.sysconf("SC_CLK_TCK") + sum(
        os.times()[:4]
    )


def measure(probe: probes.Probe, at: Installation) -> Timing:
    def once() -> tuple[float, float, str]:
        work = probe.prepare()
        cpu, began = cpu_seconds(at), time.monotonic()
        remark = work() or ""
        return time.monotonic() - began, cpu_seconds(at) - cpu, " ".join(remark.split())[:70]

    (cold, _, remark), later = once(), [once()]
    while len(later) < MOST_REPEATS and later[-1][0] < REPEATED_FOR:
        later.append(once())
    return Timing(cold, *min(later)[:2], remark)


def print_table(timings: dict[tuple[str, str], list[Timing]], sizes: list[str]) -> None:
    print(f"{'milliseconds':36}" + "".join(f"{f'{size}: cold':>14}{'warm':>7}{'CPU':>7}" for size in sizes))
    for (door, name), row in sorted(timings.items(), key=lambda item: -item[1][-1].warm):
        figures = "".join(f"{t.cold * 1000:14.0f}{t.warm * 1000:7.0f}{t.cpu * 1000:7.0f}" for t in row)
        print(f"{door:6}{name:30}{figures}  {row[-1].remark}".rstrip())
    for name, why in probes.LEFT_OUT.items():
        print(f"Not timed: {name}, since {why}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=wide.__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--names", choices=NAMES, default="ranges", help="how the hosts are named")
    parser.add_argument("--only", default="", metavar="PATTERN", help="such as 'chat|cli status'")
    options = parser.parse_args()
    timings, slowest_acknowledgement = defaultdict(list), 0.0
    for size in options.sizes:
        with installation(SIZES[size], NAMES[options.names]) as at, chromium() as browser:
            # The page is first, since a freeze reopens the hosts whose drain it is to show.
            doors = probes.page(at, browser), probes.api(at), probes.chat(at), probes.command_line(at)
            for probe in chain(probes.floors(at), *doors, probes.restoring(at)):
                if probe.door == "floor" or re.search(options.only, f"{probe.door} {probe.name}"):
                    timings[probe.door, probe.name].append(timing := measure(probe, at))
                    print(f"{size}, {probe.door} {probe.name}: {timing.warm:.2f} s", file=sys.stderr)
            slowest_acknowledgement = max(slowest_acknowledgement, at.slack.slowest)
    print_table(timings, options.sizes)
    print(f"Slack waited {slowest_acknowledgement:.2f} s at most for a first answer, of its {SLACK_WAITS}.")
    print(f"{os.cpu_count()} cores, at load {os.getloadavg()[0]:.1f}.")
    sys.exit(slowest_acknowledgement >= SLACK_WAITS)


main()
