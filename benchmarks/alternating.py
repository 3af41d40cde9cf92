"""Times tools in turn, several times over, since the machine's own speed drifts."""

import sys
from collections.abc import Callable, Mapping
from statistics import median


def medians(tools: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Each tool returns its seconds."""
    seconds: dict[str, list[float]] = {name: [] for name in tools}
    for number in range(1, rounds + 1):
        for name, tool in tools.items():
            seconds[name].append(tool())
            print(f"Round {number}: {name} took {seconds[name][-1]:.1f} s", file=sys.stderr)
    return {name: median(each) for name, each in seconds.items()}


def print_ratios(seconds: Mapping[str, float]) -> None:
    for tool, taken in seconds.items():
        ratios = [f"{seconds[other] / taken:.2f}x as fast as {other}" for other in seconds if other != tool]
        print(f"{tool:10} {taken:6.1f} s   {', '.join(ratios)}")
