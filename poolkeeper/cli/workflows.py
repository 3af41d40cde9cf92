"""A command for each workflow."""

import sys
from contextlib import suppress
from typing import Any

import click

from poolkeeper.cli.following import follow
from poolkeeper.cli.output import print_json, print_table, say
from poolkeeper.cli.session import Session
from poolkeeper.config import Config, ConfigFile
from poolkeeper.desk import catalogue, grammar, views
from poolkeeper.desk.desk import make_request, title
from poolkeeper.desk.rights import Caller
from poolkeeper.engine.plan import Plan
from poolkeeper.engine.records import Request
from poolkeeper.engine.workflow import WORKFLOWS
from poolkeeper.errors import Refused

FLAGS = [
    click.Option(["--dry-run"], is_flag=True, help="Show the plan, and change nothing."),
    click.Option(["--yes", "-y"], is_flag=True, help="Do not ask first."),
    click.Option(["--detach"], is_flag=True, help="Return as soon as the run is stored."),
    click.Option(["--json", "as_json"], is_flag=True, help="Print the result as JSON."),
]


def workflow_names(context: click.Context) -> list[str]:
    """With the site's own. This runs before the command has a session."""
    root = context.find_root()
    if "workflows loaded" not in root.meta:
        root.meta["workflows loaded"] = True
        config = Config()
        with suppress(Refused):  # Help works without a config. A command reports what is wrong with it.
            config = ConfigFile(root.params.get("config")).current()
        for problem in catalogue.load_workflows(config):
            say(problem, err=True)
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
        desk = session.desk
        plan = desk.preview(request)
        if dry_run:
            print_json(views.plan_view(plan)) if as_json else print_plan(request, plan, err=False)
            return
        workers = desk.ledger.workers()
        if workers and all(worker.denied for worker in workers) and not detach:
            raise Refused(f"No worker may administer pool {session.pool}: {workers[0].problem}")
        if workflow.asks_first:
            print_plan(request, plan, err=True)
            if not yes:
                confirm()
        else:
            for note in plan.notes:
                say(note, err=True)
        position = desk.ledger.end_of("events")
        stored = desk.submit(request, plan, caller)
        if not detach:
            follow(session, desk.ledger, stored.id, position, as_json)
        elif as_json:
            print_json(views.run_summary(stored))
        else:
            say(f"Run {stored.id} is {stored.state}. To follow it: poolkeeper watch {stored.id}")

    parameters = [*grammar.parameters(workflow, local_files=True), *FLAGS]
    positional = [
        f"{each.name.upper()}: {each.help}" for each in workflow.options.values() if each.positional
    ]
    return click.Command(
        name, callback=run, params=parameters, help="\n\n".join([workflow.description, *positional])
    )


def print_plan(request: Request, plan: Plan, err: bool) -> None:
    view = views.plan_view(plan)
    say(f"The plan for {title(request)}:", err)
    rows = (
        (
            f"{number:3}",
            ": ".join(filter(None, [stage.title, stage.hosts]))
            + (f" ({stage.limit})" if stage.limit else ""),
        )
        for number, stage in enumerate(view.stages, 1)
    )
    print_table(rows, err)
    print_table(([note] for note in view.notes), err)


def confirm() -> None:
    if not sys.stdin.isatty():
        raise Refused("There is no terminal to ask at. Add --yes to go ahead.")
    try:
        agreed = click.confirm("Go ahead?", err=True)
    except click.Abort:
        agreed = False
    if not agreed:
        raise Refused("Nothing was changed.")
