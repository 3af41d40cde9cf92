"""Time one command to 1,000 masters, 50 of them silent, through the layer that every step uses.

The 950 that answer are four real masters, each asked many times. The 50 are one host that is cut off.
Run it as: scripts/as-root python -m benchmarks.fanout
"""

import sys
import time
from collections import Counter

from poolkeeper.condor.facts import Command
from poolkeeper.config import ConfigFile
from poolkeeper.engine.ledger import Ledger
from poolkeeper.engine.pool import Pool
from poolkeeper.errors import Trouble
from sandbox import Lab


def command_all(silent: str) -> None:
    pool = Pool.real(ConfigFile(), Ledger("unix:///never-used", "main"))
    masters = {ad.machine: ad.address for ad in pool.condor.ads("MASTER")}
    dead, live = masters.pop(silent), list(masters.values())

    def send(number: int) -> str:
        try:
            pool.condor.send(live[number % len(live)] if number % 20 else dead, Command.DAEMONS_ON)
        except Trouble as trouble:
            return str(trouble)
        return "taken"

    began = time.monotonic()
    outcomes = Counter(pool.each(send, range(1000)))
    print(f"1,000 commands in {time.monotonic() - began:.1f} s: {dict(outcomes)}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        command_all(sys.argv[1])
    else:
        with Lab(workers=3) as lab:
            lab.cut("wn003")
            print(lab.on_admin(sys.executable, "-m", "benchmarks.fanout", lab.fqdn("wn003")))
