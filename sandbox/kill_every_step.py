"""Run `upgrade` and `reboot` on a real pool, and kill the worker in the midst of each of their steps.

Run it as: scripts/as-root python -m sandbox.kill_every_step [upgrade] [reboot]
"""

import os
import signal
import sys
import time

from poolkeeper.config import ConfigFile
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.service import redis_url
from sandbox import Keeper, Lab, jobs

COUNT = "hostname -s >>/shared/acted"
COMMANDS = {"install": f"{COUNT}; copy-binaries", "reboot": f"{COUNT}; reboot"}
LONGEST_RUN = 1800


def kill_in_each_step(keeper: Keeper, run: int, waited_for: jobs.Job) -> None:
    """A step that ends before it is seen is missed, so the kills are counted."""
    ledger = Ledger(redis_url(ConfigFile(keeper.config_file).current()), "main")
    hit: set[tuple[int, int]] = set()
    deadline = time.monotonic() + LONGEST_RUN
    while not ledger.run(run).settled and time.monotonic() < deadline:
        begun = {(ticket.stage, ticket.step) for ticket in ledger.tickets().values() if ticket.claim}
        if begun - hit:
            os.kill(int((keeper.state_dir / "worker-main.pid").read_text()), signal.SIGKILL)
            hit |= begun
        if any(waited_for.id in lane.why for lane in ledger.lanes(run).values() if "job" in lane.why):
            waited_for.release()
        time.sleep(0.001)
    steps = sum(len(stage.steps) for stage in ledger.plan(run).stages if stage.phase == "work")
    print(f"killed the worker in {len(hit)} of {steps} steps", flush=True)


def trial(workflow: str) -> list[str]:
    """What is wrong afterwards, by the pool's own account."""
    with Lab(workers=2) as lab, Keeper(lab, commands=COMMANDS) as keeper:
        hosts = lab.hosts if workflow == "upgrade" else lab.workers
        before = {host: (lab.daemons(host), lab.drop_ins(host)) for host in lab.hosts}
        plain = jobs.plain(lab, host="wn001").wait_running()
        saving = jobs.saving(lab, host="wn002").wait_running()
        arguments = ["upgrade"] if workflow == "upgrade" else ["reboot", *hosts, "--jobs", "checkpoint"]
        run = keeper.json(*arguments, "--max-loss", "1h", "--yes", "--detach")["id"]
        kill_in_each_step(keeper, run, plain)
        keeper("watch", str(run))
        builds = {build for host in hosts for build in lab.builds(host).values()}
        checks = {
            "each host was acted on once": sorted((lab.shared / "acted").read_text().split())
            == sorted(hosts),
            "hosts are as found": before
            == {host: (lab.daemons(host), lab.drop_ins(host)) for host in before},
            "the builds are right": builds == {lab.new_build if workflow == "upgrade" else lab.old_build},
            "the plain job ran once": (plain.wait_done().starts, plain.evictions) == (1, 0),
            "the saving job resumed": saving.wait_running(starts=2).resumed and saving.evictions == 1,
        }
        return [f"not so: {claim}" for claim, holds in checks.items() if not holds]


if __name__ == "__main__":
    problems = {workflow: trial(workflow) for workflow in sys.argv[1:] or ["upgrade", "reboot"]}
    for workflow, found in problems.items():
        print(f"{workflow}: {'; '.join(found) or 'every invariant holds'}")
    sys.exit(any(problems.values()))
