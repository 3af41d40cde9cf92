"""What must hold after every trial. It is read from the pool, and not from the ledger."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from sandbox.faults.scenario import Scenario
from sandbox.polling import until
from sandbox.simulated import SimulatedHost

VACATING = ("upgrade", "shutdown", "vacate")
RESTORING = 45  # The loop visits a host that it could not reach at most 20 s apart.


def broken(trial: Scenario) -> list[str]:
    with suppress(TimeoutError):
        until(lambda: not list(strays(trial)), RESTORING, "the hosts to be put right")
    return [*evictions(trial), *repeats(trial), *excess(trial), *strays(trial), *crashes(trial)]


def evictions(trial: Scenario) -> Iterator[str]:
    may_vacate = any(each.split()[0] in VACATING and "--jobs wait" not in each for each in trial.requests)
    log = trial.pool.log
    allowed = {e.detail for e in log if e.what == "vacating"} & trial.checkpointing if may_vacate else set()
    for each in log:
        if each.what == "evicted" and each.detail not in allowed:
            yield f"job {each.detail} was evicted from {each.host}"


def repeats(trial: Scenario) -> Iterator[str]:
    """A command that a crash cut short runs again only because a person asked for a retry."""
    log = trial.pool.log
    acts = Counter((e.host, e.detail or "a reboot") for e in log if e.what in ("ran", "rebooted"))
    for (host, act), times in acts.items():
        if times > 1 + (host in trial.crashed and trial.retries > 0):
            yield f"{host} had {act} {times} times"


def excess(trial: Scenario) -> Iterator[str]:
    """By cancelling one of two runs, a person takes over its failed hosts, and they stop counting."""
    out = set()
    for each in trial.pool.log if trial.max_out else ():
        if each.time > trial.given_up or (trial.bad_disk and each.host == trial.bad_disk.name):
            continue
        if each.what == "opened":
            out.discard(each.host)
        elif each.what == "closed":
            out.add(each.host)
            if len(out) > (trial.max_out or 0):
                yield f"{sorted(out)} were out at once"


def crashes(trial: Scenario) -> Iterator[str]:
    """Not a promise to the pool, but the engine's safety nets would hide a bug."""
    log = (trial.rig.folder / "worker.log").read_text(errors="replace")
    return (line[-300:] for line in log.splitlines() if '"exception": "Traceback' in line)


def strays(trial: Scenario) -> Iterator[str]:
    with trial.pool.lock:
        problems = {name: problem(trial, host) for name, host in trial.pool.hosts.items()}
    return (f"{name} {text}" for name, text in problems.items() if text)


def problem(trial: Scenario, host: SimulatedHost) -> str:
    reason = " ".join(files.gate.reason for files in host.dropins.values() if files.gate)
    if any(files.swap for files in host.dropins.values()):
        return "still has the setting that holds its daemons off"
    if host is trial.bad_disk and "bad-disk (ana)" not in reason:
        return "has lost a person's hold"
    if reason and "STARTD" in host.running and not host.closed:
        return "is held, and yet open"
    if any(f"(run {run})" in reason for run in trial.runs):
        return "is held by a run that succeeded" if trial.succeeded else ""
    is_back = set(host.running) == set(host.roles) if host is trial.bad_disk else host.as_found
    return "" if is_back else f"is neither as it was found nor held: it runs {sorted(host.running)}"
