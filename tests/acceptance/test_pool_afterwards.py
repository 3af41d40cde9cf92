"""A run ends with the pool at work, and with each daemon as it was meant to be."""

import time

import pytest

from sandbox import Host, jobs, until
from sandbox.sites.shapes import CCB
from tests.acceptance.judging import assert_upgraded, running_daemons
from tests.acceptance.variants import variant

ACCESS = "/etc/condor/config.d/05-access.config"


def starts(lab, host, daemon="startd"):
    return int(
        lab.on(host, f"grep -c 'Started DaemonCore process .*condor_{daemon}' /var/log/condor/MasterLog")
    )


@pytest.mark.parametrize("version", ["23", variant("25")])
def test_a_rebooted_collector_lists_the_pool_and_jobs_are_matched_at_once(new_lab, keeper, version):
    lab = new_lab(workers=2, htcondor=version)
    k = keeper(lab)

    k("reboot", "cm", "--yes")

    assert {slot["Machine"] for slot in lab.slots()} == set(map(lab.fqdn, lab.workers))
    assert lab.on("cm", "condor_status -schedd -af Name") == lab.fqdn("ap")
    jobs.plain(lab, seconds=1).wait_done(60)


@pytest.mark.parametrize("version", [variant("23"), "25"])
def test_a_host_whose_health_check_ends_after_its_first_ad_takes_jobs_at_once(new_lab, keeper, version):
    health = """
        STARTD_CRON_JOBLIST = HEALTH
        STARTD_CRON_HEALTH_EXECUTABLE = /health
        STARTD_CRON_HEALTH_PERIOD = 10m
        START = NODE_IS_HEALTHY =?= True
    """
    script = {"/health": "#!/bin/sh\nsleep 3\necho NODE_IS_HEALTHY = True\n"}
    lab = new_lab(workers=1, extra={"wn001": Host("execute", health, script)}, htcondor=version)
    k = keeper(lab)

    k("shutdown", "--yes")
    k("start")

    jobs.plain(lab, seconds=1).wait_done(40)


def test_hosts_behind_a_broker_are_upgraded_shut_down_and_started(new_lab, keeper):
    lab = new_lab(
        workers=1, extra={"wn001": Host("execute", CCB.config["wn*"] + "\nCCB_RECONNECT_TIME = 10")}
    )
    CCB.after_boot(lab)
    k, before = keeper(lab), running_daemons(lab)

    k("upgrade", "--yes")
    assert_upgraded(lab, before)
    k("shutdown", "--yes")
    k("start")

    assert jobs.plain(lab, seconds=1).wait_done().starts == 1


def test_a_daemon_that_crashed_or_stands_by_is_not_taken_for_one_turned_off(new_lab, keeper):
    standby = """
        DAEMON_LIST = MASTER SCHEDD
        MASTER_HA_LIST = SCHEDD
        HA_LOCK_URL = file:/shared/locks
        HA_POLL_PERIOD = 3
    """
    locks = {"/etc/tmpfiles.d/locks.conf": "d /shared/locks 0755 condor condor\n"}
    pair = {name: Host("master", standby + "USE_SHARED_PORT = False", locks) for name in ("ha1", "ha2")}
    lab = new_lab(workers=1, config="MASTER_BACKOFF_CONSTANT = 600", extra=pair)
    k = keeper(lab)
    k("shutdown", "--yes")
    time.sleep(7)  # Two looks at the lock.
    assert [lab.daemons(host) for host in pair] == [{"master"}] * 2
    k("start")
    until(lambda: [host for host in pair if "schedd" in lab.daemons(host)], 60, "a schedd")
    lab.on("wn001", "pkill -KILL -x condor_startd")

    k("upgrade", "--yes")

    assert lab.builds("wn001")["startd"] == lab.new_build
    active = until(lambda: [host for host in pair if "schedd" in lab.daemons(host)], 60, "a schedd")[0]
    (other,) = pair.keys() - {active}
    lab.on(active, "condor_off -schedd")
    until(lambda: "schedd" in lab.daemons(other), 60, "the other to take over")


def test_a_startd_that_was_turned_off_by_hand_never_runs(new_lab, keeper):
    lab = new_lab(workers=1)
    k = keeper(lab, commands={"work": "true"})
    lab.on("wn001", "condor_off -startd")
    until(lambda: lab.daemons("wn001") == {"master"}, 30, "the startd to stop")

    for request in (
        "start",
        "roll work wn001",
        "reboot wn001",
        "restart wn001",
        "shutdown",
        "start",
        "start",
        "upgrade",
    ):
        k(*request.split(), "--yes")
        assert starts(lab, "wn001") == 1, request

    lab.on("wn001", "condor_on -startd")
    job = jobs.plain(lab).wait_running()
    lab.on("wn001", "condor_reconfig && sleep 2")
    assert job.finish().evictions == 0


@pytest.mark.parametrize("restart", ["true", "systemctl restart condor"], ids=["rpm", "deb"])
def test_a_package_that_takes_its_access_rules_away_locks_nobody_out(new_lab, keeper, restart):
    lab = new_lab(workers=1)
    rule = lab.on("cm", "grep ^ALLOW_ADMINISTRATOR /shared/condor_config.global")
    for host in lab.hosts:
        lab.write(host, ACCESS, f"{rule}\n")
    lab.on("cm", "sed -i /^ALLOW_ADMINISTRATOR/d /shared/condor_config.global")
    k = keeper(lab, commands={"install": f"copy-binaries && rm {ACCESS} && {restart}"})
    before = running_daemons(lab)

    assert "The install took away ALLOW_ADMINISTRATOR" in k("upgrade", "--yes").stdout

    assert {host: lab.builds(host) for host in before} == {
        host: dict.fromkeys(daemons, lab.new_build) for host, daemons in before.items()
    }
    assert jobs.plain(lab, seconds=1).wait_done().starts == 1
