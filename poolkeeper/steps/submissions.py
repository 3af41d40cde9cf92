"""Closing an access point's queue to new jobs."""

import time

from poolkeeper.engine.host import Host
from poolkeeper.engine.model.desired_state import Hold
from poolkeeper.engine.model.run import Request
from poolkeeper.engine.step import Done, Verdict
from poolkeeper.errors import Fault, Trouble
from poolkeeper.pool.condor.backlog import Backlog
from poolkeeper.steps.gate import Held
from poolkeeper.steps.soundness import require_sound_config
from poolkeeper.values import clock


class QueueHeld(Held, frozen=True):
    """The access point refuses new submissions."""

    def new_hold(self, request: Request) -> Hold:
        return Hold(request.by, request.reason, time.time(), refuses_submissions=True)

    def check(self, host: Host) -> Verdict:
        if isinstance(verdict := super().check(host), Done):
            host.remark(forecast(host))
        return verdict

    def rehearse(self, host: Host) -> Verdict:
        if schedds := host.running("SCHEDD"):
            require_sound_config(host, "gate", schedds)
        host.remark(forecast(host))
        return Done()


def backlog_of(host: Host) -> Backlog:
    if not (schedds := [daemon.address for daemon in host.running("SCHEDD").values()]):
        raise Fault("its schedd is not running")
    found: Backlog = host.condor.query("forecast.backlog", schedds, host.config.jobs)
    return found


def forecast(host: Host) -> str:
    try:
        backlog = backlog_of(host)
    except Trouble as trouble:
        return f"Its queue is not known: {trouble}."
    if backlog.is_empty:
        return "Its queue is empty."
    end = (
        f"That should be done by {clock(backlog.ends)}."
        if backlog.ends
        else "Its end cannot be forecast yet."
    )
    held = " Held jobs stay until they are released or removed." if backlog.held else ""
    return f"Left in its queue: {backlog}. {end}{held}"
