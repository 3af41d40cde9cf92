"""Damage real configs at random: scripts/as-root python -m sandbox.sites.mutation --trials 200"""

import sys
import time
from collections import Counter, deque
from collections.abc import Generator
from itertools import cycle, islice
from pathlib import Path

import click

from sandbox import Version
from sandbox.lab import HOME
from sandbox.sites.damage import damaged
from sandbox.sites.damaged_pool import CONFIG, Outcome, damaged_pool
from sandbox.sites.design import VERSIONS
from sandbox.sites.site import keep_logs
from sandbox.sites.threads import side_by_side
from sandbox.sites.worker import SAFEGUARDS


def play_in_turn(
    seeds: deque[int], version: Version, logs: Path, without: str | None = None
) -> Generator[tuple[int, Outcome]]:
    """Takes seeds until none is left, so that pools can share them. A failure costs a fresh pool."""
    while seeds:
        with damaged_pool(version, without) as pool:
            while (seed := take(seeds)) is not None:
                damage = damaged(CONFIG, seed)
                outcome = pool.try_out(damage.text)
                if outcome.faults:
                    story = "\n".join([damage.line, *outcome.faults, "", outcome.transcript])
                    keep_logs(pool.lab, pool.keeper, logs / f"seed-{seed}", story)
                yield seed, outcome
                if outcome.faults:
                    break


def take(seeds: deque[int]) -> int | None:
    try:
        return seeds.popleft()
    except IndexError:
        return None


def version_of(seed: int) -> Version:
    return VERSIONS[seed % len(VERSIONS)]


def verdict(outcome: Outcome) -> str:
    if outcome.faults:
        return "FAILED"
    if outcome.refusing_policy:
        return "loaded, and refuses jobs"
    return "refused" if outcome.statuses["reconfig"] else "loaded"


@click.command()
@click.option("--trials", default=200, type=click.IntRange(1), help="How many seeds to try.")
@click.option("--first", default=0, help="The first seed. Even seeds run on HTCondor 23, and odd ones on 25.")
@click.option("--at-once", default=4, type=click.IntRange(1), help="Pools side by side.")
@click.option("--without", type=click.Choice(list(SAFEGUARDS)), help="Take this safeguard out.")
@click.option("--logs", default=HOME / "failures", show_default=True, type=Path, help="For trials that fail.")
def main(trials: int, first: int, at_once: int, without: str | None, logs: Path) -> None:
    seeds = {version: deque[int]() for version in VERSIONS}
    for seed in range(first, first + trials):
        seeds[version_of(seed)].append(seed)
    verdicts, began = Counter[str](), time.monotonic()

    def report(trial: tuple[int, Outcome]) -> None:
        seed, outcome = trial
        verdicts.update([verdict(outcome)])
        damage = damaged(CONFIG, seed)
        line = f"{verdict(outcome):25}seed {seed} on {version_of(seed)}, {damage.slip}: {damage.line.strip()}"
        print("\n    ".join([line, *outcome.faults]), flush=True)

    versions = islice(cycle(VERSIONS), max(at_once, len(VERSIONS)))
    side_by_side([play_in_turn(seeds[each], each, logs, without) for each in versions], at_once, report)
    print(f"{verdicts.total()} trials in {time.monotonic() - began:.0f} s: {dict(verdicts)}")
    if "FAILED" in verdicts:
        sys.exit(f"The failures' logs are in {logs}. To repeat one: --trials 1 --first SEED")


if __name__ == "__main__":
    main()
