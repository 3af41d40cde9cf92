"""What rules cost a worker on a simulated pool, and how soon they close a host of a real one.

Run it as: scripts/as-root python -m benchmarks.rules [cost] [delay]
"""

import sys
import time
from itertools import count, cycle, islice
from statistics import median

from benchmarks.scale import cpu_seconds, running
from poolkeeper.config import ConfigFile
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.pool.condor.job import JobStart
from poolkeeper.requests import alerting
from poolkeeper.requests.compliance import compliance
from poolkeeper.rules.alertmanager import Alert, Notification
from poolkeeper.service import redis_url
from sandbox import Keeper, Lab, jobs, until
from sandbox.simulated import Site
from sandbox.simulated.site import ADMIN

HOSTS, BEHIND, WATCHING = 10_000, 1000, 120
JOBS_A_SECOND = 50  # What 32 cores a host get through, if a job takes about two hours.
RULES = """
windows.never = {cron = "0 0 1 1 *", timezone = "UTC", duration = "1m"}
rules.old-condor = {constraint = "old", run = "rolling-upgrade", window = "never", within = "400d"}
rules.disk = {alert = {alertname = "DiskFailing"}, offline = true}
rules.black-holes = {black_hole = true, offline = true}
"""
REAL_RULES = """
healing.max_held = "100%"
rules.disk = {alert = {alertname = "DiskFailing"}, offline = true}
rules.black-holes = {black_hole = true, offline = true, run = "repair mend"}
"""
ROUNDS = 3
BREAK = "echo 'USER_JOB_WRAPPER = /bin/false' >/etc/condor/config.d/50-broken.config"
MEND = {"mend": "rm /etc/condor/config.d/50-broken.config"}


def share_of_a_core(site: Site) -> float:
    """While jobs come and go, of which one in twenty fails."""
    hosts, numbers, before = cycle(site.pool.execute), count(), cpu_seconds(site)
    for _ in range(WATCHING):
        time.sleep(1)
        for host, number in zip(islice(hosts, JOBS_A_SECOND), numbers, strict=False):
            trouble, now = "exit status 1" * (number % 20 == 0), time.time()
            start = JobStart(
                f"user{number % 30}", "fit", host.name, now - 900, 900, False, trouble, f"1.{number}"
            )
            site.pool.attempts.append(start)
    return (cpu_seconds(site) - before) / WATCHING


def cost() -> None:
    with running(HOSTS) as site:
        for host in site.pool.execute[:BEHIND]:
            host.files.add("old")
        site.configure(RULES)
        until(site.ledger.unfinished_runs, 120, "the remedy to be requested")
        load = share_of_a_core(site)
        behind = compliance(site.config.current(), site.ledger, "old-condor").rules[0].hosts
        print(f"Three rules on {HOSTS} hosts, {len(behind)} of them behind: {load:.1%} of a core, with Redis")


def closed_at(lab: Lab, host: str) -> float:
    """By its startd's own word. The sandbox's hosts share this machine's clock."""
    ad = 'condor_status -pool "$(head -1 $(condor_config_val STARTD_ADDRESS_FILE))" -long | sed "/^$/q"'
    is_closed = f"[ $({ad} | grep -cE '^PoolkeeperGate[^ ]* = [(]|^PoolkeeperTerm') -ge 2 ]"
    return float(lab.on(host, f"until {is_closed}; do sleep 0.1; done; date +%s.%N"))


def alert_delay(lab: Lab, keeper: Keeper, host: str) -> float:
    """From just before the notification is stored."""
    config = ConfigFile(keeper.config_file).current()
    alert = Alert({"alertname": "DiskFailing", "instance": f"{host}:9100"})
    ledger, began = Ledger(redis_url(config), "main"), time.time()
    alerting.take(config, [ledger], ADMIN, Notification([alert]))
    return closed_at(lab, host) - began


def black_hole_delay(lab: Lab, host: str) -> float:
    lab.on(host, BREAK)
    began = time.time()
    return closed_at(lab, host) - began


def delay() -> None:
    """Each host is closed for the first time, so it has yet to be given its standing term."""
    with Lab(workers=2 * ROUNDS, stock_costs=True) as lab, Keeper(lab, REAL_RULES, MEND) as keeper:
        keeper("status")
        jobs.stream(lab, at_once=12 * ROUNDS, seconds=15).wait_completed(4 * ROUNDS)
        delays = {
            "a black hole": [black_hole_delay(lab, host) for host in lab.workers[:ROUNDS]],
            "an alert": [alert_delay(lab, keeper, host) for host in lab.workers[ROUNDS:]],
        }
    for cause, seconds in delays.items():
        print(f"Closed for {cause}: {median(seconds):.1f} s at the median, {max(seconds):.1f} s at most")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["cost", "delay"]:
        {"cost": cost, "delay": delay}[name]()
