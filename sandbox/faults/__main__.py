"""Run seeded fault trials: python -m sandbox.faults --trials 1000"""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from sandbox.faults.rig import Rig
from sandbox.faults.trial import Trial
from sandbox.faults.worker import SAFEGUARDS


@click.command()
@click.option("--trials", default=100, help="How many seeds to try.")
@click.option("--first", default=0, help="The first seed.")
@click.option("--at-once", default=8, help="Trials side by side, each with a Redis and two workers.")
@click.option("--without", type=click.Choice(list(SAFEGUARDS)), help="Take this safeguard out.")
@click.option("--reports", type=Path, help="A folder for the logs of trials that break a promise.")
def main(trials: int, first: int, at_once: int, without: str | None, reports: Path | None) -> None:
    seeds, began = iter(range(first, first + trials)), time.monotonic()
    outcomes, struck = Counter[str](), Counter[str]()

    def play_until_broken(seeds: Iterator[int]) -> bool:
        with Rig(without or "") as rig:
            for seed in seeds:
                trial = Trial(rig, seed)
                broken = trial.play()
                outcome = "BROKEN" if broken else rig.ledger.run(trial.runs[0]).state
                outcomes.update([outcome])
                struck.update(trial.struck)
                print(f"{outcome:10}{trial}", *broken, sep="\n    ", flush=True)
                if broken:
                    if reports:
                        reports.mkdir(parents=True, exist_ok=True)
                        story = "\n".join(map(str, trial.pool.log))
                        (reports / f"{seed}.log").write_text(f"{trial}\n{broken}\n{story}\n{rig.report(400)}")
                    return True
        return False

    def play_all(_: int) -> None:
        while play_until_broken(seeds):
            pass

    with ThreadPoolExecutor(at_once) as threads:
        list(threads.map(play_all, range(at_once)))
    print(f"{outcomes.total()} trials in {time.monotonic() - began:.0f} s: {dict(outcomes)}")
    print(f"{struck.total()} faults struck: {dict(struck)}")
    sys.exit("BROKEN" in outcomes)


main()
