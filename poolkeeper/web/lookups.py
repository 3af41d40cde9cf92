"""Routes that the server answers from the config and the ledger."""

from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response
from msgspec import Struct

from poolkeeper.engine.workflow import WORKFLOWS
from poolkeeper.requests import attention, views
from poolkeeper.sections import Role
from poolkeeper.web.answers import answer
from poolkeeper.web.openapi import arguments_schema, documented
from poolkeeper.web.site import TheCaller, TheHandler, TheSite, signed_in

router = APIRouter(dependencies=[Depends(signed_in)])


class Me(Struct):
    name: str
    role: Role
    hosts: list[str] | None
    pools: list[str]


class WorkflowView(Struct):
    """`arguments` is a JSON Schema."""

    name: str
    summary: str
    arguments: dict[str, Any]


class Workflows(Struct):
    workflows: list[WorkflowView]


class WorkerView(Struct):
    machine: str
    problem: str


class Workers(Struct):
    workers: list[WorkerView]


class Attention(Struct):
    concerns: list[attention.Concern]


class Events(Struct):
    events: list[views.EventView]


@router.get("/me", **documented(Me))
def me(site: TheSite, caller: TheCaller) -> Response:
    """Show whose token this is, and the pools that there are."""
    return answer(Me(caller.name, caller.role, caller.hosts, site.config.pool_names))


@router.get("/workers", **documented(Workers))
def workers(handler: TheHandler) -> Response:
    """List a pool's live workers. One with a `problem` takes no work."""
    return answer(Workers([WorkerView(each.machine, each.problem) for each in handler.ledger.workers()]))


@router.get("/attention", **documented(Attention))
def list_concerns(site: TheSite, handler: TheHandler) -> Response:
    """List what needs a person. A failed run is listed until it is retried, cancelled or undone."""
    ledger = handler.ledger
    return answer(Attention([*attention.concerns(site.config, ledger), *attention.past_failures(ledger)]))


@router.get("/workflows", **documented(Workflows))
def workflows() -> Response:
    """List the workflows and their arguments."""
    return answer(
        Workflows([WorkflowView(w.name, w.summary, arguments_schema(w)) for w in WORKFLOWS.values()])
    )


@router.get("/hosts/{host}/history", **documented(Events))
def history(handler: TheHandler, host: str, limit: Annotated[int, Query(ge=1, le=1000)] = 100) -> Response:
    """List what was done to a host, newest first."""
    return answer(Events(list(islice(views.history(handler.ledger, host), limit))))
