"""The whole-pool upgrade, judged by the pool's own processes, files and job logs."""

import pytest

from sandbox import jobs, until
from sandbox.lab import INSTALLS
from tests.acceptance.judging import (
    OWN_PORT,
    assert_upgraded,
    detached,
    lanes,
    our_files,
    running_daemons,
    wait_for_text,
)
from tests.acceptance.variants import variant

SLOW_MASTERS = "MASTER_UPDATE_INTERVAL = 370\n"  # Scenario 21: nothing may depend on this timer.
QUICK = '[timeouts]\nunreachable = "10s"\n'


@pytest.mark.parametrize(
    ("port", "install"),
    [
        pytest.param("", "dpkg", id="shared-port-dpkg"),
        pytest.param(OWN_PORT, "copy-binaries", id="own-port-copy-binaries"),
        variant("", "copy-binaries", id="shared-port-copy-binaries"),
        variant(OWN_PORT, "dpkg", id="own-port-dpkg"),
    ],
)
def test_upgrade_loses_no_work(new_lab, keeper, port, install):
    lab = new_lab(config=SLOW_MASTERS + port)
    k = keeper(lab, commands={"install": INSTALLS[install]})
    before = running_daemons(lab)
    saving = jobs.saving(lab, host="wn001")
    checkpointing = jobs.checkpointing(lab, every=5, host="wn002")
    plain, local = jobs.plain(lab, host="wn001"), jobs.local(lab)
    for job in (saving, checkpointing, plain, local):
        job.wait_running()
    checkpointing.wait_checkpointed()

    preview = k("upgrade", "--dry-run").stdout
    assert "Vacates 2 jobs" in preview and "Waits for 2 jobs" in preview and "alice" in preview
    assert "--yes" in k("upgrade", status=2).stderr

    run = detached(k, "upgrade")
    # wn001 only waits now, so it has given up its turn to wn002.
    until(lambda: saving.evictions and checkpointing.evictions, 120, "both checkpoints")
    wait_for_text(k, run, f"1 job: {lab.fqdn('ap')}#{plain.id} (alice)")
    late = jobs.plain(lab, seconds=1)
    plain.finish()
    wait_for_text(k, run, f"#{local.id} (alice)")
    assert late.starts == 0
    local.finish()
    report = k("watch", run).stdout

    assert "did not arrive" not in report
    assert_upgraded(lab, before)
    for job in (saving, checkpointing):
        job.wait_running(starts=2)
        assert job.resumed and job.evictions == 1
    late.wait_done()
    assert [(job.starts, job.evictions) for job in (plain, local, late)] == [(1, 0)] * 3


def test_a_dag_runs_no_node_twice_and_what_was_off_stays_off(new_lab, keeper):
    """Scenario 26."""
    lab = new_lab(workers=2)
    k = keeper(lab)
    lab.on("wn002", "condor_off -startd")
    until(lambda: lab.daemons("wn002") == {"master"}, 30, "the startd to stop")
    before = running_daemons(lab)
    dag = jobs.dag(lab, pre_seconds=8).wait_running()

    run = detached(k, "upgrade")
    wait_for_text(k, run, "(alice)")
    dag.nodes["A"].finish()
    k("watch", run)
    dag.finish(180)

    assert_upgraded(lab, before)
    assert [node.starts for node in dag.nodes.values()] == [1, 1]
    assert [dag.pre_runs(node) for node in dag.nodes] == [1, 1]
    # What a master was told while off must not come back to bite: this reconfig evicts nothing.
    job = jobs.plain(lab).wait_running()
    lab.on("wn001", "condor_reconfig && sleep 2")
    assert (job.finish().starts, job.evictions) == (1, 0)


def test_start_daemons_false_strands_a_master_on_the_shared_port(new_lab):
    """Why the setting that holds daemons off depends on the kind of port."""
    lab = new_lab(workers=1)
    lab.write("wn001", "/etc/condor/config.d/99-hold.config", "START_DAEMONS = False\n")
    lab.on("wn001", "systemctl restart condor")
    listed = f"condor_status -master {lab.fqdn('wn001')} -af MyAddress"
    until(
        lambda: lab.on("cm", listed, check=False) == "undefined", 60, "the master to register with no address"
    )

    lab.on("wn001", "rm /etc/condor/config.d/99-hold.config; timeout 10 condor_on", check=False)
    assert lab.daemons("wn001") == {"master"}


