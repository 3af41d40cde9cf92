"""Restarts, hosts that join and leave, and quiet hours."""

import time

from sandbox import Host, jobs, until
from tests.acceptance.judging import (
    assert_upgraded,
    detached,
    is_closed,
    our_files,
    running_daemons,
    wait_for_text,
)

SUSPENDED, UNSUSPENDED = "010", "011"


def test_restart_and_self_restart_lose_no_job(new_lab, keeper):
    lab = new_lab(workers=1)
    k = keeper(lab)
    before, job = running_daemons(lab), jobs.plain(lab).wait_running()
    pids = lab.on("ap", "pgrep -x condor_schedd"), lab.on("wn001", "pgrep -x condor_startd")

    k("restart", "ap", "--yes")
    assert lab.on("ap", "pgrep -x condor_schedd") != pids[0]
    run = detached(k, "restart", "wn001")
    wait_for_text(k, run, "(alice)")
    assert (job.finish().starts, job.evictions) == (1, 0)
    k("watch", run)
    assert lab.on("wn001", "pgrep -x condor_startd") != pids[1]

    saving = jobs.saving(lab).wait_running()
    k("upgrade", "--self-restart", "--yes")
    assert_upgraded(lab, before)
    assert saving.wait_running(starts=2).resumed


def test_a_host_joins_closed_and_leaves_empty(new_lab, keeper):
    lab = new_lab(workers=1, extra={"lab01": Host("spare")})
    # The site's provisioning gives every machine a schedd.
    provision = "echo 'DAEMON_LIST = MASTER STARTD SCHEDD' >/etc/condor/config.d/30-site.config"
    k = keeper(lab, '[timeouts]\nhealth = "5m"\n', commands={"provision": provision, "health": "[ -e /ok ]"})
    job = jobs.plain(lab, host="lab01")
    assert "in the pool already" in k("add-host", "wn001", "--yes", status=2).stderr
    assert "domains" in k("add-host", "lab01.example.org", "--yes", status=2).stderr

    run = detached(k, "add-host", "lab01", "--execute-only")
    wait_for_text(k, run, "the health command")
    assert lab.daemons("lab01") == {"master", "startd"} and is_closed(lab, "lab01") and job.starts == 0
    lab.on("lab01", "touch /ok")
    k("watch", run)
    job.wait_running()

    run = detached(k, "remove-host", "lab01")
    wait_for_text(k, run, "(alice)")
    assert job.finish().evictions == 0
    k("watch", run)
    assert not lab.daemons("lab01") and not our_files(lab)

    lab.power_off("wn001")  # The collector goes on listing it.
    k("remove-host", "wn001", "--gone", "--yes")
    assert [host["name"] for host in k.json("status")["hosts"]] == [lab.fqdn("ap"), lab.fqdn("cm")]


def test_hosts_keep_quiet_hours_in_their_own_time_without_poolkeeper(new_lab, keeper):
    lab = new_lab(workers=3, config="POLLING_INTERVAL = 1")
    before = running_daemons(lab)
    # wn001 is put in a zone where it is now just after midnight, in the midst of its quiet hours.
    hours_ahead = -time.gmtime().tm_hour
    lab.write("wn001", "/etc/sysconfig/condor", f"TZ=LAB{-hours_ahead}\n")
    lab.on("wn001", "systemctl restart condor")
    now = int(time.time()) % 86400
    rules = f"""
        [quiet.night]
        hosts = "wn001"
        from = "23:00"
        to = 7200
        [quiet.lecture]
        hosts = "wn002"
        from = {(now - 3600) % 86400}
        to = {(now + 3600) % 86400}
        jobs = "vacate"
        [quiet.library]
        hosts = "wn003"
    """
    k = keeper(lab, rules)
    suspended, vacated = (jobs.saving(lab, host=host).wait_running() for host in ("wn001", "wn002"))

    k("quiet", "--yes")
    k("service", "stop")
    until(lambda: suspended.events(SUSPENDED) and vacated.evictions, 60, "quiet to take hold")
    lab.on("wn003", "systemctl restart condor")
    waiting = jobs.plain(lab, seconds=1)
    lab.on("ap", "condor_reschedule && sleep 5")
    assert waiting.starts == suspended.evictions == 0 and lab.daemons("wn003") == {"master"}
    k("start")
    assert lab.daemons("wn003") == {"master"}

    k.configure('[quiet.library]\nhosts = "wn003"\n')
    k("quiet", "--yes")
    until(lambda: suspended.events(UNSUSPENDED), 60, "the job to continue")
    for job in (suspended, vacated, waiting):
        job.finish()
    k("upgrade", "--yes")
    assert lab.builds("wn003") == {"master": lab.new_build}

    k.configure()
    k("quiet", "--yes")
    assert_upgraded(lab, before)


def test_a_desktops_limit_on_suspension_evicts_no_job_as_quiet_ends(new_lab, keeper):
    limit = 'POLLING_INTERVAL = 1\nPREEMPT = Activity == "Suspended" && time() - EnteredCurrentActivity > 3'
    lab = new_lab(workers=1, config=limit)
    job, now = jobs.plain(lab).wait_running(), int(time.time()) % 86400
    k = keeper(
        lab, f'[quiet.now]\nhosts = "wn001"\nfrom = {(now - 3600) % 86400}\nto = {(now + 25) % 86400}\n'
    )

    k("quiet", "--yes")

    until(lambda: job.events(UNSUSPENDED) or job.evictions, 150, "quiet to end")
    assert job.finish().evictions == 0
