"""Takes requests and commands for one pool, from any front door."""

import shlex
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any, Concatenate

from poolkeeper.config import ConfigFile
from poolkeeper.engine.model.lane import POOL
from poolkeeper.engine.model.plan import Plan
from poolkeeper.engine.model.run import Order, Request, Run
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.schedule import timing
from poolkeeper.engine.store.ledger import Change, Ledger
from poolkeeper.engine.workflow import FileText, Option
from poolkeeper.errors import Refused
from poolkeeper.pool.selection import select
from poolkeeper.requests import rights, views
from poolkeeper.requests.amending import amend
from poolkeeper.requests.dry_run import dry_run
from poolkeeper.requests.planning import plan_and_jobs, workflow_named, write_plan
from poolkeeper.requests.questions import ask_worker
from poolkeeper.requests.rights import Caller
from poolkeeper.values import Time, as_typed, clock, printable

VERBS = ("pause", "resume", "cancel", "retry", "skip", "approve", "deny")
FOR_A_HOST = {
    "retry": ("failed", "absent", "skipped"),
    "skip": ("pending", "active", "waiting", "failed", "absent"),
}
"""The verbs that take a host, and the states of its lane in which they apply."""
LONGEST_OPTION = 150
JUST_NOW = 60
"""A time that has passed by less than this was typed to the minute, or by a clock that is a little off."""


def make_request(name: str, arguments: dict[str, Any], caller: Caller) -> Request:
    """Check what was typed. Times such as "4h" are fixed here, where their zone and their "now" are."""
    workflow = workflow_named(name)
    values = workflow.validate(arguments)
    require_timely(values, caller)
    reason, at, window, override = (
        values.pop(each) for each in ("reason", "at", "window", "override_freeze")
    )
    own = {option: as_typed(value) for option, value in values.items() if option in arguments}
    request = Request(name, own, caller.name, caller.via, reason, at and float(at), window, override)
    rights.check_request(caller, workflow, request)
    return request


def require_timely(values: dict[str, Any], caller: Caller) -> None:
    """Only for a new request. A stored one is validated again when its time has come."""
    at, by, earliest = values["at"], values.get("by"), time.time() - JUST_NOW
    if at is not None and at < earliest:
        raise Refused(f"--at {at} has passed. To start now, leave it out.")
    # A deadline in the config was typed long ago, and its work must go on when it is overdue.
    if isinstance(by, Time) and by < earliest and caller.via not in ("rule", "window"):
        raise Refused(f"--by {by} has passed.")
    for name in ("by", "until") if at is not None else ():
        if isinstance(end := values.get(name), Time) and end <= at:
            raise Refused(f"--{name} {end} must be later than --at {at}.")


def times_in_full(request: Request) -> list[str]:
    """So that whoever typed "friday 17:00" sees which day and zone that was taken for."""
    workflow = workflow_named(request.workflow)
    values = workflow.validate(request.arguments) | {"at": request.at and Time(request.at)}
    return [
        f"{workflow.options[name].flag} is {time.strftime('%A', time.localtime(value))} {clock(value)}."
        for name, value in values.items()
        if isinstance(value, Time)
    ]


def title(request: Request) -> str:
    """The request in the command line's words. Each option is cut apart, so that none can hide another."""
    parts = [request.workflow]
    timing = {"at": request.at and Time(request.at), "window": request.window}
    given = request.arguments | timing | {"override_freeze": request.override_freeze}
    for name, option in workflow_named(request.workflow).options.items():
        text = " ".join(words_for(option, given.get(name)))
        parts.append(text if len(text) <= LONGEST_OPTION else f"{text[: LONGEST_OPTION - 1]}…")
    return printable(" ".join(filter(None, parts)))


def words_for(option: Option, value: Any) -> list[str]:
    if value is None or isinstance(value, bool):
        return [option.flag] if value else []
    if option.type == FileText:
        return [option.flag, "FILE"]
    values = map(str, value if isinstance(value, list) else [value])
    return [each if option.positional else f"{option.flag} {shlex.quote(each)}" for each in values]


