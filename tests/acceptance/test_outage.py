"""A power cut on a real pool, from its announcement to the reopening."""

import threading
import time
from contextlib import contextmanager
from datetime import datetime

from sandbox import Host, jobs, until
from tests.acceptance.judging import detached, is_closed, our_files, stays_idle

CONFIG = """
power = {on = 'touch "$POOLKEEPER_SHORT_NAME.on"', apart = "1s"}
jobs.saves_state = "SavesOnSignal =?= True"
"""
# The sandbox starts a host again when it halts, so each asks for its plug to be pulled.
COMMANDS = {"power_off": 'touch "/shared/$(hostname -s).off"'}
BROKEN = "/etc/condor/config.d/50-broken.config"
BREAKS_AT_BOOT = {
    "/break": f"#!/bin/sh\n[ ! -e /armed ] || echo 'USER_JOB_WRAPPER = /bin/false' >{BROKEN}\n",
    "/etc/systemd/system/condor.service.d/break.conf": "[Service]\nExecStartPre=+/break\n",
}
NOTICE, MARGIN = 100, 25


@contextmanager
def power_switch(lab, folder):
    """Yields what it has switched, in order."""
    switched, over = [], threading.Event()

    def obey():
        while not over.wait(0.2):
            for file in [*lab.shared.glob("*.off"), *sorted(folder.glob("*.on"))]:
                file.unlink()
                (lab.power_on if file.suffix == ".on" else lab.power_off)(file.stem)
                switched.append(file.name)

    (thread := threading.Thread(target=obey)).start()
    try:
        yield switched
    finally:
        over.set()
        thread.join()


def test_an_outage_runs_from_announcement_to_reopening_with_no_person(new_lab, keeper):
    lab = new_lab(workers=2, extra={"wn002": Host("execute", files=BREAKS_AT_BOOT)})
    k = keeper(lab, CONFIG, COMMANDS)
    lab.on("wn002", "touch /armed")
    boots = {host: lab.boot_id(host) for host in lab.hosts}
    saving = jobs.checkpointing(lab).wait_running()
    with power_switch(lab, k.folder) as switched:
        start = time.time() + NOTICE
        times = "--from", f"{NOTICE}s", "--until", f"{NOTICE + 15}s", "--margin", f"{MARGIN}s"
        run = detached(k, "outage", *times, "--reason", "new transformer")
        until(lambda: all(is_closed(lab, host) for host in lab.workers), 40, "the notice")
        too_long = jobs.plain(lab, seconds=1, extra="allowed_job_duration = 3600")
        unlimited = jobs.plain(lab, seconds=1)
        short = jobs.stream(lab, at_once=3, extra="allowed_job_duration = 15")
        saves = jobs.plain(lab, extra="+SavesOnSignal = True").wait_running()

        until(lambda: len(switched) == 4, NOTICE + 30, "every host to be off")
        assert switched[2:] == ["ap.off", "cm.off"]
        k("service", "stop")
        k("runs")  # As at the admin host's boot.
        report = k("watch", run, status=1).stdout

    assert switched[4:6] == ["cm.on", "ap.on"] and all(lab.boot_id(host) != boots[host] for host in boots)
    starts = [datetime.fromisoformat(text[:19]).timestamp() for _, text in short.events(jobs.EXECUTE)]
    assert max(each for each in starts if each < start) > start - MARGIN - 30
    assert "Not done on wn002" in report and "exited with status 1" in report
    assert is_closed(lab, "wn002") and not our_files(lab, ["cm", "ap", "wn001"])
    assert not short.evictions and not short.events(jobs.HELD)
    short.stop()
    for job in (saving, saves):
        assert job.wait_running(starts=2).evictions == 1
    for job in (too_long, unlimited):
        assert job.wait_done().succeeded and job.hosts == ["wn001"]
    assert stays_idle(lab, jobs.plain(lab, host="wn002"))
