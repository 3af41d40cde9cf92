"""Run the site matrix: scripts/as-root python -m sandbox.sites"""

import sys
import time
from collections import defaultdict
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

import click

from sandbox.lab import HOME
from sandbox.sites import design
from sandbox.sites.design import Case
from sandbox.sites.kinds import KINDS
from sandbox.sites.matrix import Outcome, play_in_turn
from sandbox.sites.shapes import SHAPES
from sandbox.sites.threads import side_by_side
from sandbox.sites.worker import SAFEGUARDS


@click.command()
@click.argument("patterns", metavar="[CASE]...", nargs=-1)
@click.option("--list", "only_list", is_flag=True, help="Name the cases, and run none.")
@click.option("--at-once", default=6, type=click.IntRange(1), help="Pools side by side.")
@click.option("--without", type=click.Choice(list(SAFEGUARDS)), help="Take this safeguard out.")
@click.option("--shape", multiple=True, type=click.Choice(list(SHAPES)), help="In place of the cases' own.")
@click.option("--kind", multiple=True, type=click.Choice(list(KINDS)), help="In place of the cases' own.")
@click.option("--logs", default=HOME / "failures", show_default=True, type=Path, help="For cases that fail.")
def main(
    patterns: tuple[str, ...],
    only_list: bool,
    at_once: int,
    without: str | None,
    shape: tuple[str, ...],
    kind: tuple[str, ...],
    logs: Path,
) -> None:
    """Run every case, or those named. A name may be a pattern, such as 'grid-25-*'."""
    cases = [replace(case, shapes=shape or case.shapes, kinds=kind or case.kinds) for case in named(patterns)]
    if only_list:
        for case in cases:
            print(f"{case.name:30}{' '.join(case.kinds)}")
        return
    pools, passed, began = defaultdict(list), list[Case](), time.monotonic()
    for case in cases:
        pools[case.site, case.version].append(case)

    def report(outcome: Outcome) -> None:
        line = f"{'FAILED' if outcome.faults else 'passed'} {outcome.case.name}, {outcome.seconds:.0f} s"
        print("\n    ".join([line, *outcome.faults]), flush=True)
        if not outcome.faults:
            passed.append(outcome.case)

    side_by_side([play_in_turn(its_cases, logs, without) for its_cases in pools.values()], at_once, report)
    print(f"{len(passed)} of {len(cases)} cases passed, in {time.monotonic() - began:.0f} s.")
    print(f"They cover {len(design.pairs_in(passed))} of the {len(design.every_pair())} pairs.")
    if failed := [case.name for case in cases if case not in passed]:
        sys.exit(f"Not passed: {' '.join(failed)}\nTheir logs are in {logs}.")


def named(patterns: tuple[str, ...]) -> list[Case]:
    cases = list(design.cases())
    for pattern in patterns:
        if not any(fnmatch(case.name, pattern) for case in cases):
            raise click.UsageError(f"No case is called {pattern}. --list names them.")
    return [case for case in cases if any(fnmatch(case.name, pattern) for pattern in patterns or ["*"])]


main()
