"""Time a reconfig of six hosts, two of them cut off, by `condor_reconfig -all` and by poolkeeper.

Run it as: scripts/as-root python -m benchmarks.reconfig
"""

import json
import os
import sys
import time
from collections.abc import Callable

from sandbox import Keeper, Lab, until

CUT = ["wn002", "wn004"]


def condor_reconfig(lab: Lab, keeper: Keeper) -> tuple[int, str]:
    *output, status = lab.on("cm", "condor_reconfig -all 2>&1; echo $?", timeout=600).splitlines()
    return int(status), " ".join(line for line in output if not line.startswith("Sent"))


def poolkeeper(lab: Lab, keeper: Keeper) -> tuple[int, str]:
    done = keeper("reconfig", "all", "--prove", "none", "--json", status=None)
    return done.returncode, json.loads(done.stdout)["status"]


def measure(lab: Lab, keeper: Keeper, name: str, tool: Callable[[Lab, Keeper], tuple[int, str]]) -> float:
    with (lab.shared / "condor_config.global").open("a") as shared:
        shared.write(f"RECONFIGURED_BY = {name}\n")
    began = time.monotonic()
    status, complaints = tool(lab, keeper)
    seconds = time.monotonic() - began

    def reached() -> list[str]:
        asked = "condor_config_val -master RECONFIGURED_BY"
        return [host for host in lab.hosts if host not in CUT and lab.on(host, asked, check=False) == name]

    until(lambda: len(reached()) == len(lab.hosts) - len(CUT), 30, f"{name} to reach the other hosts")
    named = [host for host in CUT if host in complaints]
    print(f"{name:21} {seconds:5.1f} s   exit status {status}, names {', '.join(named) or 'no host'}")
    return seconds


def main() -> None:
    with Lab(workers=4, stock_costs=True) as lab, Keeper(lab) as keeper:
        keeper("status")  # Starts the service, which a site leaves running.
        for host in CUT:
            lab.cut(host)
        print(f"6 hosts, {len(CUT)} cut off, {os.cpu_count()} cores", file=sys.stderr)
        ours = measure(lab, keeper, "poolkeeper reconfig", poolkeeper)
        theirs = measure(lab, keeper, "condor_reconfig -all", condor_reconfig)
    print(f"poolkeeper is {theirs / ours:.1f}x as fast")


if __name__ == "__main__":
    main()
