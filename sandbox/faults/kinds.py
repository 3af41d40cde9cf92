"""The faults. Each strikes at once, and returns what puts it right."""

import resource
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from redis import RedisError

from poolkeeper.errors import Refused
from poolkeeper.workers.app import publish
from sandbox.faults.scenario import Scenario
from sandbox.faults.worker import CLOCK_AHEAD, CLOCK_BACK

TAKEOVER = 12
Mend = Callable[[], object]
FAULTS: dict[str, Callable[[Scenario], Mend]] = {}


def fault(strike: Callable[[Scenario], Mend]) -> None:
    FAULTS[strike.__name__.replace("_", " ")] = strike


def set_for_a_while(target: object, name: str, value: object) -> Mend:
    before = getattr(target, name)
    setattr(target, name, value)
    return partial(setattr, target, name, before)


@fault
def worker_killed(trial: Scenario) -> Mend:
    trial.caller.kill()
    return trial.rig.revive


@fault
def worker_frozen(trial: Scenario) -> Mend:
    trial.caller.send_signal(signal.SIGSTOP)
    return partial(trial.caller.send_signal, signal.SIGCONT)


@fault
def command_held_up(trial: Scenario) -> Mend:
    """A worker freezes just before it sends one, until well after another has taken over."""
    wake = trial.pool.freeze_before(lambda call: call[0] == "send")

    def wake_late() -> None:
        time.sleep(TAKEOVER)
        wake()

    return wake_late


@fault
def redis_killed(trial: Scenario) -> Mend:
    trial.rig.redis.kill()
    return trial.rig.revive


@fault
def redis_frozen(trial: Scenario) -> Mend:
    trial.rig.redis.send_signal(signal.SIGSTOP)
    return partial(trial.rig.redis.send_signal, signal.SIGCONT)


@fault
def redis_disk_full(trial: Scenario) -> Mend:
    """Its append-only file can grow only a little more, so the last write is torn."""
    redis = trial.rig.redis
    with suppress(OSError):
        files = trial.rig.folder.glob("appendonlydir/*.incr.aof")
        size = max(file.stat().st_size for file in files) + trial.random.randrange(3000)
        resource.prlimit(redis.pid, resource.RLIMIT_FSIZE, (size, size))

    def make_room() -> None:
        redis.kill()
        redis.wait()
        trial.rig.revive()

    return make_room


@fault
def admin_host_restarted(trial: Scenario) -> Mend:
    for process in (trial.rig.redis, *trial.rig.workers):
        process.kill()
    return trial.rig.revive


@fault
def messages_repeated(trial: Scenario) -> Mend:
    """Each chain now under way is delivered again at once, and once more late."""
    ledger, chains = trial.rig.ledger, []
    with suppress(RedisError):
        chains = [(ticket, ledger.plan(ticket.run)) for ticket in ledger.tickets().values()]

    def deliver() -> None:
        for ticket, plan in chains:
            publish(trial.rig.app, ticket, plan)

    deliver()
    return deliver


@fault
def host_cut_off(trial: Scenario) -> Mend:
    return set_for_a_while(trial.victim, "cut", True)


@fault
def host_frozen(trial: Scenario) -> Mend:
    return set_for_a_while(trial.victim, "frozen", True)


@fault
def host_crashed(trial: Scenario) -> Mend:
    host = trial.victim
    host.power_off()
    trial.crashed.add(host.name)
    return lambda: trial.pool.later(0, host.boot)


@fault
def collector_down(trial: Scenario) -> Mend:
    return set_for_a_while(trial.pool, "collector_answers", False)


@fault
def ssh_dropped(trial: Scenario) -> Mend:
    """The next command reaches its host, and the connection drops before the reply."""
    host, seconds = trial.victim, trial.random.choice([0.3, 3, 7])

    def drop() -> None:
        host.ssh_works = False
        trial.pool.later(seconds, partial(setattr, host, "ssh_works", True))

    trial.pool.when("ran", drop, host.name)
    return lambda: None


@fault
def token_revoked(trial: Scenario) -> Mend:
    return set_for_a_while(trial.pool, "denied", {"admin@sim.test"})


@fault
def clock_stepped(trial: Scenario) -> Mend:
    """By an hour either way, and later back again."""
    there, back = trial.random.sample([CLOCK_AHEAD, CLOCK_BACK], 2)
    workers = trial.rig.ready_workers()

    def step(direction: int) -> None:
        for worker in workers:
            worker.send_signal(direction)

    step(there)
    return partial(step, back)


def command(trial: Scenario, verb: str) -> None:
    for run in trial.runs:
        with suppress(RedisError, Refused):
            trial.rig.command(verb, run)


@fault
def paused(trial: Scenario) -> Mend:
    command(trial, "pause")
    return partial(command, trial, "resume")


@fault
def cancelled(trial: Scenario) -> Mend:
    if len(trial.runs) > 1:
        trial.given_up = time.time()
    command(trial, "cancel")
    return lambda: None
