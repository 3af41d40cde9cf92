"""A worker is lost at the worst moment, such as just before it sends a command."""

import signal
import subprocess
import sys

import pytest

from sandbox import jobs, until
from sandbox.polling import await_freeze
from tests.acceptance.judging import detached, our_files

REDIS = "10.77.0.1"
FREEZING_WORKER = """
import signal, sys
from multiprocessing.connection import Connection
from subprocess import Popen
from poolkeeper.cli import main

fatal_word = sys.argv.pop()

def freezing(send):
    def send_late(self, message=None, *others, **options):
        if fatal_word in repr(message):
            signal.raise_signal(signal.SIGSTOP)
        return send(self, message, *others, **options)
    return send_late

Connection.send, Popen.communicate = freezing(Connection.send), freezing(Popen.communicate)
main()
"""


class Site:
    def __init__(self, lab, keeper):
        self.lab, self.keeper = lab, keeper
        subprocess.Popen(lab.admin("redis-server", "--bind", REDIS, "--requirepass", "secret", "--save", ""))

    def start_worker(self, freezes_at):
        """It ends with the pool."""
        log = self.keeper.folder / f"{freezes_at}.log"
        program = [sys.executable, "-c", FREEZING_WORKER, "--config", self.keeper.config_file]
        with log.open("w") as output:
            worker = subprocess.Popen(self.lab.admin(*program, "worker", freezes_at), stderr=output)
        until(lambda: '"working"' in log.read_text(), 120, "a worker")
        return worker

    def finish_without_a_worker_that_freezes(self, freezes_at, *request):
        self.frozen = self.start_worker(freezes_at)
        run = detached(self.keeper, *request)
        await_freeze(self.frozen)
        self.start_worker("nothing that is sent")
        self.keeper("watch", run)

    def wake_it(self):
        """A worker that is told to stop first finishes the step that it is in."""
        self.frozen.send_signal(signal.SIGCONT)
        self.frozen.terminate()
        self.frozen.wait(60)


@pytest.fixture
def site(new_lab, keeper):
    lab = new_lab(workers=1)
    return Site(lab, keeper(lab, f'redis_url = "redis://:secret@{REDIS}"'))


def test_a_late_off_evicts_no_job(site):
    site.finish_without_a_worker_that_freezes("DAEMONS_OFF", "restart", "wn001")
    job = jobs.plain(site.lab).wait_running()
    site.wake_it()

    job.finish()
    assert (job.starts, job.evictions) == (1, 0)
    assert site.lab.daemons("wn001") == {"master", "startd"}


def test_a_schedd_comes_back_from_a_restart_with_no_worker_left(site):
    lab, job = site.lab, jobs.plain(site.lab).wait_running()
    worker, old = site.start_worker("nothing that is sent"), lab.on("ap", "pgrep -x condor_schedd")
    run = detached(site.keeper, "restart", "ap")
    lab.on("ap", f"while kill -0 {old}; do sleep 0.01; done")
    worker.kill()

    until(lambda: "schedd" in lab.daemons("ap"), 60, "the schedd to come back")
    site.start_worker("nothing that is sent")
    site.keeper("watch", run)
    assert (job.finish().starts, job.evictions) == (1, 0)
    assert not our_files(lab)


def test_a_late_edit_does_not_undo_a_later_one(site):
    site.finish_without_a_worker_that_freezes("-settings\\n", "reconfig", "wn001", "--set", "COLOUR=red")
    site.keeper("reconfig", "wn001", "--set", "COLOUR=blue", "--yes")
    site.wake_it()

    assert site.lab.on("wn001", "condor_config_val COLOUR") == "blue"
