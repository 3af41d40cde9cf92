"""The units in config/systemd, set up as docs/deployment.md says, on a host that the run reboots."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from sandbox import Lab, jobs, until
from sandbox.shipping.judge import require_open, upgraded_meanwhile
from sandbox.shipping.packages import PYTHON, ROOT, build_wheel, install_debs, run

HOST = "wn002"
UNITS = "poolkeeper-worker@main poolkeeper-server"
CONFIG = """\
state_dir = "/var/lib/poolkeeper"
redis_url = "redis://localhost"
redis_password_file = "/etc/poolkeeper/redis.password"
worker_starts_at_boot = true

[commands]
install = "copy-binaries"
reboot = "systemctl reboot"

[ssh]
user = "ops"
sudo = true
"""


def check(folder: Path) -> Iterator[str]:
    with Lab(workers=2) as lab:
        try:
            yield from set_up_and_work(lab, folder)
        except Exception:
            print(lab.on(HOST, "journalctl -n 60 -u 'poolkeeper*' -u 'redis*'", check=False), file=sys.stderr)
            raise


def set_up_and_work(lab: Lab, folder: Path) -> Iterator[str]:
    install(lab, folder)
    await_services(lab)
    poolkeeper(lab, "doctor")
    yield f"Installed from the wheel on {HOST}. The worker and the server run, and doctor finds no problem."

    old_boots = {host: lab.boot_id(host) for host in lab.workers}
    job = jobs.plain(lab, host="wn001").wait_running()
    number = json.loads(poolkeeper(lab, f"reboot wn001 {HOST} --yes --detach --json"))["id"]
    until(lambda: "1 job" in poolkeeper(lab, f"show {number}"), 120, "wn001 to drain")
    lab.power_off(HOST)
    lab.power_on(HOST)
    await_services(lab)
    old_boots[HOST] = lab.boot_id(HOST)
    assert job.running and "1 job" in poolkeeper(lab, f"show {number}")
    yield "Its plug was pulled in mid-run. The units started at boot, and the run went on."

    job.finish()
    until(lambda: boot_id(lab) not in ("", old_boots[HOST]), 300, f"{HOST} to reboot")
    await_services(lab)
    new_boot = boot_id(lab)
    poolkeeper(lab, f"watch {number}")
    assert lab.boot_id("wn001") != old_boots["wn001"] and boot_id(lab) == new_boot and not job.evictions
    require_open(lab)
    assert jobs.plain(lab, host=HOST).wait_running().finish().succeeded
    yield "The run rebooted the worker's own host once, with its Redis, and finished."

    with upgraded_meanwhile(lab):
        poolkeeper(lab, "upgrade --yes")
    yield "The service upgraded the pool."

    poolkeeper(lab, "offline wn001 --reason disk")
    poolkeeper(lab, "backup /var/lib/poolkeeper/ledger.backup")
    lab.on(HOST, "systemctl stop redis-server && rm -r /var/lib/redis/* && systemctl start redis-server")
    await_services(lab)
    lab.on(HOST, f"systemctl stop {UNITS}")
    assert lab.on(HOST, f"systemctl is-failed {UNITS}", check=False).split() == ["inactive"] * 2
    until(lambda: not lab.on(HOST, "pgrep -u poolkeeper", check=False), 90, "the worker's idle ssh to end")
    poolkeeper(lab, "restore /var/lib/poolkeeper/ledger.backup")
    lab.on(HOST, f"systemctl start {UNITS}")
    await_services(lab)
    assert "disk" in poolkeeper(lab, "status wn001")
    poolkeeper(lab, "online wn001")
    require_open(lab)
    yield "Redis lost its data. The units stopped cleanly, and a backup brought a hold back."


def install(lab: Lab, folder: Path) -> None:
    """Debian 13 has an older Python, so the host gets a copy of this one."""
    install_debs(lab, [HOST], "redis-server")
    run(PYTHON, "-m", "pip", "wheel", "--wheel-dir", lab.shared / "wheels", build_wheel(folder))
    run("cp", "-a", PYTHON.parents[1], lab.shared / "python")
    run("cp", "-r", ROOT / "config", lab.shared / "config")
    files = {
        "/etc/poolkeeper/poolkeeper.toml": CONFIG,
        "/etc/poolkeeper/redis.password": "secret\n",
        "/home/poolkeeper/.condor/tokens.d/admin": (lab.folder / "admin/tokens/admin").read_text(),
        "/home/poolkeeper/.ssh/id_ed25519": (lab.folder / "admin/id").read_text(),
        "/home/poolkeeper/.ssh/known_hosts": lab.on_admin("ssh-keyscan", *map(lab.fqdn, lab.hosts)) + "\n",
    }
    lab.on(HOST, "useradd --system --create-home poolkeeper")
    for path, text in files.items():
        lab.write(HOST, path, text, 0o644 if path.endswith(".toml") else 0o600)
    script = f"""set -e
        chown -R poolkeeper: /home/poolkeeper /etc/poolkeeper/redis.password
        /shared/python/bin/{PYTHON.name} -m venv /opt/poolkeeper
        /opt/poolkeeper/bin/pip install --no-index --find-links /shared/wheels poolkeeper
        ln -s /opt/poolkeeper/bin/poolkeeper /usr/local/bin
        {{ cat /shared/config/redis.conf; echo 'requirepass secret'; }} >>/etc/redis/redis.conf
        systemctl restart redis-server
        cp /shared/config/systemd/* /etc/systemd/system
        systemctl enable --now {UNITS}"""
    lab.on(HOST, script, timeout=600)


def poolkeeper(lab: Lab, words: str, check: bool = True) -> str:
    return lab.on(HOST, f"sudo -u poolkeeper poolkeeper {words}", check, timeout=400)


def await_services(lab: Lab) -> None:
    health = "import urllib.request as web; web.urlopen('http://127.0.0.1:8765/healthz')"
    script = (
        f'sudo -u poolkeeper poolkeeper worker --check && /opt/poolkeeper/bin/python -c "{health}" && echo up'
    )
    until(lambda: lab.on(HOST, script, check=False) == "up", 120, "the worker and the server")


def boot_id(lab: Lab) -> str:
    """Nothing while the host is down."""
    return lab.on(HOST, "cat /proc/sys/kernel/random/boot_id", check=False)
