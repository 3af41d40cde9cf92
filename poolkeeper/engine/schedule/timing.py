"""What the clock lets a run do just now."""

from msgspec import Struct

from poolkeeper import windows
from poolkeeper.engine.model.plan import Plan
from poolkeeper.engine.model.records import Freeze
from poolkeeper.engine.model.run import Run
from poolkeeper.errors import Refused
from poolkeeper.sections import Config, Window
from poolkeeper.values import clock

MOST_OBSTACLES = 50


class Permit(Struct, frozen=True):
    """What a run may do just now.

    drain: Keep hosts closed. Otherwise those that only drain are reopened.
    close: Begin, or close further hosts of a rolling run.
    act: Evict jobs and change hosts. `opens` is when it next may.
    """

    drain: bool = True
    close: bool = True
    act: bool = True
    why: str = ""
    opens: float = 0


def barred(why: str, opens: float = 0) -> Permit:
    return Permit(drain=False, close=False, act=False, why=why, opens=opens)


def permit(config: Config, run: Run, plan: Plan, now: float, declared: Freeze | None = None) -> Permit:
    request = run.request
    if declared and heeds_freezes(run, plan):
        return barred(str(declared))
    if request.at is not None and now < request.at:
        return barred(f"waiting until {clock(request.at)}", request.at)
    try:
        known = windows.of_pool(config, run.pool)
        freezes = {name: each for name, each in known.items() if each.freeze and heeds_freezes(run, plan)}
        if freeze := freeze_at(freezes, now):
            return barred(frozen(freeze))
        if request.window is None:
            return Permit()
        if (window := known.get(request.window)) is None or window.freeze:
            return barred(f"waiting for window {request.window}, which is no longer in the config")
        # A hold drains nothing by itself, and would only come into force early.
        lead = 0 if not run.takes_hosts else plan.lead if window.lead is None else window.lead
        return within(request.window, window, freezes, lead, now)
    except Refused as refusal:
        return barred(f"waiting for a calendar that can be read: {refusal}")


def heeds_freezes(run: Run, plan: Plan) -> bool:
    """A freeze never keeps people from holding a bad host or turning a pool on, and power does not wait."""
    request = run.request
    if run.has_fixed_times:
        return False
    return not request.override_freeze and (
        request.is_scheduled or (run.takes_hosts and plan.turns_pool != "on")
    )


def freeze_at(freezes: dict[str, Window], moment: float) -> windows.Opening | None:
    near = (windows.open_or_next(name, freeze, moment) for name, freeze in freezes.items())
    return max(
        (each for each in near if each and each.start <= moment), key=lambda each: each.end, default=None
    )


def frozen(freeze: windows.Opening) -> str:
    way_round = "unless an admin requests it anew with --override-freeze"
    return f"waiting for freeze {freeze.name} to end, at {clock(freeze.end)}, {way_round}"


def within(name: str, window: Window, freezes: dict[str, Window], lead: float, now: float) -> Permit:
    """Hosts drain from `lead` before the first moment at which the window is open and no freeze is."""
    moment, why = now, ""
    for _ in range(MOST_OBSTACLES):
        if (opening := windows.open_or_next(name, window, moment)) is None:
            return barred(why or f"waiting for window {name}, which does not open again")
        moment = max(moment, opening.start)
        if freeze := freeze_at(freezes, moment):
            moment, why = freeze.end, why or frozen(freeze)
        elif moment == now:
            return Permit()
        elif now < moment - lead:
            return barred(why or f"waiting for window {name}, at {clock(moment)}", moment)
        else:
            return Permit(act=False, why=f"draining for window {name}, at {clock(moment)}", opens=moment)
    return barred(why)
