"""Kill the worker at every step of `upgrade` and of `reboot`, on a real pool with running jobs.

Run it as: scripts/as-root python -m sandbox.faults.real
"""

import sys
from pathlib import Path

from sandbox import Keeper, Lab, jobs


class DoomedKeeper(Keeper):
    def argv(self, *arguments: str) -> list[str]:
        program = [sys.executable, "-m", "sandbox.faults.doomed", "--config", str(self.config_file)]
        environment = [f"PYTHONPATH={Path(__file__).parents[2]}", f"DEATHS={self.folder}"]
        return self.lab.admin("env", *environment, *program, *arguments)

    def deaths(self, run: int) -> int:
        return len(list(self.folder.glob(f"died-{run}-*")))


def main() -> None:
    commands = {
        "install": "echo $(uname -n) >>/shared/installs; copy-binaries",
        "reboot": "echo $(uname -n) >>/shared/reboots; reboot",
    }
    with Lab(workers=2) as lab, DoomedKeeper(lab, commands=commands) as keeper:
        daemons = {host: lab.daemons(host) for host in lab.hosts}
        files = {host: lab.drop_ins(host) for host in lab.hosts}
        saving = jobs.saving(lab, host="wn001").wait_running()
        plain = jobs.plain(lab, host="wn002", seconds=45).wait_running()
        keeper("upgrade", "--yes", timeout=1500)
        assert all(lab.builds(host) == dict.fromkeys(daemons[host], lab.new_build) for host in lab.hosts)
        assert len((lab.shared / "installs").read_text().split()) == len(lab.hosts)
        saving.wait_running(starts=2).finish()
        assert (saving.resumed, saving.starts, plain.wait_done().starts) == (True, 2, 1)
        print(f"upgrade: {keeper.deaths(1)} kills; each host installed on once, and no work lost")

        boot_id, plain = lab.boot_id("wn001"), jobs.plain(lab, host="wn001", seconds=45).wait_running()
        keeper("reboot", "wn001", "--yes", timeout=1500)
        assert lab.boot_id("wn001") != boot_id and len((lab.shared / "reboots").read_text().split()) == 1
        assert plain.wait_done().starts == 1
        assert all(
            (lab.daemons(host), lab.drop_ins(host)) == (daemons[host], files[host]) for host in lab.hosts
        )
        print(f"reboot: {keeper.deaths(2)} kills; one reboot, no work lost, and nothing left behind")


main()
