"""Time the commands that only read, on large inputs.

The collector is real, and is fed made-up ads. Run it as: scripts/as-root python -m benchmarks.reads
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from poolkeeper.config import ConfigFile
from poolkeeper.engine.model.plan import Plan
from poolkeeper.engine.model.run import Request, Run
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.service import redis_url
from sandbox import Keeper, Lab

HOSTS, SLOTS, RUNS = 10_000, 10, 10_000


def timed(work: Callable[[], object], rounds: int = 5) -> float:
    def once() -> float:
        began = time.monotonic()
        work()
        return time.monotonic() - began

    return median(once() for _ in range(rounds))


def advertise(lab: Lab) -> None:
    """Copies of a real host's ads, under other names: one partitionable slot, and busy dynamic ones."""
    real = lab.fqdn("wn001")
    master = lab.on("cm", f"condor_status -master -long {real}")
    slot = lab.on("cm", f"condor_status -long {real}")
    busy = 'DynamicSlot = true\nPartitionableSlot = false\nSlotType = "Dynamic"\nState = "Claimed"'
    for first in range(0, HOSTS, 500):
        masters, slots = [], []
        for name in (lab.fqdn(f"node{number:05}") for number in range(first, first + 500)):
            masters.append(master.replace(real, name))
            own = slot.replace(real, name)
            slots.append(f"{own}\nNumDynamicSlots = {SLOTS - 1}")
            slots += [f'{own}\nName = "slot1_{number}@{name}"\n{busy}' for number in range(1, SLOTS)]
        for command, ads in (("UPDATE_MASTER_AD", masters), ("UPDATE_STARTD_AD", slots)):
            lab.on(
                "cm", f"condor_advertise -tcp -multiple {command}", stdin="\n\n".join(ads) + "\n", timeout=600
            )


def store_runs(config: Path) -> None:
    ledger = Ledger(redis_url(ConfigFile(config).current()), "main")
    request, now = Request("online", {"hosts": ["wn001"]}, "benchmark"), time.time()
    for _ in range(RUNS):
        ledger.add_run(
            lambda n: Run(n, "main", request, "online", "none", "succeeded", now, ended=now), Plan(now)
        )


def main() -> None:
    with Lab(workers=1, config="CLASSAD_LIFETIME = 7200") as lab, Keeper(lab) as keeper:
        keeper("status")
        store_runs(keeper.config_file)
        entry = timed(lambda: lab.on_admin("true"))
        for command in (["--help"], ["runs"], ["show", "5000"]):
            seconds = timed(lambda: keeper(*command), rounds=11) - entry  # noqa: B023
            print(f"{command[0]} with {RUNS} past runs: {1000 * seconds:.0f} ms")
        floor = timed(lambda: lab.on_admin(sys.executable, "-c", "import redis"), rounds=11) - entry
        print(f"python -c 'import redis': {1000 * floor:.0f} ms")

        lab.on("cm", "condor_off -negotiator")  # On 100,000 slots it would keep one of the cores to itself.
        advertise(lab)
        slots = len(lab.on("cm", "condor_status -af Name").split())
        # In turns, so that the machine's slow spells fall on both.
        peers = (lambda: lab.on("ap", "condor_status -compact"), lambda: keeper("status"))
        rounds = [[timed(work, rounds=1) for work in peers] for _ in range(15)]
        theirs, ours = map(median, zip(*rounds, strict=True))
        hosts = len(keeper.json("status")["hosts"])
        print(f"{hosts} hosts, {slots} slots: condor_status -compact {theirs:.2f} s, status {ours:.2f} s")

        for command in (["init", "--print"], ["service", "status"], ["service", "stop"], ["status"]):
            seconds = timed(lambda: keeper(*command), rounds=1) - entry  # noqa: B023
            print(f"then {' '.join(command)}: {seconds:.2f} s")


if __name__ == "__main__":
    main()
