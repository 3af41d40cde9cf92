"""Holds, judged by what the startds do with real jobs."""

from pathlib import Path

from sandbox import Host, jobs, until
from tests.acceptance.judging import is_closed, our_files, state_of, stays_idle

SNIPPETS = Path(__file__).parents[2] / "config/htcondor"
HOSTILE = 'disk "b" $(HOSTNAME) $$(X) $ENV(HOME) `id` \\" é\nSTART = True'


def reason_in_condor_status(lab, host):
    return lab.on("cm", f"condor_status {lab.fqdn(host)} -af PoolkeeperReason").partition("\n")[0]


def test_holds_stack_disturb_no_job_and_survive_a_reboot(new_lab, keeper, monkeypatch):
    """Scenarios 2, 3, 4 and 7."""
    lab = new_lab(workers=1)
    k = keeper(lab)
    nice = jobs.plain(lab, extra="nice_user = True\nallowed_job_duration = 3600").wait_running()
    stream = jobs.stream(lab, seconds=0.5).wait_completed(3)

    monkeypatch.setenv("SUDO_USER", "first")
    k("offline", "wn001", "--reason", "bad disk")
    # Jobs whose claims were activated before the gate closed may still be writing their start events.
    until(lambda: state_of(k, "wn001")["ends"], 30, "the short jobs to end")
    starts, found = stream.starts, state_of(k, "wn001")
    assert found["state"] == "draining" and found["running_jobs"] == 1

    k("offline", "wn001", "--reason", HOSTILE)
    (hold,) = state_of(k, "wn001")["holds"]
    assert (hold["reason"], hold["since"]) == (HOSTILE, found["holds"][0]["since"])
    shown = HOSTILE.replace("\n", " ") + " (first)"
    until(lambda: reason_in_condor_status(lab, "wn001") == shown, 30, "the reason in condor_status")

    monkeypatch.setenv("SUDO_USER", "second")
    assert "--force" in k("online", "wn001", status=2).stderr
    waiting = k.spawn("offline", "wn001", "--reason", "memory test", "--wait")
    until(lambda: len(state_of(k, "wn001")["holds"]) == 2, 30, "the second hold")
    assert waiting.poll() is None
    nice.finish()
    assert waiting.wait(60) == 0 and (nice.starts, nice.evictions) == (1, 0)
    k("online", "wn001")
    found = state_of(k, "wn001")
    assert (found["state"], [hold["owner"] for hold in found["holds"]]) == ("offline", ["first"])

    k("service", "stop")
    lab.power_off("wn001")
    lab.power_on("wn001")
    until(lambda: "startd" in lab.daemons("wn001") and lab.slots("wn001"), 60, "the startd")
    assert stays_idle(lab, jobs.plain(lab)) and stream.starts == starts

    k("online", "wn001", "--force")
    stream.wait_completed(1)
    assert not our_files(lab)
    history = [(event["by"], event["text"]) for event in k.json("history", "wn001")["events"]]
    assert ("first", "held by first: bad disk") in history
    assert ("second", f"released the hold of first: {HOSTILE}") in history


def test_others_drains_and_holds_are_left_alone(new_lab, keeper):
    """Scenarios 5 and 18."""
    lab = new_lab(workers=3)
    (lab.shared / "config.d").mkdir()
    for host in lab.workers:
        lab.write(host, "/etc/condor/condor_config.local", "LOCAL_CONFIG_DIR = /shared/config.d\n")
        lab.on(host, "condor_reconfig")
    ours, theirs = (keeper(lab, 'dropin_dir = "/shared/config.d"') for _ in range(2))
    lab.on("cm", f"condor_drain -reason by-hand {lab.fqdn('wn003')}")

    theirs("offline", "wn001", "--reason", "theirs")
    lab.on("wn002", "condor_reconfig && sleep 2")
    assert is_closed(lab, "wn001") and not is_closed(lab, "wn002")
    assert state_of(ours, "wn001")["holds"] == []

    ours("offline", "wn001", "wn003", "--reason", "ours")
    ours("online", "wn001", "wn003", "--force")
    assert is_closed(lab, "wn001") and not is_closed(lab, "wn003")
    assert [slot["State"] for slot in lab.slots("wn003")] == ["Drained"]
    drained = state_of(ours, "wn003")
    assert drained["state"] == "offline" and "drained by hand: by-hand" in drained["problem"]
    assert jobs.plain(lab, seconds=1).wait_done().host == "wn002"


