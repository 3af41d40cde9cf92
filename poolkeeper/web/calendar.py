"""Routes that tell of maintenance windows."""

import time
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from msgspec import Struct

from poolkeeper import windows
from poolkeeper.requests import agenda
from poolkeeper.requests.outages import announced_outages
from poolkeeper.web.answers import answer
from poolkeeper.web.openapi import documented
from poolkeeper.web.site import Secret, TheSite, signed_in, throttle_by_address

router = APIRouter()


class Windows(Struct):
    windows: list[agenda.OpeningView]


@router.get("/api/v1/windows", dependencies=[Depends(signed_in)], **documented(Windows))
def list_windows(
    site: TheSite,
    start: Annotated[str | None, Query(alias="from")] = None,
    to: str | None = None,
    pool: str | None = None,
) -> Response:
    """List the openings in a span of time, or each window's next ten."""
    config = site.config
    return answer(Windows(agenda.listing(config, start, to, pool and config.choose_pool(pool))))


@router.get("/windows.ics", **documented("text/calendar"))
def feed(site: TheSite, request: Request, secret: Secret, token: str = "") -> Response:
    """Windows and outages, as iCalendar. Calendars send no headers, so a calendar token may be in the URL."""
    if site.bearer_of(token, calendar_only=True):
        throttle_by_address(site, request)
    else:
        signed_in(site, request, secret)
    outages = {
        f"outage-{run.id}-{run.created:.0f}": windows.Opening(
            f"outage of pool {run.pool}", times.start, times.end
        )
        for ledger in site.ledgers(None)
        for run, times, _ in announced_outages(ledger)
    }
    return Response(windows.feed(site.config, time.time(), outages), media_type="text/calendar")
