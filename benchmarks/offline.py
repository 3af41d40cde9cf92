"""Time `offline` of one real host beside doing it by hand: ssh, write the file, reconfig, and poll.

Run it as: scripts/as-root python -m benchmarks.offline
"""

import time
from statistics import median

from sandbox import Keeper, Lab, until

ROUNDS = 7
# So that each round pays for its ssh connection, as the one by hand does.
COLD_SSH = 'ssh.options = ["ControlPersist=1"]'
FILE = "/etc/condor/config.d/99-offline.config"
# condor_status runs on the host, since the admin machine has only the bindings.
BY_HAND = f"""
    echo 'START = False' >{FILE} && condor_reconfig -startd >/dev/null
    until [ "$(condor_status "$(hostname -f)" -af Start | sort -u)" = false ]; do sleep 0.05; done
"""


def main() -> None:
    with Lab(workers=2, stock_costs=True) as lab, Keeper(lab, COLD_SSH) as keeper:
        keeper("status")
        by_hand, by_poolkeeper = [], []
        for _ in range(ROUNDS):
            began = time.monotonic()
            lab.on_admin("ssh", lab.fqdn("wn001"), BY_HAND)
            by_hand.append(time.monotonic() - began)
            began = time.monotonic()
            keeper("offline", "wn002", "--reason", "benchmark")
            by_poolkeeper.append(time.monotonic() - began)

            lab.on("wn001", f"rm {FILE} && condor_reconfig -startd")
            keeper("online", "wn002")
            until(lambda: all(slot["Start"] is True for slot in lab.slots("wn001")), 30, "the host to open")
            time.sleep(1.5)
    hand, ours = median(by_hand), median(by_poolkeeper)
    print(f"offline: by hand {hand:.2f} s, poolkeeper {ours:.2f} s, {ours / hand:.2f} times as long")


if __name__ == "__main__":
    main()
