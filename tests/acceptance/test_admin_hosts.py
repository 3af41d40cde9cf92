"""Workers on two admin hosts, each with its own name, address and state folder, share one Redis."""

import json
import subprocess
import sys

from sandbox import Host, jobs, until
from tests.acceptance.judging import assert_upgraded, detached

ADMIN_HOSTS = ["admin1", "admin2"]
REDIS = "10.77.0.1"


def start_worker(lab, keeper, name):
    """It borrows the network of a spare host, so that cutting that host off cuts it off too."""
    home = keeper.folder / name
    home.mkdir(mode=0o700)
    config = home / "poolkeeper.toml"
    config.write_text(keeper.config_file.read_text().replace(str(keeper.state_dir), str(home)))
    config.chmod(0o600)
    apart = ["nsenter", f"--net=/run/netns/poolkeeper-{lab.name}-{name}", "unshare", "--uts"]
    named = ["sh", "-c", f'hostname {lab.fqdn(name)} && exec "$@"', "sh"]
    worker = [sys.executable, "-m", "poolkeeper", "--config", config, "worker"]
    with (home / "log").open("w") as log:
        subprocess.Popen(lab.admin(*apart, *named, *worker), stdout=log, stderr=log)  # It ends with the pool.
    until(lambda: '"working"' in (home / "log").read_text(), 120, f"the worker on {name}")


def events_logged(keeper, name):
    lines = (keeper.folder / name / "log").read_text().splitlines()
    return [json.loads(line) for line in lines if line.startswith("{")]


def test_two_admin_hosts_share_an_upgrade_and_one_finishes_it_when_the_other_is_cut_off(new_lab, keeper):
    lab = new_lab(workers=2, extra=dict.fromkeys(ADMIN_HOSTS, Host("spare")))
    before = {host: lab.daemons(host) for host in ("cm", "ap", *lab.workers)}
    diary = lab.shared / "diary"
    k = keeper(
        lab,
        f'redis_url = "redis://:secret@{REDIS}"\nhooks.note.before = "hostname >>{diary}; sleep 6"',
        commands={"install": "hostname -s >>/shared/installs; copy-binaries"},
    )
    subprocess.Popen(lab.admin("redis-server", "--bind", REDIS, "--requirepass", "secret", "--dir", k.folder))
    for name in ADMIN_HOSTS:
        start_worker(lab, k, name)
    job = jobs.plain(lab).wait_running()

    run = detached(k, "upgrade")
    until(lambda: "1 job" in k("show", run, "--json").stdout, 120, "the run to wait", every=1)
    assert all(any(event.get("step") for event in events_logged(k, name)) for name in ADMIN_HOSTS)
    leader = lab.on_admin("redis-cli", "-h", REDIS, "-a", "secret", "GET", "poolkeeper:main:loop")
    lab.cut(leader.partition(".")[0])
    job.finish()
    k("watch", run)

    assert_upgraded(lab, before)
    assert sorted((lab.shared / "installs").read_text().split()) == sorted(before)
    assert len(diary.read_text().split()) == 1 and job.evictions == 0
