"""Routes that request, list and steer runs."""

import hashlib
from itertools import islice
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Header, Query, Request, Response
from msgspec import Struct

from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.transaction import encode
from poolkeeper.errors import Refused
from poolkeeper.pool.selection import folded
from poolkeeper.requests import views
from poolkeeper.requests.handler import VERBS, RequestHandler, make_request
from poolkeeper.web.answers import answer, read
from poolkeeper.web.openapi import documented
from poolkeeper.web.site import TheCaller, TheSite, signed_in

MOST_LISTED = 10_000
FINGERPRINT_KEPT = 40 * 86400

router = APIRouter(dependencies=[Depends(signed_in)])


class Submission(Struct, forbid_unknown_fields=True):
    """With `previewed_hosts`, the request is refused if its plan has any other host."""

    workflow: str
    arguments: dict[str, Any] = {}
    pool: str | None = None
    previewed_hosts: list[str] | None = None


class Command(Struct, forbid_unknown_fields=True):
    """skip needs a `host`, and retry takes one. A `plan_version` that is out of date is refused."""

    host: str | None = None
    plan_version: int | None = None


class Amendment(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Each is typed as on the command line."""

    max_out: str | int | None = None
    by: str | None = None
    evict_after: str | int | None = None
    from_: str | None = msgspec.field(default=None, name="from")
    until: str | None = None


class Preview(views.PlanView, kw_only=True):
    """`delay` tells of the freeze, window or time that the run would wait for, if any."""

    needs_approval: bool
    delay: str


class Runs(Struct):
    runs: list[views.RunView]


async def body_of(request: Request) -> bytes:
    return await request.body()


Body = Annotated[bytes, Depends(body_of)]


@router.post("/previews", **documented(Preview, takes=Submission))
def preview(site: TheSite, caller: TheCaller, body: Body) -> Response:
    """Show a request's plan and make its checks, and change nothing."""
    asked = read(body, Submission)
    handler, request = site.handler(asked.pool), make_request(asked.workflow, asked.arguments, caller)
    plan, view = handler.show(request, caller, is_dry_run=True)
    shown = msgspec.structs.asdict(view)
    needs_approval = handler.needs_approval(request, plan, caller)
    return answer(Preview(**shown, needs_approval=needs_approval, delay=handler.delay(request, plan)))


@router.post("/runs", **documented(views.RunView, takes=Submission, status=201))
def request_run(
    site: TheSite,
    caller: TheCaller,
    body: Body,
    idempotency_key: Annotated[str | None, Header(max_length=200)] = None,
) -> Response:
    """Request a workflow. A repeat of an idempotency key gives the first run again."""
    asked = read(body, Submission)
    handler = site.handler(asked.pool)
    once = f"api:{encode([caller.name, idempotency_key])}" if idempotency_key else None
    if once and (run := handler.ledger.run_made_by(once)):
        bind(handler, once, asked)
    else:
        request = make_request(asked.workflow, asked.arguments, caller)
        plan = handler.preview(request)
        if asked.previewed_hosts is not None and (added := plan.hosts.difference(asked.previewed_hosts)):
            raise Refused(f"It now selects {folded(sorted(added))} too. Preview it again.")
        if once:
            bind(handler, once, asked)
        run = handler.submit(request, plan, caller, once)
    return answer(views.run_summary(run), 201, {"Location": f"/api/v1/runs/{run.id}"})


def bind(handler: RequestHandler, once: str, asked: Submission) -> None:
    """Tie a key to one request, so that another cannot be silently answered with the first one's run."""
    name = key("once-body", once)
    fingerprint = hashlib.sha256(msgspec.json.encode(asked, order="sorted")).hexdigest()
    handler.ledger.redis.set(name, fingerprint, nx=True, ex=FINGERPRINT_KEPT)
    if handler.ledger.redis.get(name) != fingerprint:
        raise Refused("This Idempotency-Key was used for a different request.")


@router.get("/runs", **documented(Runs))
def list_runs(
    site: TheSite,
    pool: str | None = None,
    unfinished: Annotated[bool, Query(description="Only those that have not ended.")] = False,
    search: Annotated[str, Query(max_length=200, description="Words that a run must all have.")] = "",
    workflow: str = "",
    host: Annotated[str, Query(description="Only those that work on this host, or have done so.")] = "",
    limit: Annotated[int, Query(ge=1, le=MOST_LISTED)] = 50,
) -> Response:
    """List runs, newest first."""
    pools = site.config.pool_names if pool is None else [site.config.choose_pool(pool)]
    if unfinished:
        every = [run for name in pools for run in site.handler(name).ledger.unfinished_runs()]
        found = iter(sorted(every, key=lambda run: -run.id))
    else:
        found = (run for run in site.ledger.runs() if run.pool in pools)
    if workflow:
        found = (run for run in found if run.request.workflow == workflow)
    if host:
        found = views.runs_on(site.handler(pool).ledger, host, found)
    words = search.casefold().split()
    matching = (views.run_summary(run) for run in found if views.has_all(run, words))
    return answer(Runs(list(islice(matching, limit))))


@router.get("/runs/{number}", **documented(views.RunView))
def show_run(site: TheSite, number: int) -> Response:
    """Show where each host of a run stands."""
    return answer(views.run_detail(site.ledger, site.ledger.run(number)))


@router.post("/runs/{number}/amend", **documented(views.RunView, takes=Amendment))
def amend(site: TheSite, caller: TheCaller, number: int, body: Body) -> Response:
    """Change an open run's terms. Hosts that drain stay closed."""
    arguments, handler = (
        msgspec.to_builtins(read(body, Amendment)),
        site.handler(site.ledger.run(number).pool),
    )
    return answer(views.run_summary(handler.amend(number, arguments, caller)))


def add_command(verb: str) -> None:
    @router.post(f"/runs/{{number}}/{verb}", name=verb, **documented(views.RunView, takes=Command))
    def command(site: TheSite, caller: TheCaller, number: int, body: Body) -> Response:
        given, handler = read(body, Command), site.handler(site.ledger.run(number).pool)
        return answer(
            views.run_summary(handler.command(verb, number, caller, given.host, given.plan_version))
        )


for each in VERBS:
    add_command(each)
