"""Routes for rules: how they stand, the alerts that feed them, and the freeze that stops them."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from msgspec import Struct

from poolkeeper.requests import alerting, compliance, freezing, rights
from poolkeeper.requests.rule_preview import preview_rules
from poolkeeper.rules.alertmanager import Notification
from poolkeeper.web.answers import answer, read
from poolkeeper.web.openapi import documented
from poolkeeper.web.runs import Body
from poolkeeper.web.site import TheCaller, TheHandler, TheSite, signed_in

EveryPool = Annotated[str | None, Query(description="By default, every pool.")]

router = APIRouter(dependencies=[Depends(signed_in)])


class Freezing(Struct, forbid_unknown_fields=True):
    reason: str
    until: str | None = None


class Rearming(Struct, forbid_unknown_fields=True):
    hosts: list[str] = []


class Said(Struct):
    lines: list[str]


@router.get("/rules", **documented(compliance.Compliance))
def list_rules(
    site: TheSite, caller: TheCaller, handler: TheHandler, name: str | None = None, dry_run: bool = False
) -> Response:
    """Show where each rule applies. Admins may ask what each would do now, which logs in to each host."""
    if not dry_run:
        return answer(compliance.compliance(site.config, handler.ledger, name))
    rights.check_admin(caller, "preview rules")
    return answer(handler.ask(preview_rules, name))


@router.post("/rules/{name}/rearm", **documented(Said, takes=Rearming))
def rearm(site: TheSite, caller: TheCaller, handler: TheHandler, name: str, body: Body) -> Response:
    """Have a rule start again from its first remedy."""
    return answer(
        Said([compliance.rearm(site.config, handler.ledger, caller, name, read(body, Rearming).hosts)])
    )


@router.post("/alerts", **documented(alerting.Receipt, takes=Notification))
def take_alerts(site: TheSite, caller: TheCaller, body: Body, pool: EveryPool = None) -> Response:
    """Take a notification from Alertmanager's webhook."""
    return answer(alerting.take(site.config, site.ledgers(pool), caller, read(body, Notification)))


@router.post("/freeze", **documented(Said, takes=Freezing))
def freeze(site: TheSite, caller: TheCaller, body: Body, pool: EveryPool = None) -> Response:
    """Stop all rules, windows and disruptive runs, from now."""
    asked = read(body, Freezing)
    return answer(Said(freezing.freeze(site.ledgers(pool), caller, asked.reason, asked.until)))


@router.post("/thaw", **documented(Said))
def thaw(site: TheSite, caller: TheCaller, pool: EveryPool = None) -> Response:
    """End that freeze."""
    return answer(Said(freezing.thaw(site.ledgers(pool), caller)))
