"""A ledger caught in mid-flight, as a file that later releases must open and finish.

Before raising the ledger's format, keep samples of it: python -m sandbox.simulated.sample FOLDER
"""

import json
import sys
from pathlib import Path

from poolkeeper.engine.store import dump
from poolkeeper.engine.store.keys import FORMAT, OF_PROCESSES
from poolkeeper.requests import tokens
from sandbox.simulated import SimulatedPool, Site

CONFIG = 'windows.later = { cron = "0 0 29 2 *", timezone = "UTC", duration = "1m" }'


def mid_upgrade(site: Site) -> None:
    """Run 1 holds wn003. Run 2, an upgrade, lost its worker in mid-step. Run 3, a reboot, is queued."""
    site.run("offline wn003 --reason disk")
    job = site.pool["wn001"].add_job()
    site.await_waiting(site.submit("upgrade"), "wn001", "1 job")
    site.await_status(site.submit("reboot wn002"), "behind")
    site.pool.when("off", site.workers[0].kill)
    site.pool["wn001"].end_job(job)


def mid_reboot(site: Site) -> None:
    """Run 1 holds wn003, and run 2 is history. Run 3 lost its worker as wn001 rebooted, while wn002 drained.

    Run 4, a restart, waits for its window. Ana has a token.
    """
    tokens.issue(site.ledger, "ana", by="root")
    site.run("offline wn003 --reason disk")
    site.run("vacate wn002")
    job, _ = (site.pool[name].add_job() for name in ("wn001", "wn002"))
    run = site.submit("reboot wn[001-002] --max-out 2")
    for name in ("wn001", "wn002"):
        site.await_waiting(run, name, "1 job")
    site.await_status(site.submit("restart wn003 --window later"), "window")
    site.pool.when("rebooted", site.workers[0].kill)
    site.pool["wn001"].end_job(job)


MOMENTS = {"upgrade": mid_upgrade, "reboot": mid_reboot}


def record(folder: Path) -> None:
    for name, bring_about in MOMENTS.items():
        with Site(SimulatedPool(3), CONFIG) as site:
            site.start_redis()
            worker, redis = site.start_worker(), site.ledger.redis
            bring_about(site)
            worker.wait()
            # Unlike a backup, it keeps tickets and messages.
            lines = (f"{json.dumps(command)}\n" for command in dump.commands(redis, OF_PROCESSES))
            (folder / f"format-{FORMAT}-{name}.jsonl").write_text("".join(lines))


def restore(site: Site, path: Path) -> None:
    """Fill the site's ledger, and close its hosts as they were."""
    dump.load(site.ledger.redis, map(json.loads, path.read_text().splitlines()))
    installation = site.ledger.site
    for name, desired in site.ledger.desired().items():
        site.pool[name].dropins[installation] = desired.dropins(site.config.current().jobs)
        site.pool[name].read_config()


if __name__ == "__main__":
    record(Path(sys.argv[1]))
