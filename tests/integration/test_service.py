"""What the private service does about its log, and about commands from another environment."""

import os
import socket

import pytest

from poolkeeper.service import LARGEST_LOG
from sandbox import until


@pytest.fixture
def site(new_site):
    site = new_site(workers=0)
    hook = f'readlink -e "$SSH_AUTH_SOCK" >>{site.folder}/agents'
    site.config_file.write_text(f"state_dir = '{site.state_dir}'\nhooks.note.before = '{hook}'")
    yield site
    site.cli("service", "stop")


def test_the_agent_is_replaced_only_once_it_has_ended_and_another_condor_config_is_refused(site):
    first, second = site.folder / "first", site.folder / "second"
    for path in (first, second):
        with socket.socket(socket.AF_UNIX) as agent:
            agent.bind(str(path))

    def offline(agent, condor_config, status=0):
        environment = {"SSH_AUTH_SOCK": str(agent), "CONDOR_CONFIG": condor_config}
        return site.cli("offline", "wn001", "--reason", "disk", status=status, **environment).stderr

    assert "CONDOR_CONFIG" not in offline(first, "/dev/null")
    processes = site.json("service", "status")["processes"]
    assert "another CONDOR_CONFIG (/dev/null)" in offline(second, "ONLY_ENV", status=2)
    offline(second, "/dev/null")
    first.unlink()
    offline(second, "/dev/null")

    assert (site.folder / "agents").read_text().split() == [str(first), str(first), str(second)]
    assert site.json("service", "status")["processes"] == processes


def test_a_long_log_is_rotated_under_a_running_worker(site):
    site.cli("status")
    log, older = site.state_dir / "worker.log", site.state_dir / "worker.log.1"
    os.truncate(log, LARGEST_LOG + 1)
    until(lambda: log.stat().st_size < LARGEST_LOG, 60, "the rotation")
    assert older.stat().st_size > LARGEST_LOG and older.stat().st_mode & 0o077 == 0

    site.config_file.write_text(f"state_dir = '{site.state_dir}'")
    site.cli("offline", "wn001", "--reason", "bad disk")
    until(lambda: "bad disk" in log.read_text(), 60, "the next line")
    assert log.stat().st_size < 100_000
