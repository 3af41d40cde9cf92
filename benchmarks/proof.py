"""What a proof costs with HTCondor's own timers. Run it as: scripts/as-root python -m benchmarks.proof"""

import time
from statistics import median

from sandbox import Keeper, Lab

HOSTS, REPEATS = 4, 3
STOCK_TIMERS = "NEGOTIATOR_INTERVAL = 60\nNEGOTIATOR_MIN_INTERVAL = 5\nNEGOTIATOR_CYCLE_DELAY = 20"


def seconds_to_prove(keeper: Keeper, hosts: str) -> float:
    began = time.monotonic()
    keeper("prove", hosts, timeout=900)
    return time.monotonic() - began


def main() -> None:
    for version in ("23", "25"):
        with (
            Lab(workers=HOSTS, config=STOCK_TIMERS, htcondor=version, stock_costs=True) as lab,
            Keeper(lab) as keeper,
        ):
            keeper("status")
            for hosts in ("wn001", f"wn[001-{HOSTS:03}]"):
                times = [seconds_to_prove(keeper, hosts) for _ in range(REPEATS)]
                print(f"HTCondor {version}, {hosts}: median {median(times):.0f} s, worst {max(times):.0f} s")


if __name__ == "__main__":
    main()
