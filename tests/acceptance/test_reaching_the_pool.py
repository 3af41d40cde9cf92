"""The ways from a worker to its pool: the collector, the daemons' sockets, tokens, and ssh by a bastion."""

import json
import sys
import time
from collections import Counter

from sandbox import Host, until
from sandbox.delay import add_delay

AT_ONCE = """
import json, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from poolkeeper.config import ConfigFile
from poolkeeper.errors import Trouble
from poolkeeper.pool.machine import Machine
from poolkeeper.pool.ssh.shell import Shell

def log_in(name):
    try:
        return shell.script(Machine(name), "echo ran >>/shared/logins; echo ok").strip()
    except Trouble as trouble:
        return str(trouble)

shell = Shell(ConfigFile(Path(sys.argv[1])))
print(json.dumps(list(ThreadPoolExecutor(64).map(log_in, sys.argv[2:]))))
"""


def sockets_held(lab):
    """By the processes on the admin host that call the bindings."""
    script = """
        for process in /proc/[0-9]*; do
          [ $process/ns/net -ef /proc/self/ns/net ] &&
            grep -qa poolkeeper.pool.condor.[c]hildren $process/cmdline &&
            ls -l $process/fd | grep -c socket:
        done; true"""
    return [int(count) for count in lab.on_admin("bash", "-c", script).split()]


def test_asking_hosts_again_and_again_leaves_no_socket_open(new_lab, keeper):
    lab = new_lab(workers=1)
    k = keeper(lab)
    for _ in range(5):
        k("status")
    k("doctor")

    # Each has the one that its orders come by, and the parent's.
    assert max(sockets_held(lab)) <= 3


def test_a_first_run_just_after_a_collector_restart_waits_for_the_whole_pool(new_lab, keeper):
    lab = new_lab(workers=2)
    k = keeper(lab)
    pid = lab.on("cm", "pidof condor_collector")
    time.sleep(2)  # With the 10 s that a master takes to restart it, the pool is clearly the older.
    lab.write("cm", "/etc/condor/config.d/30-interval.config", "COLLECTOR.MASTER_UPDATE_INTERVAL = 20")
    lab.on("cm", "condor_restart -daemon collector")

    def lists(*hosts):
        """A reconfig makes a master report at once."""
        for host in hosts:
            lab.on(host, "condor_reconfig", check=False)
        return len(lab.on("cm", "condor_status -master -af Machine", check=False).split()) == len(hosts)

    until(lambda: lab.on("cm", "pidof condor_collector", check=False) not in ("", pid), 60, "the restart")
    until(lambda: lists("cm", "ap", "wn001"), 60, "three hosts of four")
    assert "may be missing" in k("upgrade", "--dry-run", status=2).stderr
    assert "may be missing" in k("init", "--print").stderr
    findings = k.json("doctor")["findings"]
    assert [each["level"] for each in findings if "may be missing" in each["text"]] == ["warning"]

    until(lambda: lists(*lab.hosts), 30, "the last host")
    until(lambda: k("upgrade", "--dry-run", status=None).returncode == 0, 60, "the doubt to end", every=2)
    assert len(k.json("upgrade", "--dry-run")["hosts"]) == 4


def test_sixty_four_logins_at_once_get_through_a_stock_bastion(new_lab, keeper):
    lab = new_lab(workers=1, extra={"bastion": Host("spare")})
    jump = f"ProxyJump={lab.fqdn('bastion')}"
    k = keeper(lab, f'ssh.options = ["{jump}", "ControlPath=none"]\ntimeouts.ssh = "100s"')

    def log_in(*hosts):
        return json.loads(lab.on_admin(sys.executable, "-c", AT_ONCE, k.config_file, *map(lab.fqdn, hosts)))

    log_in("wn001")  # So that the hosts' keys are known.
    assert Counter(log_in(*["wn001"] * 64)) == {"ok": 64}
    assert len((lab.shared / "logins").read_text().split()) == 65

    lab.on("wn001", "systemctl stop ssh.socket ssh")
    before = lab.on("bastion", "journalctl -u ssh | grep -c Accepted")
    (said,) = log_in("wn001")
    assert said.startswith("ssh: ")
    assert int(lab.on("bastion", "journalctl -u ssh | grep -c Accepted")) == int(before) + 1


def doctor_on(lab, keeper, host, settings):
    """Why a host denies a new worker in its own network, which has these HTCondor settings."""
    config = keeper.folder / "condor_config"
    # The bindings would otherwise decline FS with daemons as old as 23.9, and the test needs it to work.
    config.write_text(
        f"COLLECTOR_HOST = {lab.fqdn('cm')}\nSEC_FS_ENFORCE_CHANNEL_BINDING = False\n{settings}"
    )
    beside = ["nsenter", f"--net=/run/netns/poolkeeper-{lab.name}-{host}", "env", f"CONDOR_CONFIG={config}"]
    command = [sys.executable, "-m", "poolkeeper", "--config", keeper.config_file, "doctor", host, "--json"]
    findings = json.loads(lab.on_admin(*beside, *command, check=False))["findings"]
    return [f"{each['text']} {each['fix']}" for each in findings if each["subject"] == "authorization"]


def test_a_token_is_advised_and_used_before_the_unix_account(new_lab, keeper):
    lab = new_lab(workers=1)
    k = keeper(lab)

    (folder := k.folder / "fs").symlink_to(lab.shared / "fs")
    lab.on("cm", f"mkdir -m 1777 /shared/fs && mkdir -m 755 {k.folder} && ln -s /shared/fs {folder}")

    def tokens(place):
        return f"SEC_TOKEN_DIRECTORY = {place}\nSEC_TOKEN_SYSTEM_DIRECTORY = {place}"

    def allow(*users):
        """The worker and the central manager share a folder, which is all that FS asks."""
        identities = ", ".join(f"{user}@{lab.name}.test" for user in users)
        settings = f"FS_LOCAL_DIR = {folder}\nALLOW_ADMINISTRATOR = {identities}"
        lab.write("cm", "/etc/condor/config.d/30-access.config", settings)
        lab.on("cm", "systemctl reload condor")

    (others := k.folder / "tokens").mkdir(mode=0o700)
    (advice,) = doctor_on(lab, k, "cm", tokens(others))
    assert "token" in advice and "unmapped" not in advice

    allow("admin")
    assert doctor_on(lab, keeper(lab), "cm", tokens(lab.folder / "admin/tokens")) == []

    allow("root", "condor")  # HTCondor 25 knows root by the second name.
    (others / "other").touch(mode=0o600)
    (others / "other").write_text(
        lab.on("cm", "_CONDOR_TRUST_DOMAIN=other.test condor_token_create -identity admin@other.test")
    )
    assert doctor_on(lab, keeper(lab), "cm", tokens(others)) == []


def test_a_host_that_is_20_ms_away_is_restarted(new_lab, keeper):
    lab = new_lab(workers=1)
    add_delay(lab, 0.02)
    before = lab.on("wn001", "pgrep -x condor_startd")
    keeper(lab)("restart", "wn001", "--prove", "none", "--yes")

    assert lab.on("wn001", "pgrep -x condor_startd") != before
