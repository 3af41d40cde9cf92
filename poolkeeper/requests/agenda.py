"""Windows as a front door: the request that each makes, and the list of what is coming."""

import time
from collections.abc import Iterator, Mapping

from msgspec import Struct

from poolkeeper import windows
from poolkeeper.engine.model.records import Freeze
from poolkeeper.engine.model.run import Request
from poolkeeper.errors import Refused
from poolkeeper.requests import grammar
from poolkeeper.requests.handler import make_request
from poolkeeper.requests.rights import Caller
from poolkeeper.sections import Config, Window
from poolkeeper.values import Time, clock, iso
from poolkeeper.windows.schedule import YEAR

SHOWN_OF_EACH = 10


class OpeningView(Struct):
    """`frozen_by` names the freezes that cover some of it."""

    name: str
    start: str
    end: str
    freeze: bool
    run: str | None
    frozen_by: list[str]


class FreezeView(Struct):
    by: str
    reason: str
    until: str | None


def freeze_view(freeze: Freeze | None) -> FreezeView | None:
    return FreezeView(freeze.by, freeze.reason, iso(freeze.until)) if freeze else None


def freeze_lines(freezes: Mapping[str, Freeze | None]) -> list[str]:
    """Of the freeze that a person has declared in each pool, if any."""
    return [f"Pool {pool} is {freeze}." for pool, freeze in freezes.items() if freeze]


def caller_of(name: str) -> Caller:
    """Whoever writes the config is an administrator."""
    return Caller(f"window:{name}", "admin", "window")


def request_of(name: str, window: Window) -> Request:
    workflow, arguments = grammar.parse_configured(window.run or "")
    if arguments.keys() & {"at", "window"}:
        raise Refused("A window's run takes neither --at nor --window.")
    return make_request(workflow, {"reason": f"window {name}", **arguments, "window": name}, caller_of(name))


def problems(config: Config) -> Iterator[str]:
    for name, window in config.windows.items():
        try:
            if window.run is not None:
                request_of(name, window)
        except Refused as refusal:
            yield f"Window {name} cannot start its run: {refusal}"


def listing(config: Config, since: str | None, until: str | None, pool: str | None) -> list[OpeningView]:
    try:
        start, end = (
            time.time() if since is None else Time.parse(since),
            None if until is None else Time.parse(until),
        )
    except ValueError as error:
        raise Refused(f"{error}.") from None
    if end is None:
        found = windows.coming(config, start, start + YEAR, SHOWN_OF_EACH, pool)
    elif end <= start:
        raise Refused(f"--to must be later than {Time(start)}.")
    else:
        found = windows.openings(config, start, end, pool)
    return [describe(config, opening, pool) for opening in found]


def describe(config: Config, opening: windows.Opening, pool: str | None) -> OpeningView:
    window = config.windows[opening.name]
    freezes = windows.of_pool(config, window.pool or pool).items() if not opening.freeze else ()
    near = (windows.open_or_next(name, each, opening.start) for name, each in freezes if each.freeze)
    frozen_by = [freeze.name for freeze in near if freeze and freeze.start < opening.end]
    start, end = str(Time(opening.start)), str(Time(opening.end))
    return OpeningView(opening.name, start, end, opening.freeze, window.run, frozen_by)


def rows(listed: list[OpeningView]) -> list[tuple[str, ...]]:
    def what(each: OpeningView) -> str:
        frozen = f" (frozen by {', '.join(each.frozen_by)})" if each.frozen_by else ""
        return "freeze" if each.freeze else (each.run or "open to requests") + frozen

    return [
        ("WINDOW", "OPENS", "CLOSES", "WHAT"),
        *(
            (each.name, clock(Time.parse(each.start)), clock(Time.parse(each.end)), what(each))
            for each in listed
        ),
    ]
