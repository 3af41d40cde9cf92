"""The disruptive workflows, as an administrator would type them, and how to tell that each did its work."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sandbox.sites.judge import lasting
from sandbox.sites.trial import Trial

SEVERAL_MATCHMAKING_CYCLES = 8


@contextmanager
def other_build(trial: Trial) -> Iterator[None]:
    """A pool that has been upgraded already goes back, since there are only two builds."""
    lab = trial.lab
    name, build = (
        ("new", lab.new_build) if lab.installed_build("cm") == lab.old_build else ("old", lab.old_build)
    )
    (lab.shared / "build").write_text(name)
    yield
    running = {each for host in trial.site.hosts for each in lab.builds(host).values()}
    trial.expect(running == {build}, f"every daemon runs the {name} build")


@contextmanager
def changing(trial: Trial, look: Callable[[str], str], what: str) -> Iterator[None]:
    before = {host: look(host) for host in trial.site.hosts}
    yield
    for host, was in before.items():
        trial.expect(look(host) != was, f"{host} {what}")


def over_every_host(trial: Trial, *command: str) -> None:
    """With `all`, the access points would go last, when no job is left to lose there."""
    trial.run(*command, *trial.site.access_points, *trial.site.managers)
    trial.fill()
    trial.run(*command, *trial.site.execute_hosts)


def upgrade(trial: Trial) -> None:
    with other_build(trial):
        trial.run("upgrade")


def self_restart(trial: Trial) -> None:
    with other_build(trial):
        trial.run("upgrade", "--self-restart")


def rolling_upgrade(trial: Trial) -> None:
    with other_build(trial):
        over_every_host(trial, "rolling-upgrade")


def shutdown(trial: Trial) -> None:
    trial.run("shutdown")
    trial.expect(all(trial.lab.daemons(host) == {"master"} for host in trial.site.hosts), "only masters run")
    trial.run("start")


def vacate(trial: Trial) -> None:
    trial.run("vacate", *trial.site.open_hosts)


def reboot(trial: Trial) -> None:
    with changing(trial, trial.lab.boot_id, "has rebooted"):
        over_every_host(trial, "reboot")


def restart(trial: Trial) -> None:
    def master_starts(host: str) -> str:
        return trial.lab.on(host, "grep 'STARTING UP' /var/log/condor/MasterLog")

    with changing(trial, master_starts, "has restarted"):
        over_every_host(trial, "restart")


def roll(trial: Trial) -> None:
    patched = trial.lab.shared / "patched"
    patched.write_text("")
    over_every_host(trial, "roll", "patch")
    trial.expect(
        sorted(patched.read_text().split()) == sorted(trial.site.hosts), "each host was patched once"
    )


def offline(trial: Trial) -> None:
    hosts = trial.site.access_points + trial.site.open_hosts
    trial.run("offline", *hosts, "--reason", "a bad switch")
    short = trial.site.short_jobs()
    time.sleep(SEVERAL_MATCHMAKING_CYCLES)
    for host, job in short.items():
        trial.expect(not job.starts, f"{host} starts no job while it is offline")
    trial.run("online", *hosts)
    stuck = lasting(lambda: (host for host, job in short.items() if not job.succeeded))
    trial.expect(not stuck, f"the jobs that waited for {', '.join(stuck)} have run")


def reconfig(trial: Trial) -> None:
    trial.run("reconfig", "all", "--set", "CLAIM_WORKLIFE=1234")
    for host in trial.site.open_hosts:
        live = trial.lab.on(host, "condor_config_val -startd CLAIM_WORKLIFE")
        trial.expect(live == "1234", f"the startd of {host} has the setting")
    trial.run("reconfig", "all", "--unset", "CLAIM_WORKLIFE")


WORKFLOWS = {
    "upgrade": upgrade,
    "offline": offline,
    "reboot": reboot,
    "self-restart": self_restart,
    "reconfig": reconfig,
    "restart": restart,
    "shutdown": shutdown,
    "rolling-upgrade": rolling_upgrade,
    "vacate": vacate,
    "roll": roll,
}
