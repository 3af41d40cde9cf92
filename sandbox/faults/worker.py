"""A simulated pool's worker whose clock can be stepped, and which can run without one of its safeguards."""

import math
import os
import runpy
import signal
import time
from unittest.mock import patch

CLOCK_AHEAD, CLOCK_BACK = signal.SIGRTMIN, signal.SIGRTMIN + 1
STEP = 3600
SAFEGUARDS = {
    "emptiness": ("poolkeeper.pool.condor.facts.Startd.claimed", []),
    "fence": ("sandbox.simulated.wire.start_by", lambda: math.inf),
    "markers": ("poolkeeper.steps.commands.marker", lambda host, name: f"{host.run.id}-{name}-{os.getpid()}"),
    "sweeper": ("poolkeeper.engine.dispatch.sweeper.Sweeper.sweep", lambda sweeper: None),
    "limits": ("poolkeeper.engine.schedule.limits.within_limits", lambda hosts, *_: list(hosts)),
}


def main() -> None:
    import time_machine

    with time_machine.travel(time.time()) as clock:
        time.time()  # It starts to tick only when it is first read.
        signal.signal(CLOCK_AHEAD, lambda *_: clock.shift(STEP))
        signal.signal(CLOCK_BACK, lambda *_: clock.shift(-STEP))
        if without := os.environ.get("SIMULATED_WITHOUT"):
            patch(*SAFEGUARDS[without]).start()
        runpy.run_module("sandbox.simulated", run_name="__main__")


if __name__ == "__main__":
    main()
