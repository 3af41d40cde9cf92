"""Time a workflow that sends one command to each of 1,000 real masters, 50 of which are frozen.

The masters are processes on one host, each under a name of its own. The workflow is the benchmark's own,
since `reconfig` first checks each host's files over ssh.
Run it as: scripts/as-root python -m benchmarks.fanout
"""

import time
from collections import Counter

from sandbox import Keeper, Lab, until

MASTERS, SILENT = 1000, 50
WORKFLOW = '''
from poolkeeper.pool.condor.facts import Command
from poolkeeper.engine.step import Step
from poolkeeper.engine.workflow import Hosts, workflow
from poolkeeper.errors import Failure, Unreachable


class Told(Step, frozen=True):
    """The master has been told to reconfigure."""

    def apply(self, host):
        try:
            host.send(Command.RECONFIG)
        except Unreachable as silence:
            raise Failure(str(silence)) from None


@workflow(asks_first=False)
def tell(plan, hosts: Hosts) -> None:
    """Send a reconfig to masters."""
    plan.each("Tell", hosts, Told())
'''
START_MASTERS = f"""
export _CONDOR_DAEMON_LIST=MASTER _CONDOR_USE_SHARED_PORT=False _CONDOR_USE_PROCD=False
for number in $(seq -w {MASTERS}); do
  install -d -o condor /srv/$number
  _CONDOR_NETWORK_HOSTNAME=node$number.$(hostname -d) _CONDOR_LOG=/srv/$number _CONDOR_LOCK=/srv/$number \\
    condor_master -b -pidfile /srv/$number/pid
done >/dev/null 2>&1
"""


def main() -> None:
    with Lab(workers=1) as lab, Keeper(lab, 'gate = "remote-config"\nworkflows_dir = "workflows"') as keeper:
        (keeper.folder / "workflows").mkdir(mode=0o700)
        (keeper.folder / "workflows/tell.py").write_text(WORKFLOW)
        lab.on("wn001", START_MASTERS, timeout=600)
        until(lambda: lab.on("cm", "condor_status -master -af Name").count("node") == MASTERS, 120, "masters")
        keeper("tell", "node0001")  # Starts the service, which a site leaves running.
        lab.on("wn001", f"kill -STOP $(cat $(seq -f /srv/%04g/pid 7 {MASTERS // SILENT} {MASTERS}))")

        began = time.monotonic()
        run = keeper.json("tell", f"node[0001-{MASTERS}]", status=1)
        seconds = time.monotonic() - began
        told = lab.on("wn001", "grep -l 'Reconfiguring all' /srv/*/MasterLog | wc -l")
        outcomes = Counter(host["state"] for host in run["hosts"])
        print(f"{MASTERS} masters in {seconds:.1f} s: {dict(outcomes)}; {told} logged the command")


if __name__ == "__main__":
    main()
