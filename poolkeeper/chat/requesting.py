"""Workflows in chat: a preview, then a confirmation or someone else's approval, then a card."""

import secrets
from typing import Any

import click
import msgspec
from msgspec import Struct

from poolkeeper.chat import cards
from poolkeeper.chat.messages import Button, Message, plan_lines
from poolkeeper.chat.platform import IncomingCommand, Place
from poolkeeper.engine.model.plan import Plan
from poolkeeper.engine.model.run import Request
from poolkeeper.engine.store.keys import FORMAT, key
from poolkeeper.engine.workflow import Workflow
from poolkeeper.errors import Forbidden, Refused
from poolkeeper.requests import grammar
from poolkeeper.requests.except_option import HostsCommand
from poolkeeper.requests.handler import RequestHandler, make_request, title
from poolkeeper.requests.handlers import RequestHandlers
from poolkeeper.requests.rights import Caller

PROPOSAL_LIFETIME = 600
FLAGS = [
    click.Option(["--dry-run"], is_flag=True, help="Show the plan and make its checks, and change nothing."),
    click.Option(["--yes", "-y"], is_flag=True, help="Do not ask first."),
    click.Option(["--detach"], is_flag=True, hidden=True, expose_value=False),
]


class Visit(Struct):
    """One command being dealt with. `once` is its idempotency key, and `pool` what --pool said."""

    handlers: RequestHandlers
    delivery: IncomingCommand
    caller: Caller
    once: str
    pool: str | None = None

    @property
    def handler(self) -> RequestHandler:
        return self.handlers.handler(self.pool)


class Proposal(Struct):
    pool: str
    request: Request
    plan: Plan
    place: Place


def workflow_command(workflow: Workflow) -> click.Command:
    @click.pass_context
    def request(context: click.Context, /, dry_run: bool, yes: bool, **values: Any) -> Message:
        visit: Visit = context.obj
        asked, handler = (
            make_request(workflow.name, grammar.given(context, values), visit.caller),
            visit.handler,
        )
        plan, view = handler.show(asked, visit.caller, dry_run)
        proposal = Proposal(handler.ledger.pool, asked, plan, visit.delivery.place)
        preview = [f"Pool {proposal.pool}: {title(asked)}", *plan_lines(view)]
        if dry_run:
            return Message(preview)
        if yes or not workflow.asks_first or handler.needs_approval(asked, proposal.plan, visit.caller):
            return submit(visit, proposal, visit.once)
        code = secrets.token_hex(4)
        handler.ledger.redis.set(
            key("chat", "proposal", FORMAT, code), msgspec.json.encode(proposal), ex=PROPOSAL_LIFETIME
        )
        return Message(
            [f"To go ahead, within ten minutes: confirm {code}", *preview],
            [Button("Go ahead", f"confirm {code}"), Button("Cancel", f"discard {code}")],
        )

    parameters = [*grammar.parameters(workflow, local_files=False), *FLAGS]
    return HostsCommand(workflow.name, callback=request, params=parameters, help=workflow.description)


def submit(visit: Visit, proposal: Proposal, once: str) -> Message:
    handler = visit.handlers.handler(proposal.pool)
    run = handler.ledger.run_made_by(once)
    if run is None:
        run = handler.submit(proposal.request, proposal.plan, visit.caller, once)
        cards.add(handler.ledger, visit.delivery.platform, run.id, proposal.place)
    if run.state == "awaiting-approval":
        return Message([f"Run {run.id} needs an admin to say: approve {run.id}"])
    return Message([f"Run {run.id}, {run.title}: {run.state}"])


def own_proposal(visit: Visit, code: str) -> Proposal:
    if (stored := visit.handlers.ledger.redis.get(key("chat", "proposal", FORMAT, code))) is None:
        raise Refused("That preview has expired or was cancelled. Give the command again.")
    proposal = msgspec.json.decode(stored, type=Proposal)
    if (proposal.request.by, proposal.request.via) != (visit.caller.name, visit.caller.via):
        raise Forbidden(f"That preview is for {proposal.request.by} to answer, in {proposal.request.via}.")
    return proposal


@click.command()
@click.argument("code")
@click.pass_obj
def confirm(visit: Visit, code: str) -> Message:
    """Go ahead with your own preview."""
    return submit(visit, own_proposal(visit, code), f"chat:proposal:{code}")


@click.command()
@click.argument("code")
@click.pass_obj
def discard(visit: Visit, code: str) -> Message:
    """Drop your own preview."""
    own_proposal(visit, code)
    visit.handlers.ledger.redis.delete(key("chat", "proposal", FORMAT, code))
    if run := visit.handlers.ledger.run_made_by(f"chat:proposal:{code}"):
        raise Refused(f"That is run {run.id} already. To stop it: cancel {run.id}")
    return Message(["Nothing was changed."])
