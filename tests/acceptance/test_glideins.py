"""A real `condor_master -r`, and a real DAG on it."""

import time
from pathlib import Path

from sandbox import Host, jobs, until

SNIPPET = (Path(__file__).parents[2] / "config/htcondor/glidein.config").read_text()
START = "systemd-run -q -E GLIDEIN_END=$(( $(date +%s) + 60 )) /usr/sbin/condor_master -f -r 1"


def test_a_glidein_is_left_out_of_runs_and_its_end_can_fire_a_nodes_retry(new_lab, keeper):
    lab = new_lab(workers=1, extra={"pilot": Host("spare", SNIPPET)})
    # An administrator of the pool is not thereby one of the queue, and `condor` is both.
    token = lab.on("cm", f"condor_token_create -identity condor@{lab.name}.test")
    (lab.folder / "admin/tokens/admin").write_text(token + "\n")
    k = keeper(lab, commands={"mark": "touch /marked"})
    lab.on("pilot", START)
    overruns = jobs.plain(lab, host="pilot", extra="allowed_job_duration = 3600")
    dag = jobs.dag(lab, nodes="A", pre_seconds=0, retries=1, host="pilot").wait_running()

    pilot = until(lambda: [host for host in k.json("status")["hosts"] if host["glidein_ends"]], 30, "its ad")
    assert pilot[0]["name"] == lab.fqdn("pilot") and pilot[0]["glidein_ends"] > time.strftime("%FT%T")
    assert "Glideins" in k("reboot", "pilot", "--yes", status=2).stderr
    assert lab.fqdn("pilot") not in k.json("upgrade", "--dry-run")["hosts"]

    until(lambda: dag.nodes["A"].evictions and not lab.daemons("pilot"), 120, "the glidein to end")
    k("roll", "mark", "all", "--yes")
    assert overruns.starts == 0 and dag.pre_runs("A") == 1

    k("retry-glidein-nodes", "--yes")
    until(lambda: dag.pre_runs("A") == 2, 60, "RETRY to fire")
    assert not overruns.events("009")
