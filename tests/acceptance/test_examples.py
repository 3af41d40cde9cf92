"""The docs' examples that the simulated pool cannot run, on one real pool."""

import tomllib
from functools import partial

from sandbox import Host, jobs, until
from tests.acceptance.judging import is_closed
from tests.examples import ON_A_REAL_POOL, Reader

SHARED = "/shared/condor_config.global"
CONFIG = """
groups.gpu = "wn002"
quiet.library.hosts = "wn002"
"""


def test_the_examples_that_need_a_real_pool(new_lab, keeper, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "ana")
    lab = new_lab(workers=2, extra={"wn041": Host("spare"), "wn042": Host("spare")})
    k = keeper(lab, CONFIG, {"provision": "true"})
    pages = {
        "jobs": queues,  # First, since its page names a job by its number.
        "offline": offline,
        "reconfig": reconfig,
        "quickstart": quickstart,
        "inspecting": inspecting,
        "upgrading": upgrading,
        "hosts": hosts,
    }
    assert pages.keys() == ON_A_REAL_POOL.keys()
    argv = k.argv()[len(lab.admin()) :]
    for name, follow in pages.items():
        with Reader(name, argv, k.folder, lab.admin(), real=True) as run:
            follow(run, lab, k)


def live(lab, host, daemon, name):
    return lab.on(host, f"condor_config_val -{daemon} {name}", check=False)


def reconfig(run, lab, k):
    of_wn002, old = partial(live, lab, "wn002", "startd"), lab.on("cm", f"cat {SHARED}")
    (k.folder / "new.config").write_text(f"{old}\nMISTAKE = made\n")
    assert "Done on 4 hosts" in run("reconfig all")
    run("--set")
    assert of_wn002("RANK") == "TARGET.RequestGPUs"
    run("--unset RANK")
    assert "GPUs" not in of_wn002("RANK")
    run("new.config")
    assert of_wn002("MISTAKE") == "made"
    run("ssh")
    run("old.config")
    assert (lab.on("cm", f"cat {SHARED}"), "made" in of_wn002("MISTAKE")) == (old, False)


def quickstart(run, lab, k):
    config = k.config_file.rename(k.folder / "kept.toml")
    try:
        run("init")
        assert tomllib.loads(k.config_file.read_text())["pools"]["main"]["collector"] == [lab.fqdn("cm")]
    finally:
        config.replace(k.config_file)
    assert "can be maintained safely" in run("doctor")


def inspecting(run, lab, k):
    run("inspect")
    run("status")
    lab.write("wn001", "/etc/condor/condor_config.local", "START_DAEMONS = False\n")
    lab.on("wn001", "systemctl restart condor")
    run("rescue")
    assert lab.daemons("wn001") == {"master", "startd"}


def queues(run, lab, k):
    k("offline", "wn002", "--reason", "bad disk")
    running, waiting = jobs.plain(lab, host="wn001"), jobs.plain(lab, host="wn002")
    running.wait_running()
    listing = run("jobs")
    assert f"#{running.id} " in listing and f"#{waiting.id} " not in listing
    assert "succeeded" in run("reschedule")
    lab.on("ap", f"condor_hold {running.id} && condor_qedit {running.id} HoldReasonCode 34")
    assert f"1 held job of alice: {running.id}" in run("remove-jobs")
    assert lab.on("ap", f"condor_q {running.id} -af JobStatus") == "5"
    until(lambda: "bad disk" in k("why", waiting.id).stdout, 60, "the hold to be the reason")
    run("why")
    lab.on("ap", "condor_rm -all")


def offline(run, lab, k):
    until(lambda: "bad disk" in lab.on("cm", "condor_status -af PoolkeeperReason"), 60, "the startd's ad")
    assert "bad disk" in run("condor_status")
    k("online", "wn002")


def upgrading(run, lab, k):
    run("condor_status")
    k("shutdown", "--yes")
    run("start")
    assert lab.daemons("wn001") == {"master", "startd"}
    k("shutdown", "--yes")
    run("condor_on")
    until(lambda: lab.daemons("wn001") == {"master", "startd"}, 60, "the startd")
    k("start")


def hosts(run, lab, k):
    run("add-host")
    assert lab.daemons("wn042") == {"master", "startd"} and not is_closed(lab, "wn042")
    run("quiet")
    assert lab.daemons("wn002") == {"master"}