def test_every_problem_is_reported_before_anything_is_touched(lab, keeper):
    """Scenarios 17 and 20."""
    k = keeper(lab)
    job = jobs.plain(lab, host="wn001").wait_running()
    lab.write("wn001", "/etc/condor/config.d/50-typo.config", "START = (Memory >\n")
    lab.on("wn002", "rm /usr/local/sbin/copy-binaries; echo 'no equals sign' >/etc/condor/config.d/50.config")
    lab.on("wn003", "rm /etc/ssh/keys/root")
    lab.on(
        "ap",
        "echo 'ALLOW_ADMINISTRATOR = condor@*' >/etc/condor/config.d/50.config && systemctl reload condor",
    )
    before = running_daemons(lab)

    run = k.json("upgrade", "--yes", status=1)
    why = {name: lane["why"] for name, lane in lanes(k, str(run["id"])).items()}

    assert "50-typo.config, line 1" in why["wn001"]
    assert "does not parse" in why["wn002"] and "copy-binaries is not found" in why["wn002"]
    assert "Permission denied" in why["wn003"]
    assert "ALLOW_ADMINISTRATOR" in why["ap"]
    assert running_daemons(lab) == before and not our_files(lab) and job.running
    assert "Did you mean wn001?" in k("vacate", "wm001", "--yes", status=2).stderr
    assert "No host matches" in k("vacate", "--constraint", "Cpus > 99", "--yes", status=2).stderr
    assert "No hosts are given" in k("vacate", "--yes", status=2).stderr


def test_an_install_that_changes_nothing_stops_the_run_and_cancel_restores_the_pool(new_lab, keeper):
    """Scenarios 24 and 27."""
    lab = new_lab(workers=2)
    k = keeper(lab, commands={"install": "echo ran >>/shared/$(hostname -s).installs"})
    before = running_daemons(lab)

    report = k("upgrade", "--yes", status=1).stdout
    assert "changed nothing" in report and "retry 1" in report
    assert [path.name for path in lab.shared.glob("*.installs")] == ["wn001.installs"]
    until(lambda: not any("swap" in name for name in our_files(lab)), 60, "the setting to be removed")

    k("cancel", "1")
    assert "Left offline: wn001" in k("watch", "1", status=1).stdout
    assert running_daemons(lab) == before | {"wn001": {"master"}}
    assert not our_files(lab, ["cm", "ap", "wn002"])
    assert jobs.plain(lab, seconds=1).wait_done().host == "wn002"


def test_failed_and_dead_hosts_are_named_while_the_rest_go_on(new_lab, keeper):
    """Scenarios 10, 23 and 24: wn002 fails its install, wn003's master never returns, wn004 was dead."""
    lab = new_lab(workers=4)
    k = keeper(lab, QUICK, commands={"install": "[ ! -e /fails ] && copy-binaries && sh /after-install"})
    before = running_daemons(lab)
    for host in lab.hosts:
        lab.write(host, "/after-install", "systemctl stop condor" * (host == "wn003"))
    lab.write("wn002", "/fails", "")
    addresses = k("addresses").stdout.split()
    lab.on("wn004", "systemctl stop condor")  # A master that stops takes its ad with it.
    lab.power_off("wn004")

    run = k.json("upgrade", "--yes", "--max-failed", "2", status=1)

    states = {name: lane["state"] for name, lane in lanes(k, str(run["id"])).items()}
    assert [states[host] for host in lab.workers] == ["done", "failed", "failed", "absent"]
    assert "Not done on wn[002-004]" in run["status"]
    assert_upgraded(lab, {host: before[host] for host in ("cm", "ap", "wn001")})
    assert lab.daemons("wn002") == {"master"}
    saved = (k.state_dir / "main.addresses").read_text()
    assert len(addresses) == 6 and all(address in saved for address in addresses)

    lab.on("wn002", "rm /fails")
    lab.on("wn003", "systemctl start condor")
    lab.power_on("wn004")
    until(lambda: lab.slots("wn004"), 90, "wn004 to return")
    k("retry", "1")
    k("watch", "1")
    assert_upgraded(lab, before)


def test_shared_binaries_are_installed_once_and_stay_off_waits_for_start(new_lab, keeper):
    lab = new_lab(workers=1)
    # The hosts' disks are apart, so each one follows the file server by itself.
    for host in lab.hosts:
        follow = f"until [ -e /shared/installs ]; do sleep 0.2; done; copy-binaries; touch /shared/has-{host}"
        lab.on(host, f"systemd-run -q sh -c '{follow}'")
    install = "hostname -s >>/shared/installs; until [ $(ls /shared/has-* | wc -l) = 3 ]; do sleep 0.2; done"
    k = keeper(lab, '[pools.main]\ninstall_once_on = "cm"\n', commands={"install": install})
    before = running_daemons(lab)
    assert "skip a major version" in k("upgrade", "--to", str(lab.major + 2), "--yes", status=2).stderr

    k("upgrade", "--stay-off", "--to", str(lab.major), "--yes")

    assert (lab.shared / "installs").read_text() == "cm\n"
    assert_upgraded(lab, {"cm": {"master", "collector"}, "ap": {"master"}, "wn001": {"master"}})
    k("start")
    assert_upgraded(lab, before)
    assert jobs.plain(lab, seconds=1).wait_done().starts == 1
