"""Rules as a front door: the requests that they make, which are ordinary ones."""

from typing import NamedTuple

from poolkeeper.engine.model.run import Request
from poolkeeper.errors import Refused
from poolkeeper.requests import grammar
from poolkeeper.requests.handler import make_request
from poolkeeper.requests.planning import workflow_named
from poolkeeper.requests.rights import Caller
from poolkeeper.rules.case import Action
from poolkeeper.rules.rule import VIA, Rule, names_in, owner_of, read_rule, require_command
from poolkeeper.sections import Config

LONGEST_DETAIL = 300
THE_RULES_OWN = {
    "hosts": "hosts",
    "except": "--except",
    "constraint": "--constraint",
    "at": "--at",
    "window": "--window",
}


class CheckedRules(NamedTuple):
    """A pool's. `bad` has what is wrong with each of the others."""

    good: dict[str, Rule]
    bad: dict[str, str]


def read_rules(config: Config, pool: str) -> CheckedRules:
    rules = CheckedRules({}, {})
    for name in names_in(config, pool):
        try:
            rule = read_rule(config, name)
            for remedy in rule.remedies:
                require_usable(config, name, rule, remedy)
            rules.good[name] = rule
        except Refused as refusal:
            rules.bad[name] = str(refusal)
    return rules


def require_usable(config: Config, name: str, rule: Rule, remedy: str) -> None:
    try:
        request = remedy_request(name, rule, remedy, [])
        workflow = workflow_named(request.workflow)
        if not (workflow.changes_hosts and "constraint" in workflow.options and workflow.scope != "pool"):
            raise Refused("A remedy must change the hosts that it is given, as repair and reboot do.")
        if workflow.name in ("repair", "roll"):
            require_command(config, request.arguments["command"])
    except Refused as refusal:
        raise Refused(f"run {remedy!r}: {refusal}") from None


def caller_of(name: str) -> Caller:
    """Whoever writes the config is an administrator."""
    return Caller(owner_of(name), "admin", VIA)


def request_for(name: str, rule: Rule, action: Action, remedy: str, hosts: list[str], detail: str) -> Request:
    caller, arguments = caller_of(name), {"hosts": hosts, "reason": f"rule {name}"}
    match action:
        case "hold":
            return make_request(
                "offline", arguments | {"reason": detail[:LONGEST_DETAIL] or f"rule {name}"}, caller
            )
        case "prove":  # It changes nothing, and a freeze of weeks must not keep a mended host closed.
            return make_request("prove", {**arguments, "override_freeze": True}, caller)
        case "release":
            return make_request("online", arguments, caller)
        case "remedy":
            return remedy_request(name, rule, remedy, hosts)


def remedy_request(name: str, rule: Rule, remedy: str, hosts: list[str]) -> Request:
    workflow, given = grammar.parse_configured(remedy)
    for option in given.keys() & THE_RULES_OWN:
        raise Refused(f"Leave out {THE_RULES_OWN[option]}: the rule says where and when.")
    own = {"hosts": hosts} if "hosts" in workflow_named(workflow).options else {}
    window = {"window": rule.window} if rule.window else {}
    return make_request(workflow, {"reason": f"rule {name}", **given, **own, **window}, caller_of(name))


def is_rolling(remedy: str) -> bool:
    return workflow_named(grammar.parse_configured(remedy)[0]).scope == "rolling"


def installs(remedy: str) -> bool:
    workflow, arguments = grammar.parse_configured(remedy)
    return workflow == "rolling-upgrade" or arguments.get("command") == "install"
