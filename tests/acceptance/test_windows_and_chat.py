"""A window, Slack and Mattermost, each running a workflow to its end on a live pool."""

import json
import sys
import time
from pathlib import Path

from sandbox import jobs, until
from tests.acceptance.judging import is_closed, wait_for_text
from tests.calendars import write_spans

CONFIG = """
[windows.night]
calendar = "night.ics"
lead = "1h"
run = "reboot wn002"

[people]
ada = {role = "admin", slack = "ADA"}
olu = {role = "operator", slack = "OLU", mattermost = "OLU"}
"""


def test_a_window_slack_and_mattermost_each_see_a_workflow_through(new_lab, keeper):
    lab = new_lab(workers=2)
    k = keeper(lab, CONFIG, commands={"reboot": "hostname -s >>/shared/reboots; reboot"})
    boots, calendar = {host: lab.boot_id(host) for host in lab.workers}, k.folder / "night.ics"
    job = jobs.plain(lab, host="wn002").wait_running()

    write_spans(calendar, (time.time() + 1800, time.time() + 3600))
    until(lambda: k.json("runs")["runs"], 90, "the window's run")
    until(lambda: is_closed(lab, "wn002"), 90, "wn002 to drain ahead of the window")
    wait_for_text(k, "1", "draining for window night")

    python = ["env", f"PYTHONPATH={Path(__file__).parents[2]}", sys.executable]
    said = json.loads(
        lab.on_admin(*python, "-m", "tests.acceptance.chatting", k.config_file, job.id, timeout=300)
    )
    assert lab.boot_id("wn001") != boots["wn001"] and not is_closed(lab, "wn001")
    assert (
        "$(X)" in said["status"]
        and "STARTD" in said["inspect"].upper()
        and "Examined 1 host" in said["doctor"]
    )
    assert job.id in said["jobs"] and "running" in said["why"]

    job.finish()
    assert lab.boot_id("wn002") == boots["wn002"]
    write_spans(calendar, (time.time(), time.time() + 3600))
    k("watch", "1")
    assert lab.boot_id("wn002") != boots["wn002"] and job.evictions == 0
    assert (lab.shared / "reboots").read_text().split() == ["wn001", "wn002"]
    assert is_closed(lab, "wn002"), "Mattermost's hold outlasts the window's reboot"
    assert [(run["by"], run["state"]) for run in k.json("runs")["runs"]] == [
        (by, "succeeded") for by in ("olu", "olu", "window:night")
    ]
