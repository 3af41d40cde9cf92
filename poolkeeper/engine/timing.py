"""What the clock lets a run do just now."""

from msgspec import Struct

from poolkeeper.config import Config
from poolkeeper.engine.plan import Plan
from poolkeeper.engine.records import Run
from poolkeeper.values import clock


class Permit(Struct, frozen=True):
    """Whether hosts may be closed, and whether anything disruptive may start. `opens` is when it next may."""

    drain: bool = True
    act: bool = True
    why: str = ""
    opens: float = 0


def permit(config: Config, run: Run, plan: Plan, now: float) -> Permit:
    at = run.request.at
    if at is not None and now < at:
        return Permit(drain=False, act=False, why=f"waiting until {clock(at)}", opens=at)
    return Permit()
