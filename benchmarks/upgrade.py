"""Time a whole-pool upgrade by Ansible with Mitogen, by a bare script and by poolkeeper, on fresh idle pools.

Run it as: scripts/as-root python -m benchmarks.upgrade
"""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path

from benchmarks.alternating import medians, print_ratios
from sandbox import Keeper, Lab, until
from sandbox.delay import add_delay
from sandbox.lab import INSTALLS

BASELINES = Path(__file__).resolve().with_name("baselines")
LIMIT = 1800
SSH_LINGERS = 21


def timed(lab: Lab, *argv: str | Path) -> float:
    began = time.monotonic()
    lab.on_admin(*argv, timeout=LIMIT)
    return time.monotonic() - began


def playbook(lab: Lab, name: str, variables: dict[str, object], strategy: str = "mitogen_linear") -> float:
    # Mitogen takes only host keys that are known.
    keys = lab.on_admin("ssh-keyscan", "-t", "ed25519", *map(lab.fqdn, lab.hosts))
    (lab.folder / "admin/known_hosts").write_text(f"{keys}\n")
    groups = {"central": ["cm"], "submit": ["ap"], "execute": lab.workers}
    inventory = lab.folder / "inventory.json"
    inventory.write_text(
        json.dumps({group: {"hosts": {lab.fqdn(h): {} for h in hosts}} for group, hosts in groups.items()})
    )
    return timed(
        lab,
        *("env", f"ANSIBLE_CONFIG={BASELINES}/ansible.cfg", f"ANSIBLE_HOME={lab.folder}/ansible"),
        *(
            f"ANSIBLE_STRATEGY={strategy}",
            f"ANSIBLE_STRATEGY_PLUGINS={files('ansible_mitogen')}/plugins/strategy",
        ),
        *(sys.executable, "-m", "ansible", "playbook", "-i", inventory),
        *("-e", json.dumps(variables), BASELINES / name),
    )


def ansible(lab: Lab, install: str, strategy: str) -> float:
    # Over a slow link, some of many logins at once take longer than the stock 10 s.
    return playbook(lab, "swap.yml", {"install": install, "ansible_ssh_timeout": 60}, strategy)


def script(lab: Lab, install: str) -> float:
    return timed(lab, "env", f"TMPDIR={lab.folder}", sys.executable, BASELINES / "floor.py", install)


def prepare(keeper: Keeper) -> None:
    """As at a site that uses poolkeeper: the service runs, and each host has been given its standing term."""
    hold = partial(keeper, "offline", "all", "--reason", "benchmark", status=None)
    until(lambda: hold().returncode == 0, LIMIT, "every host to close")
    keeper("online", "all")
    keeper("service", "stop")  # So that it remembers no trial start, and has no ssh connection open.
    time.sleep(SSH_LINGERS)
    keeper("status")


def poolkeeper(lab: Lab, install: str, is_first_run: bool = False) -> float:
    with Keeper(lab, commands={"install": install}) as keeper:
        keeper("status") if is_first_run else prepare(keeper)
        began = time.monotonic()
        keeper("upgrade", "--prove", "none", "--yes", timeout=LIMIT)
        return time.monotonic() - began


TOOLS: dict[str, Callable[[Lab, str], float]] = {
    "poolkeeper": poolkeeper,
    "mitogen": partial(ansible, strategy="mitogen_linear"),
    "script": script,
    "ansible": partial(ansible, strategy="linear"),
    "first-run": partial(poolkeeper, is_first_run=True),
}


def measure(tool: str, hosts: int, install: str, round_trip: float) -> float:
    with Lab(workers=hosts - 2, stock_costs=True) as lab:
        if round_trip:
            add_delay(lab, round_trip)
        before = {host: (lab.daemons(host), lab.drop_ins(host)) for host in lab.hosts}
        seconds = TOOLS[tool](lab, install)
        for host, (daemons, drop_ins) in before.items():
            if (builds := lab.builds(host)) != dict.fromkeys(daemons, lab.new_build):
                sys.exit(f"{tool} did not upgrade {host}, which runs: {builds}")
            if changed := lab.drop_ins(host) ^ drop_ins:
                sys.exit(f"{tool} left {host}'s configuration changed: {changed}")
        return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=32, help="counting the central manager and access point")
    parser.add_argument("--install", choices=INSTALLS, default="copy-binaries")
    parser.add_argument("--tools", choices=TOOLS, nargs="+", default=list(TOOLS)[:3])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--delay", type=float, default=0, help="milliseconds from the admin host and back")
    options = parser.parse_args()
    if options.hosts < 3:
        parser.error("a pool needs at least 3 hosts")

    work = options.hosts, INSTALLS[options.install], options.delay / 1000
    results = medians({tool: partial(measure, tool, *work) for tool in options.tools}, options.rounds)
    print(f"{options.hosts} idle hosts, {options.install}, {options.delay:g} ms, {os.cpu_count()} cores")
    print_ratios(results)


if __name__ == "__main__":
    main()
