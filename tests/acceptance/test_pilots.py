"""What grid pilots read on a held host."""

import time
from functools import partial

import pytest

from poolkeeper.engine.model.desired_state import DesiredState, Hold
from poolkeeper.pool.ssh.pilots import telling_pilots
from sandbox import until

FOLDER, STATE = "/srv/features", "/var/lib/poolkeeper/pilots"


def test_pilots_are_told_of_a_hold_and_the_sites_files_come_back(new_lab, keeper):
    lab = new_lab(workers=1)
    k, on = keeper(lab), partial(lab.on, "wn001")

    def seconds_left():
        return int(on(f"runuser -u alice cat {FOLDER}/shutdowntime")) - time.time()

    def files():
        return on(f"cd {FOLDER} && grep -r . | sort").split()

    on("mkdir /etc/machinefeatures; echo 'export MACHINEFEATURES=https://mjf.test/m' >/etc/profile.d/mjf.sh")
    k("offline", "wn001", "--reason", "bad disk")
    assert not on("ls -A /etc/machinefeatures")

    next_year = int(time.time()) + 365 * 86400
    on(f"""echo 'export MACHINEFEATURES="{FOLDER}"' >/etc/profile.d/mjf.sh""")
    on(f"mkdir -p {FOLDER} && echo {next_year} >{FOLDER}/shutdowntime")
    k("offline", "wn001", "--reason", "very bad disk")
    assert seconds_left() == pytest.approx(7200, abs=60)
    assert on(f"cat {FOLDER}/grace_secs") == "7200"

    k("service", "stop")
    on(f"echo 86400 >{FOLDER}/grace_secs && kill $(pgrep -P $(cat {STATE}/renewer))")  # Ends its sleep.
    until(lambda: seconds_left() > 86000, 10, "the host to move the time on by itself")

    deadline = int(time.time()) + 600
    outage = DesiredState([Hold("run 9", "power cut", 0, fits_until=deadline, cut_off=deadline)])
    on("sh", stdin=telling_pilots("another", "/etc/passwd", outage.pilot_notice()))
    assert on(f"cat {FOLDER}/shutdowntime") == str(deadline + 1800)
    on("sh", stdin=telling_pilots("another", "/etc/passwd", None))
    assert seconds_left() == pytest.approx(86400, abs=60)

    sites_own = ["grace_secs:86400", f"shutdowntime:{next_year}"]
    on(f"kill $(cat {STATE}/renewer)")
    until(lambda: files() == sites_own, 10, "a time that nobody moves on to be taken away")

    k("offline", "wn001", "--reason", "bad disk")
    assert files() != sites_own
    lab.power_off("wn001")
    lab.power_on("wn001")
    until(lambda: "startd" in lab.daemons("wn001"), 60, "the startd")
    k("online", "wn001")
    assert files() == sites_own
