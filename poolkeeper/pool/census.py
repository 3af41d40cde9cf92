"""Whether the collector lists the whole pool. It knows only the hosts that have reported since it started."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from poolkeeper.errors import Fault
from poolkeeper.pool.condor.facts import Ad
from poolkeeper.values import clock, span

INTERVAL, USUAL_INTERVAL = "MASTER_UPDATE_INTERVAL", 300
MARGIN = 10  # For a collector to follow its master, and for an update to arrive.
MISSING = "Some hosts may be missing"
UNCONFIRMED = f"{MISSING}: those known were listed by a collector that had just started."


Ask = Callable[..., Any]
"""Makes one of the calls in `condor.calls`."""


def doubt(ask: Ask, collectors: list[str], masters: list[Ad]) -> str:
    """Why some hosts may be missing, and until when. Empty if there is no sign of that."""
    if not (youngest := ask("youngest_collector", collectors)):
        return "" if looks_like_a_pool(masters) else f"{MISSING}: the collector has only just started."
    address, started, now = youngest
    # In a pool that boots as a whole, every host reports as soon as it starts.
    if looks_like_a_pool(masters) and all(ad.started >= started - MARGIN for ad in masters):
        return ""
    if (left := started + update_interval(ask, address) + MARGIN - now) < 0:
        return ""
    return (
        f"{MISSING}: the collector started {span(now - started)} ago, "
        f"and will have heard from them all only by {clock(time.time() + left + 59)}."  # Rounded up.
    )


def looks_like_a_pool(masters: list[Ad]) -> bool:
    """A central manager that has just been rebooted lists only itself."""
    has_execute_host = any("STARTD" in ad.daemons and "COLLECTOR" not in ad.daemons for ad in masters)
    return has_execute_host and any("SCHEDD" in ad.daemons for ad in masters)


def update_interval(ask: Ask, collector: str) -> int:
    """The other hosts cannot be asked, so the central manager's setting stands for theirs."""
    with suppress(Fault, ValueError):
        return int(ask("settings", collector, [INTERVAL])[INTERVAL])
    return USUAL_INTERVAL
