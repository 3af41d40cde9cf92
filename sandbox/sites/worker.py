"""poolkeeper's own command line, and its worker, without one of its safeguards."""

import os
import sys
from pathlib import Path
from unittest.mock import patch

# What stands in for each part of a safeguard.
SAFEGUARDS: dict[str, dict[str, object]] = {
    "emptiness": {"poolkeeper.pool.condor.facts.Startd.claimed": []},
    "soundness": {"poolkeeper.steps.soundness.require_sound_config": lambda *_, **__: None},
    "allow-list": {
        "poolkeeper.pool.condor.job.Job.survives_vacate": property(
            lambda job: job.checkpoints and not job.local
        ),
        "poolkeeper.pool.condor.job.Job.survives_restart": property(lambda job: job.dagman or not job.local),
    },
}


def program(without: str | None) -> list[str]:
    if without is None:
        return [sys.executable, "-m", "poolkeeper"]
    checkout = Path(__file__).resolve().parents[2]
    return ["env", f"SITES_WITHOUT={without}", f"PYTHONPATH={checkout}", sys.executable, "-m", __name__]


def main() -> None:
    # First, so that modules which import the safeguard by name get its stand-in.
    for target, stand_in in SAFEGUARDS[os.environ["SITES_WITHOUT"]].items():
        patch(target, stand_in).start()
    patch("poolkeeper.service.PROGRAM", "sandbox.sites.worker").start()
    from poolkeeper import cli

    cli.main()


if __name__ == "__main__":
    main()
