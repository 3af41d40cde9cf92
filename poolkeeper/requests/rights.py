"""Who may do what. Viewers read; operators hold their own hosts and request the rest; admins do anything."""

import getpass
import os
from collections import Counter
from contextlib import suppress

from msgspec import Struct

from poolkeeper.engine.model.plan import Plan
from poolkeeper.engine.model.run import Request, Run
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.engine.workflow import FileText, Workflow
from poolkeeper.errors import Forbidden, Refused
from poolkeeper.pool.selection import expand, is_set, members, wanted_and_not
from poolkeeper.sections import Config, Role, listed


class Caller(Struct, frozen=True):
    """`hosts` are an operator's own, or None for all."""

    name: str
    role: Role
    via: str
    hosts: list[str] | None = None

    @classmethod
    def at_terminal(cls) -> Caller:
        """Whoever can reach Redis is an administrator."""
        return cls(os.environ.get("SUDO_USER") or getpass.getuser(), "admin", "cli")

    @classmethod
    def person(cls, config: Config, name: str, via: str) -> Caller:
        if (person := config.people.get(name)) is None:
            raise Forbidden("You are not among the people in poolkeeper's config.")
        return cls(name, person.role, via, None if person.hosts is None else listed(person.hosts))


def check_admin(caller: Caller, deed: str) -> None:
    if caller.role != "admin":
        raise Forbidden(f"Only an admin can {deed}.")


def check_request(caller: Caller, workflow: Workflow, request: Request) -> None:
    if caller.role == "viewer":
        raise Forbidden("Viewers can only read.")
    if request.override_freeze:
        check_admin(caller, "override a freeze")
    for name in request.arguments:
        # Even a preview acts on a file: it contacts the addresses in it.
        if (option := workflow.options[name]).type == FileText:
            check_admin(caller, f"give {option.flag}")


def needs_approval(
    caller: Caller, workflow: Workflow, request: Request, plan: Plan, ledger: Ledger, config: Config
) -> bool:
    if caller.role == "admin":
        return False
    if workflow.scope != "holds" or request.arguments.get("force"):
        return True
    return caller.hosts is not None and not plan.confirmed_hosts <= own_hosts(caller.hosts, ledger, config)


def own_hosts(typed: list[str], ledger: Ledger, config: Config) -> set[str]:
    """Name by name, so that a host which has left the pool takes no other host's rights with it."""
    known = ledger.machines()
    namesakes = Counter(name.partition(".")[0] for name in known)

    def names_in(word: str) -> list[str]:
        return members(word, known, config.groups) if is_set(word) else expand(word)

    try:
        wanted, unwanted = wanted_and_not(typed)
        left_out = {name for word in unwanted for name in names_in(word)}
    except Refused:
        return set()  # An exclusion that cannot be read must not widen anyone's rights.
    own = set[str]()
    for word in wanted:
        with suppress(Refused):
            own.update(names_in(word))
    short_names = {name for name in own if namesakes[name] == 1}
    return {
        name
        for name in known
        if (name in own or name.partition(".")[0] in short_names)
        and left_out.isdisjoint((name, name.partition(".")[0]))
    }


def check_command(caller: Caller, verb: str, run: Run) -> None:
    own = caller.name == run.request.by
    if verb == "approve" and own and run.needs_second_person:
        raise Forbidden("Nobody approves their own request.")
    if not (caller.role == "operator" and own and verb in ("cancel", "pause")):
        check_admin(caller, f"{verb} run {run.id}")
