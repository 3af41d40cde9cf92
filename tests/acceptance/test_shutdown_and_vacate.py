import shutil

import pytest

from sandbox import Host, jobs, until
from tests.acceptance.judging import OWN_PORT, detached, lanes, our_files, running_daemons, wait_for_text


@pytest.mark.parametrize("port", ["", OWN_PORT], ids=["shared-port", "own-port"])
def test_shutdown_then_start_with_no_collector_and_no_ssh(new_lab, keeper, port):
    lab = new_lab(workers=2, config=port)
    k = keeper(lab)
    lab.on("wn002", "condor_off -startd")
    until(lambda: lab.daemons("wn002") == {"master"}, 30, "the startd to stop")
    before, all_off = running_daemons(lab), {host: {"master"} for host in lab.hosts}
    listing = k.folder / "addresses"
    listing.write_text(lab.on("cm", r"condor_status -master -format '%s\n' MasterIpAddr"))
    job = jobs.saving(lab).wait_running()

    k("shutdown", "--yes")
    k("shutdown", "--yes")  # A second one must not forget what was on.
    assert running_daemons(lab) == all_off and not our_files(lab)
    assert {host["state"] for host in k.json("status")["hosts"]} == {"off"}
    assert sorted(k("addresses").stdout.split()) == sorted(listing.read_text().split())

    # With the ledger lost and ssh gone, the addresses file is enough.
    k("service", "stop")
    shutil.rmtree(k.state_dir / "appendonlydir")
    for host in lab.hosts:
        lab.on(host, "rm /etc/ssh/keys/root")
    k("start")
    assert running_daemons(lab) == before
    assert job.wait_running(starts=2).resumed
    job.finish()

    # Turned off by hand, and started by a poolkeeper that has never seen the pool.
    for host in reversed(lab.hosts):
        lab.on(host, "condor_off")
    until(lambda: running_daemons(lab) == all_off, 60, "the pool to stop")
    keeper(lab)("start", "--addresses", str(listing))
    assert running_daemons(lab) == before | {"wn002": {"master", "startd"}}


def test_shutdown_by_access_point_vacates_one_queue_at_a_time(new_lab, keeper):
    lab = new_lab(workers=2, extra={"ap2": Host("access")})
    k = keeper(lab)
    queues = [[jobs.saving(lab, host=host, access_point=ap) for host in lab.workers] for ap in ("ap", "ap2")]
    for job in queues[0] + queues[1]:
        job.wait_running()

    k("shutdown", "--by-access-point", "--yes")

    first, second = ([job.events("004")[0][1][:19] for job in queue] for queue in queues)
    assert max(first) <= min(second)
    k("start")
    assert all(job.wait_running(starts=2).resumed for job in queues[0] + queues[1])


def test_vacate_keeps_to_the_policy_and_reports_a_lost_checkpoint(new_lab, keeper):
    lab = new_lab(workers=2, config="MachineMaxVacateTime = 4")
    k = keeper(lab, '[jobs]\nsaves_state = "SavesOnSignal =?= True"\n')
    vouched = jobs.saving(lab, host="wn001", extra="+SavesOnSignal = True")
    old, plain = jobs.saving(lab, host="wn001"), jobs.plain(lab, host="wn001")
    deaf = jobs.saving(lab, host="wn002", extra="kill_sig = SIGWINCH")
    for job in (vouched, old, plain, deaf):
        job.wait_running()

    report = k("vacate", "wn001", "--max-loss", "0s", "--yes").stdout
    assert [job.evictions for job in (vouched, old, plain)] == [0, 0, 0]
    report = k("vacate", "wn001", "--max-loss", "1s", "--yes").stdout
    assert [job.evictions for job in (vouched, old, plain)] == [1, 0, 0]
    assert all(f"Left job {lab.fqdn('ap')}#{job.id} (alice)" in report for job in (old, plain))
    assert vouched.wait_running(starts=2).resumed and not our_files(lab)

    report = k("vacate", "wn002", "--yes").stdout
    assert f"The checkpoint of job {lab.fqdn('ap')}#{deaf.id} (alice) did not arrive" in report

    k("vacate", "wn001", "--jobs", "wait", "--evict-after", "3s", "--yes")
    assert [job.evictions for job in (old, plain)] == [1, 1]


def test_one_outcome_for_each_host_when_one_refuses_and_one_is_lost(lab, keeper):
    """Scenario 25."""
    k = keeper(lab, '[timeouts]\nunreachable = "5s"\n')
    k("shutdown", "--yes")
    lab.on(
        "wn002",
        "echo 'ALLOW_ADMINISTRATOR = condor@*' >/etc/condor/config.d/50.config && systemctl reload condor",
    )
    lab.freeze("wn003")
    k.configure('[timeouts]\nunreachable = "5s"\nstart = "15s"\nssh = "5s"\n')

    run = k.json("start", status=1)

    found = lanes(k, str(run["id"]))
    assert [found[host]["state"] for host in lab.hosts] == ["done", "done", "done", "failed", "failed"]
    assert "ALLOW_ADMINISTRATOR" in found["wn002"]["why"] and "no answer" in found["wn003"]["why"]
    assert lab.daemons("wn001") == {"master", "startd"}


def test_a_worker_without_administrator_access_takes_no_work(new_lab, keeper):
    lab = new_lab(workers=1, config="ALLOW_ADMINISTRATOR = condor@*")
    k = keeper(lab)

    refusal = k("shutdown", "--yes", status=2).stderr
    assert "lacks ADMINISTRATOR" in refusal and "ALLOW_ADMINISTRATOR" in refusal
    run = k.json("offline", "wn001", "--reason", "test", "--detach")
    assert k.json("show", str(run["id"]))["state"] == "queued" and not our_files(lab)

    with (lab.shared / "condor_config.global").open("a") as config:
        config.write("ALLOW_ADMINISTRATOR = admin@$(UID_DOMAIN), condor@*\n")
    for host in lab.hosts:
        lab.on(host, "systemctl reload condor")
    k("watch", str(run["id"]))
    assert our_files(lab)


def test_an_access_point_stays_on_for_the_jobs_of_a_skipped_host(new_lab, keeper):
    lab = new_lab(workers=1)
    k = keeper(lab, '[pools.main]\ncollector = "10.77.0.2"\n')
    job = jobs.plain(lab).wait_running()
    run = detached(k, "shutdown")
    wait_for_text(k, run, "(alice)")

    k("skip", run, "wn001")

    until(lambda: "(alice)" in lanes(k, run)["ap"]["why"], 60, "the access point to wait")
    assert "schedd" in lab.daemons("ap") and job.finish().evictions == 0
    k("watch", run, status=1)
