"""What routes work with: the handlers, and who is calling.

A caller is known only by a header that a browser never adds of itself. There are no cookies, so another
site's page has nothing to ride on.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, HTTPException, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from poolkeeper.config import ConfigFile
from poolkeeper.errors import Trouble
from poolkeeper.requests import tokens
from poolkeeper.requests.handler import RequestHandler
from poolkeeper.requests.handlers import RequestHandlers
from poolkeeper.requests.rights import Caller
from poolkeeper.requests.status import Collectors, Status, status
from poolkeeper.requests.survey import MOST_ASKED_DIRECTLY
from poolkeeper.sharing import SharedRead
from poolkeeper.web.limits import Throttle

STATUS_RENEWED_AFTER = 270  # The page takes none that is older than 300 s.
STATUS_LOOKED_AT_EVERY = 10


class Site(RequestHandlers):
    def __init__(
        self,
        config_file: ConfigFile,
        open_handler: Callable[[str], RequestHandler],
        stopping: Callable[[], bool],
    ) -> None:
        super().__init__(config_file, open_handler)
        self.stopping = stopping
        self.people, self.strangers = Throttle(), Throttle()
        self.statuses = defaultdict[str, SharedRead[Status]](SharedRead)
        self.collectors = defaultdict[str, SharedRead[Collectors]](SharedRead)

    def whole_status(self, handler: RequestHandler, max_age: float) -> Status:
        return self.statuses[handler.ledger.pool].get(lambda: handler.ask(status, []), max_age)

    def keep_statuses_recent(self) -> float:
        """A large pool is slow to ask, so the page opens on a recent answer while it waits for a new one."""
        for name in self.config.pool_names:
            with suppress(Trouble):
                if (handler := self.handler(name)).ledger.count_hosts() > MOST_ASKED_DIRECTLY:
                    self.whole_status(handler, STATUS_RENEWED_AFTER)
        return STATUS_LOOKED_AT_EVERY

    def bearer_of(self, secret: str, calendar_only: bool = False) -> Caller | None:
        """Looked up each time, so that a revoked token or a changed role counts at once."""
        token, config = tokens.find(self.ledger, secret), self.config
        if token and token.calendar_only == calendar_only and token.person in config.people:
            return Caller.person(config, token.person, "api")
        return None


async def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


async def secret_of(
    credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> str:
    return credentials.credentials if credentials else ""


TheSite = Annotated[Site, Depends(site_of)]
Secret = Annotated[str, Depends(secret_of)]


def throttle_by_address(site: TheSite, request: Request) -> None:
    site.strangers.admit(request.client.host if request.client else "")


def signed_in(site: TheSite, request: Request, secret: Secret) -> Caller:
    """Strangers are counted apart, so that a flood of them behind the same proxy shuts nobody out."""
    if caller := site.bearer_of(secret):
        site.people.admit(caller.name)
        return caller
    throttle_by_address(site, request)
    why = (
        "This needs a valid token, which has not expired. An admin makes one with `poolkeeper token PERSON`."
    )
    raise HTTPException(401, why, {"WWW-Authenticate": "Bearer"})


def chosen_handler(
    site: TheSite, pool: Annotated[str | None, Query(description="Needed if there are several.")] = None
) -> RequestHandler:
    return site.handler(pool)


TheCaller = Annotated[Caller, Depends(signed_in)]
TheHandler = Annotated[RequestHandler, Depends(chosen_handler)]
