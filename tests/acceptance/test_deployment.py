"""What a site does around the product: it runs docker-compose.yml's commands, and restores a backup.

`python -m sandbox.shipping` has the checks that are too slow for this suite.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

from sandbox import jobs, until
from tests.acceptance.judging import (
    assert_upgraded,
    detached,
    is_closed,
    our_files,
    running_daemons,
    wait_for_text,
)

ROOT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet"]
NOBODY = 65534


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory(prefix="pk-", dir="/tmp", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def install_from_wheel(home):
    source = home / "source"
    source.mkdir()
    wanted = [line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line.startswith("!")]
    subprocess.run(["cp", "-a", *wanted, source], cwd=ROOT, check=True)
    subprocess.run([*UV, "build", "--out-dir", home, source], check=True)
    # Resolved, since a link to it may lie in a home folder that the ordinary user cannot enter.
    subprocess.run([*UV, "venv", "--python", Path(sys.executable).resolve(), home / "venv"], check=True)
    # Copies, since the files are about to change owner.
    install = [*UV, "pip", "install", "--link-mode", "copy", "--python", home / "venv"]
    subprocess.run([*install, *home.glob("*.whl")], check=True)
    shutil.rmtree(source)


def test_the_compose_services_upgrade_a_pool(new_lab, home):
    install_from_wheel(home)
    lab = new_lab(workers=1)
    before = running_daemons(lab)

    def local(text):
        """What a container sees at its root is under `home`, and its peers are on loopback."""
        for path in ("/run/secrets", "/etc/poolkeeper", "/usr/local/etc", "/var/lib/poolkeeper", "/data"):
            text = text.replace(path, f"{home}{path}")
        text = text.replace("cm.example.org", lab.fqdn("cm")).replace(
            "dnf -y upgrade condor", "copy-binaries"
        )
        return text.replace("$$", "$").replace("redis://redis", "redis://127.0.0.1")

    files = {
        "run/secrets/redis_password": "p@ss/word\n",
        "run/secrets/ssh_key": (lab.folder / "admin/id").read_text(),
        "run/secrets/known_hosts": lab.on_admin("ssh-keyscan", *map(lab.fqdn, lab.hosts)) + "\n",
        "run/secrets/tokens/admin": (lab.folder / "admin/tokens/admin").read_text(),
        "usr/local/etc/redis/redis.conf": (ROOT / "config/redis.conf").read_text(),
        "data/empty": "",
    } | {
        f"etc/poolkeeper/{path.name}": local(path.read_text()) for path in (ROOT / "config/compose").iterdir()
    }
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
        (home / name).chmod(0o600)
    subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", home], check=True)

    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]

    def inside(service, command):
        environment = services[service].get("environment", {}) | {"HOME": home}
        settings = [local(f"{name}={value}") for name, value in environment.items()]
        user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        path = f"PATH={home}/venv/bin:{os.environ['PATH']}"
        return lab.admin(*user, "env", "-i", "-C", home, path, *settings, *map(local, command))

    for name, service in services.items():
        subprocess.Popen(inside(name, service["command"]))  # They end with the pool.
        health = inside(name, ["sh", "-c", service["healthcheck"]["test"]])
        until(lambda: not subprocess.run(health).returncode, 120, f"{name}'s health", every=1)  # noqa: B023

    subprocess.run(inside("server", ["poolkeeper", "upgrade", "--yes"]), check=True, timeout=200)

    assert_upgraded(lab, before)
    assert "ports" not in services["redis"] and "p@ss" not in lab.on_admin("ps", "-eo", "args")
    assert "NOAUTH" in lab.on_admin("redis-cli", "ping")


def test_a_ledger_from_mid_reboot_is_restored_to_a_pool_that_has_gone_on(new_lab, keeper):
    lab = new_lab(workers=2)
    k = keeper(lab)
    first, second = (jobs.plain(lab, host=host) for host in lab.workers)
    for job in (first, second):
        job.wait_running()
    run = detached(k, "reboot", *lab.workers, "--max-out", "2", "--prove", "none")
    until(lambda: all(is_closed(lab, host) for host in lab.workers), 120, "both hosts to drain")
    k("backup", path := str(k.folder / "ledger.backup"))

    old_boots = {host: lab.boot_id(host) for host in lab.workers}
    first.finish()
    later = jobs.plain(lab, host="wn001").wait_running(200)
    new_boot = lab.boot_id("wn001")
    wait_for_text(k, run, '"done"')
    k("offline", "wn002", "--reason", "bad disk")
    k("service", "stop")
    shutil.rmtree(k.state_dir)

    assert "finished with wn001" in k("restore", path).stdout
    second.finish()
    k("resume", run)
    k("watch", run)

    assert old_boots["wn001"] != new_boot == lab.boot_id("wn001") and later.running
    assert lab.boot_id("wn002") != old_boots["wn002"] and is_closed(lab, "wn002")
    assert "bad disk" in k("status", "wn002").stdout
    k("online", "wn002")
    assert not our_files(lab) and not any(job.evictions for job in (first, second, later))
