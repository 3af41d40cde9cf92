"""Puts the routes together, turns trouble into answers, and listens."""

import gc
import ipaddress
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version

import structlog
import uvicorn
from anyio import to_thread
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from redis import RedisError
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from poolkeeper import chat, logs
from poolkeeper.config import ConfigFile
from poolkeeper.errors import Forbidden, NotFound, Refused, Trouble
from poolkeeper.requests import catalogue
from poolkeeper.requests.handler import RequestHandler
from poolkeeper.sections import Server
from poolkeeper.web import (
    calendar,
    events,
    lookups,
    monitoring,
    openapi,
    page,
    progress,
    questions,
    reports,
    rules,
    runs,
)
from poolkeeper.web.answers import Problem, answer
from poolkeeper.web.limits import LARGEST_BODY, MOST_CONNECTIONS
from poolkeeper.web.site import Site, throttle_by_address
from poolkeeper.web.wording import in_api_terms
from poolkeeper.workers.loop import forever

STATUSES: dict[type, int] = {Forbidden: 403, NotFound: 404, Refused: 422}
HEADERS = {
    # Trusted Types make the browser refuse any text that a script would turn into markup.
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}

log = structlog.get_logger()


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    # A thread for each connection, so that reads which wait on a silent pool cannot hold up a cancel.
    to_thread.current_default_thread_limiter().total_tokens = MOST_CONNECTIONS
    yield


def uncached_by_default(app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_header(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).setdefault("Cache-Control", "no-cache, private")
            await send(message)

        await app(scope, receive, send_with_header)

    return serve


def make_app(site: Site) -> FastAPI:
    for problem in catalogue.load(site.config):
        log.warning(problem)
    # FastAPI's own documentation pages load from a CDN.
    app = FastAPI(
        title="poolkeeper", version=version("poolkeeper"), docs_url=None, redoc_url=None, lifespan=lifespan
    )
    app.state.site = site
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=LARGEST_BODY)
    app.add_middleware(uncached_by_default)
    app.add_middleware(GZipMiddleware, compresslevel=1)
    for kind in (Trouble, RedisError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, explain)
    for router in (
        runs.router,
        progress.router,
        questions.router,
        lookups.router,
        rules.router,
        reports.router,
        events.router,
    ):
        app.include_router(router, prefix="/api/v1")
    app.include_router(calendar.router)
    app.include_router(monitoring.router)
    app.include_router(chat.router(site), dependencies=[Depends(throttle_by_address)])
    page.add_to(app)
    openapi.describe(app)
    return app


async def explain(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return answer(Problem(error.detail), error.status_code, error.headers)
        case RequestValidationError():
            return answer(Problem(" ".join(f"{e['loc'][-1]}: {e['msg']}." for e in error.errors())), 422)
        case RedisError():
            log.warning("Redis does not work", error=str(error))
            return answer(Problem("Redis does not work just now. The server's log says why."), 503)
    status = next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 503)
    return answer(Problem(in_api_terms(str(error)) if isinstance(error, Refused) else str(error)), status)


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise Refused(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    # Connections inherit it. Without it, each answer's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def require_safe(settings: Server, listener: socket.socket) -> None:
    """Tokens must not cross a network in the clear."""
    address = listener.getsockname()[0]
    if settings.certificate_file:
        try:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            context.load_cert_chain(settings.certificate_file, settings.key_file, password="")
        except OSError as error:
            raise Refused(
                f"Cannot serve TLS with {settings.certificate_file} and its key: {error}."
            ) from None
    elif not (settings.behind_proxy or ipaddress.ip_address(address).is_loopback):
        raise Refused(
            f"On {address}, tokens would cross the network in the clear. Under [server], give "
            "certificate_file and key_file, or behind_proxy = true if a proxy in front adds TLS."
        )


def run(config: ConfigFile, handler_of: Callable[[str], RequestHandler], listener: socket.socket) -> None:
    logs.configure()
    own = config.current().server
    site = Site(config, handler_of, stopping=lambda: server.should_exit)
    settings = uvicorn.Config(
        make_app(site),
        headers=list(HEADERS.items()),
        server_header=False,
        access_log=False,  # The calendar's token is in its URL.
        log_config=None,
        limit_concurrency=MOST_CONNECTIONS,
        timeout_graceful_shutdown=5,
        ssl_certfile=own.certificate_file,
        ssl_keyfile=own.key_file,
    )
    server: uvicorn.Server = uvicorn.Server(settings)
    host, port = listener.getsockname()[:2]
    scheme = "https" if own.certificate_file else "http"
    log.info("serving", url=f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}")
    forever("statuses", site.keep_statuses_recent)
    gc.freeze()  # What is loaded by now stays, so it need not be searched for garbage.
    server.run([listener])
