"""Runs the hooks' `after` on hosts that a rolling run has given back unchanged, as when its window closes.

Such a lane takes no step until its next turn, which may be weeks off. So this only starts the command. Its
marker on the host keeps it to once, and the lane's next step, or the end of the run, looks at how it went.
"""

from contextlib import suppress

from poolkeeper.engine.host import Batch, Host
from poolkeeper.engine.model.lane import Lane
from poolkeeper.engine.pool import Pool
from poolkeeper.errors import Trouble
from poolkeeper.steps.commands import marker
from poolkeeper.steps.hooks import left_over

TICK = 3.0


class AfterHookStarter:
    def __init__(self, pool: Pool, worker: str) -> None:
        self.pool, self.ledger, self.worker = pool, pool.ledger, worker
        self.started: set[tuple[str, str]] = set()

    def tick(self) -> float:
        if any(hook.on == "hosts" for hook in self.pool.config.hooks.values()) and self.ledger.leads(
            self.worker
        ):
            for run in self.ledger.unfinished_runs():
                if run.scope == "rolling" and run.phase == "work":
                    lanes = list(filter(is_given_back, self.ledger.lanes(run.id).values()))
                    self.pool.each(self.start_hooks, Batch(self.pool, lanes, run).hosts)
        return TICK

    def start_hooks(self, host: Host) -> None:
        with suppress(Trouble):  # The next tick tries again.
            for hook in reversed(host.config.hooks):
                after = left_over(host, hook)
                if after and after.command(host):
                    command = host.name, marker(host, after.name(host))
                    if command not in self.started:
                        after.launch(host)
                        self.started.add(command)


def is_given_back(lane: Lane) -> bool:
    is_idle = lane.state == "skipped" or (lane.state == "pending" and lane.step == 0)
    return is_idle and not lane.is_out and lane.notes.hooked
