"""The audit trail as it grows, as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from redis import RedisError

from poolkeeper.engine.store.transaction import encode
from poolkeeper.requests import views
from poolkeeper.web.openapi import documented
from poolkeeper.web.site import Secret, Site, TheSite, signed_in

POLL = 0.25  # A blocking read would hold a thread for each listener, even after it has gone.
KEEP_ALIVE = 15

router = APIRouter(dependencies=[Depends(signed_in)])


@router.get("/events", **documented("text/event-stream"))
def events(
    site: TheSite,
    secret: Secret,
    run: int | None = None,
    last_event_id: Annotated[str | None, Header(pattern=r"^[0-9]{1,15}(-[0-9]{1,15})?$")] = None,
) -> Response:
    """Follow events from now, or from after Last-Event-ID. Each one's data is an EventView."""
    stream = follow(site, secret, run, last_event_id or site.ledger.end_of("events"))
    return StreamingResponse(stream, headers={"X-Accel-Buffering": "no"}, media_type="text/event-stream")


async def follow(site: Site, secret: str, run: int | None, position: str) -> AsyncIterator[str]:
    """Ends when the token is revoked or Redis goes. The client comes back with the last id that it saw."""
    spoke = float("-inf")
    with suppress(RedisError):
        while not site.stopping():
            news = await run_in_threadpool(site.ledger.events_after, position, 0)
            # After the read, so that nothing from after a revocation gets through.
            if await run_in_threadpool(site.bearer_of, secret) is None:
                return
            if time.monotonic() - spoke > KEEP_ALIVE:
                spoke = time.monotonic()
                yield ": listening\n\n"
            for position, event in news:
                if run in (None, event.run):
                    yield f"id: {position}\ndata: {encode(views.event_view(event))}\n\n"
            await asyncio.sleep(0 if news else POLL)