def test_offline_works_or_names_the_cause_and_kills_no_job(new_lab, keeper):
    """Scenario 20, on a host that has yet to read the standing term."""
    lab = new_lab(workers=1)
    k = keeper(lab)
    job = jobs.plain(lab).wait_running()

    def refusal(file, text):
        lab.write("wn001", file, text)
        report = k("offline", "wn001", "--reason", "test", status=1).stdout
        assert state_of(k, "wn001")["state"] == "online"
        k("online", "wn001")
        lab.on("wn001", f"rm {file}")
        return report

    assert "50.config" in refusal("/etc/condor/config.d/50.config", "this is no setting\n")
    assert "is not an expression" in refusal("/etc/condor/config.d/50.config", "PREEMPT = (Memory >\n")

    assert "POLLING_INTERVAL = 5s" in refusal("/etc/condor/config.d/50.config", "POLLING_INTERVAL = 5s\n")

    k.configure('dropin_dir = "/etc/condor"')
    assert (
        "does not read /etc/condor" in k("offline", "wn001", "--reason", "test", "--dry-run", status=1).stdout
    )
    k.configure()

    lab.on("wn001", "mount -o bind,ro /etc/condor/config.d /etc/condor/config.d")
    assert "read-only" in k("offline", "wn001", "--reason", "test", status=1).stdout
    k("online", "wn001")
    lab.on("wn001", "umount /etc/condor/config.d && copy-binaries")

    k("offline", "wn001", "--reason", "a new master binary is on the disk")
    assert is_closed(lab, "wn001")
    k("online", "wn001")
    assert (job.finish().starts, job.evictions) == (1, 0)


def test_a_missing_gate_is_put_back_and_a_hold_ends_on_time(new_lab, keeper):
    """Scenario 19, as a user with sudo."""
    lab = new_lab(workers=2)
    k = keeper(lab, '[ssh]\nuser = "ops"\nsudo = true\n')
    k("status")
    lab.cut("wn002")

    both = k.spawn("offline", "wn[001-002]", "--reason", "rack work")
    until(lambda: is_closed(lab, "wn001"), 30, "the live host to close")
    assert both.poll() is None and both.wait(120) == 1
    lab.mend("wn002")
    lab.on("wn001", "rm /etc/condor/config.d/zz-poolkeeper-*")

    until(lambda: is_closed(lab, "wn002") and our_files(lab, ["wn001"]), 90, "both gates", every=1)
    for host in lab.workers:
        until(lambda: "its gate was put in place" in k("history", host).stdout, 30, "the event")  # noqa: B023
    k("offline", "wn001", "--reason", "nearly done", "--until", "5s")
    until(lambda: not is_closed(lab, "wn001") and not our_files(lab, ["wn001"]), 60, "the hold to end")


def test_the_gate_travels_by_remote_configuration(new_lab, keeper):
    snippet = (SNIPPETS / "remote-gate.config").read_text()
    lab = new_lab(workers=2, extra={"wn001": Host("execute", snippet)})
    k = keeper(lab, '[groups.desktops]\nhosts = "wn[001-002]"\ngate = "remote-config"\n')
    lab.on("wn001", "systemctl stop ssh")
    running = jobs.plain(lab, host="wn001").wait_running()

    assert "after a restart it is open" in k("offline", "wn001", "--reason", "lab $(closed)").stdout
    assert state_of(k, "wn001")["state"] == "draining"
    until(lambda: reason_in_condor_status(lab, "wn001").startswith("lab $(closed)"), 30, "the reason")
    assert "remote-gate.config" in k("offline", "wn002", "--reason", "unprepared", status=1).stdout
    assert running.finish().evictions == 0

    lab.on("wn001", "systemctl restart condor")
    until(lambda: state_of(k, "wn001")["state"] == "offline", 90, "the gate to come back", every=2)
    waiting = jobs.plain(lab, host="wn001", seconds=1)
    assert stays_idle(lab, waiting)
    k("online", "wn001")
    waiting.wait_done()


def test_preemptable_jobs_fill_a_held_host_until_it_is_needed(new_lab, keeper):
    lab = new_lab(workers=1)
    k = keeper(lab, commands={"work": "true"})

    k("offline", "wn001", "--reason", "spare", "--allow-preemptable")
    ordinary, filler = jobs.plain(lab), jobs.plain(lab, extra="+IsPreemptable = True").wait_running()
    k("roll", "work", "wn001", "--yes")

    assert (filler.evictions, ordinary.starts) == (1, 0)
