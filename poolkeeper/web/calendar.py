"""Routes that tell of maintenance windows and outages."""

import time
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from msgspec import Struct

from poolkeeper import windows
from poolkeeper.requests import agenda
from poolkeeper.requests.outages import AnnouncedOutage, announced_outages
from poolkeeper.requests.views import RunView, in_brief, run_summary
from poolkeeper.values import Time
from poolkeeper.web.answers import answer
from poolkeeper.web.openapi import documented
from poolkeeper.web.site import Secret, TheHandler, TheSite, signed_in, throttle_by_address

router = APIRouter()


class Windows(Struct):
    """`problems` say why a window cannot start its run. `freeze` is the one that a person has declared."""

    windows: list[agenda.OpeningView]
    problems: list[str]
    freeze: agenda.FreezeView | None


class OutageView(Struct):
    """Jobs with no limit stop starting at `unlimited_until`, and all must have ended by `close_at`."""

    run: RunView
    hosts: str
    count: int
    unlimited_until: str
    vacate_at: str
    close_at: str
    start: str
    end: str


class Outages(Struct):
    outages: list[OutageView]


@router.get("/api/v1/windows", dependencies=[Depends(signed_in)], **documented(Windows))
def list_windows(
    site: TheSite,
    start: Annotated[str | None, Query(alias="from")] = None,
    to: str | None = None,
    pool: str | None = None,
) -> Response:
    """List the openings in a span of time, or each window's next ten."""
    config = site.config
    listed = agenda.listing(config, start, to, pool and config.choose_pool(pool))
    freeze = site.handler(pool).ledger.freeze() if pool or len(config.pool_names) == 1 else None
    return answer(Windows(listed, list(agenda.problems(config)), agenda.freeze_view(freeze)))


@router.get("/api/v1/outages", dependencies=[Depends(signed_in)], **documented(Outages))
def list_outages(handler: TheHandler) -> Response:
    """List the outages that are announced and not over, the soonest first."""
    return answer(Outages(list(map(outage_view, announced_outages(handler.ledger)))))


def outage_view(outage: AnnouncedOutage) -> OutageView:
    run, times, hosts = outage
    moments = times.unlimited_until, times.vacate_at, times.close_at, times.start, times.end
    return OutageView(run_summary(run), in_brief(hosts), len(hosts), *(str(Time(each)) for each in moments))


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
