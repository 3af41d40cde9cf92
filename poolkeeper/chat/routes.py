"""What the server mounts."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, FastAPI

from poolkeeper.chat.cards import Cards
from poolkeeper.chat.platform import Platform
from poolkeeper.chat.reception import Reception
from poolkeeper.requests.handlers import RequestHandlers
lazy from poolkeeper.chat.mattermost import Mattermost
lazy from poolkeeper.chat.slack import Slack


def router(handlers: RequestHandlers) -> APIRouter:
    """Reads the secrets, so a change to [chat] takes a restart. A change to [people] counts at once."""
    settings, reception, platforms = handlers.config, Reception(handlers), list[Platform]()
    if settings.chat.slack:
        platforms.append(Slack(settings.chat.slack, reception))
    if settings.chat.mattermost:
        platforms.append(Mattermost(settings.chat.mattermost, settings.server.public_url, reception))

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        stopped = threading.Event()
        for platform in platforms:
            for work in (platform.stay_connected, Cards(handlers, platform).keep_current):
                threading.Thread(target=work, args=[stopped], name=platform.name, daemon=True).start()
        yield
        stopped.set()

    routes = APIRouter(lifespan=lifespan, include_in_schema=False)
    for platform in platforms:
        routes.add_api_route(f"/chat/{platform.name}", platform.receive, methods=["POST"])
    return routes
