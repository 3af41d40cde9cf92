"""Routes that tell how a run is getting on."""

from fastapi import APIRouter, Depends, Response

from poolkeeper.requests import course, forecast, timeline
from poolkeeper.web.answers import answer
from poolkeeper.web.openapi import documented
from poolkeeper.web.site import TheSite, signed_in

router = APIRouter(dependencies=[Depends(signed_in)])


@router.get("/runs/{number}/timeline", **documented(timeline.Timeline))
def show_timeline(site: TheSite, number: int) -> Response:
    """Show a run's plan, how far its hosts have come, and its latest events."""
    return answer(timeline.of(site, site.ledger.run(number)))


@router.get("/runs/{number}/course", **documented(course.Course))
def show_course(site: TheSite, number: int) -> Response:
    """Show when each host of a run was out of service, and how their cores were used."""
    run = site.ledger.run(number)
    return answer(course.of(site.handler(run.pool).ledger, run))


@router.get("/runs/{number}/forecast", **documented(forecast.Forecast))
def show_forecast(site: TheSite, number: int) -> Response:
    """Say when a run may end, and list the jobs that it waits for."""
    return answer(site.handler(site.ledger.run(number).pool).ask(forecast.forecast, number))
