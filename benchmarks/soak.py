"""How often a soak stops a harmful change, and a harmless one. Run it as: python -m benchmarks.soak

200 hosts of 32 cores go in waves of 1, 10% and 100%, with soaks of 2 hours. Jobs last 5 to 120 minutes, by
program. Each of 8 programs fails up to 10% of the time, and one more fails at once, everywhere.
"""

import sys
from collections import Counter
from random import Random
from typing import NamedTuple

from poolkeeper.pool.comparison import compare
from poolkeeper.pool.condor.job import JobStart
from poolkeeper.steps.soak import CHANCE_AT_THE_END, CHANCE_MEANWHILE, LOOKS

HOSTS, CORES, WAVES, SOAK, RUNS = 200, 32, (1, 20), 7200, 100


class Program(NamedTuple):
    name: str
    seconds: float
    fails: float


def jobs_of_one_core(random: Random, programs: list[Program], harm: float, begins: float) -> list[JobStart]:
    found, now = [], begins
    while now < SOAK:
        program = random.choice(programs)
        seconds, has_failed = program.seconds * random.uniform(0.3, 1.7), random.random() < program.fails
        has_failed |= random.random() < harm
        seconds *= random.random() if has_failed else 1
        found.append(JobStart(program.name, "", "", now, seconds, trouble="exit status 1" * has_failed))
        now += seconds + 10
    return found


def as_seen_at(now: float, jobs: list[JobStart]) -> list[JobStart]:
    return [
        job
        if job.started + job.seconds <= now
        else JobStart(job.owner, "", "", job.started, now - job.started, True)
        for job in jobs
        if 0 <= job.started <= now
    ]


def stopped_in_wave(seed: int, harm: float, hosts: int = HOSTS, waves: tuple[int, ...] = WAVES) -> int | None:
    random = Random(seed)
    programs = [Program(f"user{n}", random.uniform(300, 7200), random.uniform(0, 0.1)) for n in range(8)]
    programs.append(Program("broken", 5, 1))
    for wave, changed in enumerate(waves, 1):
        # Changed hosts come back empty. The others are in the midst of their jobs.
        here = [job for _ in range(changed * CORES) for job in jobs_of_one_core(random, programs, harm, 0)]
        others = range((hosts - changed) * CORES)
        elsewhere = [
            job for _ in others for job in jobs_of_one_core(random, programs, 0, -random.uniform(0, SOAK))
        ]
        for look in range(1, LOOKS + 1):
            now, chance = SOAK * look / LOOKS, CHANCE_AT_THE_END if look == LOOKS else CHANCE_MEANWHILE
            if compare(as_seen_at(now, here), as_seen_at(now, elsewhere)).is_worse(chance):
                return wave
    return None


def main() -> None:
    harmful, harmless = (Counter(stopped_in_wave(seed, harm) for seed in range(RUNS)) for harm in (0.2, 0))
    for title, stops in (("fails one job in five", harmful), ("is harmless", harmless)):
        print(f"A change that {title}: of {RUNS} runs, {stops[1]} stop in wave 1 and {stops[2]} in wave 2")
    sys.exit("Missed the target." if harmful[None] > 0.05 * RUNS or harmless[None] < 0.99 * RUNS else 0)


if __name__ == "__main__":
    main()