class RequestHandler:
    def __init__(self, config: ConfigFile, ledger: Ledger) -> None:
        self.config_file, self.ledger = config, ledger

    @cached_property
    def _own_pool(self) -> Pool:
        return Pool.real(self.config_file, self.ledger)

    def ask[**P, T](
        self, function: Callable[Concatenate[Pool, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """With no worker at work, this process reads the pool itself, as far as it can."""
        if any(not worker.problem for worker in self.ledger.workers()):
            return ask_worker(self.ledger, function, *args, **kwargs)
        return function(self._own_pool, *args, **kwargs)

    def preview(self, request: Request) -> Plan:
        return self.ask(write_plan, request)

    def show(self, request: Request, caller: Caller, is_dry_run: bool) -> tuple[Plan, views.PlanView]:
        """A dry run also shows the jobs in the way, and what the run's own checks find on the hosts now."""
        if not is_dry_run:
            plan = self.preview(request)
            return plan, views.plan_view(plan)
        plan, jobs = self.ask(plan_and_jobs, request)
        view, found = views.plan_view(plan), self.ask(dry_run, request, plan, caller.role == "admin")
        failures = [f"It would fail on {each}" for each in found.problems]
        view.notes = [*view.notes, *times_in_full(request), *found.notes, *failures]
        view.problems, view.jobs = found.problems, jobs
        return plan, view

    def delay(self, request: Request, plan: Plan) -> str:
        """The freeze, window or time that a run made now would wait for, if any."""
        now, scope = time.time(), plan.scope or workflow_named(request.workflow).scope
        run = Run(0, self.ledger.pool, request, "", scope, "queued", now)
        return timing.permit(self.config_file.current(), run, plan, now, self.ledger.freeze()).why

    def needs_approval(self, request: Request, plan: Plan, caller: Caller) -> bool:
        workflow, config = workflow_named(request.workflow), self.config_file.current()
        return rights.needs_approval(caller, workflow, request, plan, self.ledger, config)

    def submit(
        self,
        request: Request,
        plan: Plan,
        caller: Caller,
        once: str | None = None,
        along: Callable[[Change, Run], None] = lambda change, run: None,
    ) -> Run:
        """Store a request with the plan that was previewed. `Ledger.add_run` explains `once` and `along`."""
        config, workflow, now = self.config_file.current(), workflow_named(request.workflow), time.time()
        rights.check_request(caller, workflow, request)
        if plan.undecided:
            raise Refused(plan.undecided)
        waits, words = self.needs_approval(request, plan, caller), title(request)

        def make(number: int) -> Run:
            run = Run(number, self.ledger.pool, request, words, plan.scope or workflow.scope, "queued", now)
            if waits:
                run.state, run.expires = "awaiting-approval", now + config.timeouts.approval
                run.needs_second_person = True
            return run

        return self.ledger.add_run(make, plan, once, along)

    def command(
        self, verb: str, number: int, caller: Caller, host: str | None = None, plan_version: int | None = None
    ) -> Run:
        """One of VERBS. The loop does the rest. `plan_version` is that of the plan which the caller saw."""

        def edit(run: Run, change: Change) -> None:
            hosts = self._lanes_named(run, verb, host or "") if verb == "skip" or host else []
            apply_command(run, verb, caller, hosts)
            text = f"{verb}, by {caller.name} ({caller.via})"
            change.record(verb, text, run=number, hosts=hosts, by=caller.name)

        return self._steer(verb, number, caller, plan_version, edit)

    def amend(self, number: int, arguments: dict[str, Any], caller: Caller) -> Run:
        """Change an open run's terms. Its hosts that drain stay closed."""

        def edit(run: Run, change: Change) -> None:
            plan = self.ledger.plan(number)
            changes = amend(run, plan, arguments)
            run.title = title(run.request)
            change.put_plan(number, plan)
            change.record("amend", f"{changes}, by {caller.name} ({caller.via})", run=number, by=caller.name)

        return self._steer("amend", number, caller, None, edit)

    def withdraw(self, number: int, hosts: list[str], caller: Caller) -> None:
        """Take hosts that no longer need it out of a run that has started, unless it has changed them."""

        def edit(run: Run, change: Change) -> None:
            if not run.ended:
                run.orders += [Order("withdraw", host) for host in hosts]
                change.record(
                    "withdraw", f"withdrawn by {caller.name}", run=number, hosts=hosts, by=caller.name
                )

        self._steer("withdraw", number, caller, None, edit)

    def _steer(
        self,
        verb: str,
        number: int,
        caller: Caller,
        plan_version: int | None,
        edit: Callable[[Run, Change], None],
    ) -> Run:
        while True:
            run, stored = self.ledger.stored_run(number)
            if run.pool != self.ledger.pool:
                raise Refused(f"Run {number} belongs to pool {run.pool}.")
            rights.check_command(caller, verb, run)
            if plan_version not in (None, run.plan_version):
                raise Refused(f"The plan of run {number} has changed since you saw it. Look at it again.")
            edit(run, change := self.ledger.change())
            change.put_run(run, was=stored)
            change.tell_loop(number)
            if change.commit():
                return run

    def _lanes_named(self, run: Run, verb: str, typed: str) -> list[str]:
        if not typed:
            raise Refused("skip needs a host.")
        if verb not in FOR_A_HOST:
            raise Refused(f"{verb} is for a whole run, and takes no host.")
        lanes = self.ledger.lanes(run.id, run.phase)
        known, groups = self.ledger.machines(), self.config_file.current().groups
        names = [POOL] if typed in (POOL, "pool") else [host.name for host in select([typed], known, groups)]
        if not (found := [name for name in names if name in lanes and lanes[name].state in FOR_A_HOST[verb]]):
            raise Refused(
                f"Run {run.id} has nothing {'left to do' if verb == 'skip' else 'to retry'} on {typed}."
            )
        return found


def apply_command(run: Run, verb: str, caller: Caller, hosts: list[str]) -> None:
    match verb, run.state:
        case "approve", "awaiting-approval" if run.expires and time.time() > run.expires:
            raise Refused(f"Run {run.id} was not approved in time. It must be requested again.")
        case "approve", "awaiting-approval":
            run.state, run.approved_by, run.status = "queued", caller.name, ""
        case "deny", "awaiting-approval":
            run.state, run.ended, run.status = "cancelled", time.time(), f"Denied by {caller.name}."
        case "pause", "queued" | "running" | "paused":
            run.state, run.status = "paused", f"paused by {caller.name}"
        case "resume", "paused":
            run.state = "running" if run.started else "queued"
        case "cancel", "awaiting-approval" | "queued" | "paused" | "failed" if not run.started:
            run.state, run.ended, run.status = "cancelled", time.time(), f"Cancelled by {caller.name}."
            run.cancelled_by = caller.name
        case "cancel", "running" | "paused" | "failed":
            run.state, run.cancelled_by, run.ended = "running", run.cancelled_by or caller.name, None
        case "retry", "failed" if not run.started:
            run.state, run.ended = "queued", None
        case "retry", "failed" | "running" | "paused" if run.phase == "work" and not run.cancelled_by:
            run.orders += [Order("retry", host) for host in hosts or [""]]
            run.state = "running" if run.state == "failed" else run.state
        case "skip", "failed" | "running" | "paused":
            run.orders += [Order("skip", host) for host in hosts]
            run.state = "running" if run.state == "failed" and not run.ended else run.state
        case _:
            tense = "has" if run.state in ("succeeded", "failed") else "is"
            raise Refused(
                f"Run {run.id} {tense} {run.state.replace('-', ' ')}, so there is nothing to {verb}."
            )
