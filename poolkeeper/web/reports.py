"""Routes that tell users what is coming, and administrators what has been."""

import time
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from poolkeeper.requests.metering import last_reading
from poolkeeper.requests.notice import Notice, notice
from poolkeeper.requests.report import Report, report, report_up_to, span_of
from poolkeeper.web.answers import answer
from poolkeeper.web.openapi import documented
from poolkeeper.web.questions import MaxAge
from poolkeeper.web.site import TheHandler, TheSite, signed_in

router = APIRouter(dependencies=[Depends(signed_in)])


@router.get("/notice", **documented(Notice))
def show_notice(site: TheSite, handler: TheHandler, owner: str | None = None) -> Response:
    """Tell of current and coming maintenance, and what it means for an owner's jobs."""
    return answer(notice(site.config, handler.ledger, owner, lambda: handler))


@router.get("/report", **documented(Report))
def show_report(
    site: TheSite,
    handler: TheHandler,
    start: Annotated[str | None, Query(alias="from")] = None,
    to: str | None = None,
    max_age: MaxAge = 0,
) -> Response:
    """Say what ran, what it cost, what is held, and what needs a person. By default, for the last day."""
    span, reading = span_of(start, to), last_reading(handler.ledger)
    if max_age and reading and reading.time >= time.time() - max_age:
        return answer(report_up_to(site.config, handler.ledger, reading, *span))
    return answer(handler.ask(report, *span))
