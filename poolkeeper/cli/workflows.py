"""A command for each workflow."""

import sys
from contextlib import suppress
from typing import Any

import click

from poolkeeper.cli.following import acknowledge, follow
from poolkeeper.cli.output import print_json, print_table, say
from poolkeeper.cli.session import Session
from poolkeeper.config import ConfigFile
from poolkeeper.engine.model.run import Request
from poolkeeper.engine.workflow import WORKFLOWS
from poolkeeper.errors import Refused
from poolkeeper.pool import selection
from poolkeeper.requests import catalogue, grammar, views
from poolkeeper.requests.except_option import HostsCommand
from poolkeeper.requests.handler import make_request, times_in_full, title
from poolkeeper.requests.rights import Caller
from poolkeeper.sections import Config

FLAGS = [
    click.Option(["--dry-run"], is_flag=True, help="Show the plan and make its checks, and change nothing."),
    click.Option(["--yes", "-y"], is_flag=True, help="Do not ask first."),
    click.Option(["--detach"], is_flag=True, help="Return as soon as the run is stored."),
    click.Option(["--json", "as_json"], is_flag=True, help="Print the result as JSON."),
]
TIMES = (
    'A TIME is 2027-03-05T18:00, with or without an offset, words such as "friday 17:00", '
    "or a DURATION from now, such as 1h30m or 2d."
)


def workflow_names(context: click.Context) -> list[str]:
    """With the site's own. This runs before the command has a session."""
    root = context.find_root()
    if "workflows loaded" not in root.meta:
        root.meta["workflows loaded"] = True
        config = Config()
        with suppress(Refused):  # Help works without a config. A command reports what is wrong with it.
            config = ConfigFile(root.params.get("config")).current()
        say(*catalogue.load_workflows(config), err=True)
    return list(WORKFLOWS)


def workflow_command(name: str) -> click.Command | None:
    if (workflow := WORKFLOWS.get(name)) is None:
        return None

    @click.pass_context
    def run(
        context: click.Context, /, dry_run: bool, yes: bool, detach: bool, as_json: bool, **values: Any
    ) -> None:
        session: Session = context.obj
        caller = Caller.at_terminal()
        request = make_request(name, grammar.given(context, values), caller)
        session.follow_site_workflows()
        handler = session.handler
        with selection.naming_lines(values.get("hosts_file")):
            plan, view = handler.show(request, caller, dry_run)
        if delay := handler.delay(request, plan):
            view.notes = [*view.notes, f"It begins by {delay}."]
        if dry_run:
            print_json(view) if as_json else print_plan(request, view, err=False)
            sys.exit(bool(view.problems))
        workers = handler.ledger.workers()
        if workers and all(worker.denied for worker in workers) and not detach:
            raise Refused(f"No worker may administer pool {session.pool}: {workers[0].problem}")
        if workflow.asks_first:
            print_plan(request, view, err=True)
            if not (yes or plan.undecided):
                confirm()
        else:
            say(*times_in_full(request), *view.notes, err=True)
        position = handler.ledger.end_of("events")
        stored = handler.submit(request, plan, caller)
        if detach:
            acknowledge(stored, as_json)
        else:
            follow(session, handler.ledger, stored.id, position, as_json)

    parameters = [*grammar.parameters(workflow, local_files=True), *FLAGS]
    positional = [
        f"{each.name.upper()}: {each.help}" for each in workflow.options.values() if each.positional
    ]
    description = "\n\n".join([workflow.description, *positional])
    return HostsCommand(name, callback=run, params=parameters, help=description, epilog=TIMES)


def print_plan(request: Request, plan: views.PlanView, err: bool) -> None:
    say(f"The plan for {title(request)}:", err=err)
    print_table(((f"{number:3}", stage_line(stage)) for number, stage in enumerate(plan.stages, 1)), err)
    say(*plan.notes, err=err)


def stage_line(stage: views.StageView) -> str:
    line = f"{stage.title}: {stage.hosts}" if stage.hosts else stage.title
    return f"{line} ({stage.limit})" if stage.limit else line


def confirm() -> None:
    if not sys.stdin.isatty():
        raise Refused("There is no terminal to ask at. Add --yes to go ahead.")
    try:
        agreed = click.confirm("Go ahead?", err=True)
    except click.Abort:
        say("", err=True)  # Ends the prompt's line.
        agreed = False
    if not agreed:
        raise Refused("Nothing was changed.")
