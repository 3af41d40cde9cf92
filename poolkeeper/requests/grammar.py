"""The command line's grammar for workflows, which chat and windows share."""

import shlex
from keyword import iskeyword
from pathlib import Path
from typing import Any

import click
import msgspec
from click.core import ParameterSource

from poolkeeper.engine.workflow import REQUIRED, FileText, Option, Workflow
from poolkeeper.errors import Refused
from poolkeeper.pool import selection
from poolkeeper.requests import amending
from poolkeeper.requests.except_option import HostsCommand
from poolkeeper.requests.planning import workflow_named
from poolkeeper.values import as_typed, read_text

METAVARS_BY_TYPE = {"Duration": "DURATION", "Time": "TIME", "Share": "N|P%", "Waves": "N|P%,..."}
METAVARS_BY_NAME = {
    "except": "HOSTS",
    "constraint": "EXPR",
    "where": "EXPR",
    "window": "NAME",
    "if": "COMMAND",
    "one_at_a_time": "ATTRIBUTE",
    "set": "KEY=VALUE",
    "unset": "KEY",
    "into": "PATH",
}
HOSTS_FILE = click.Option(["--hosts-file"], type=Path, metavar="FILE", help="A file that lists hosts.")


def parameters(workflow: Workflow, local_files: bool) -> list[click.Parameter]:
    """Values stay text here. `Workflow.validate` reads them, as it does for every other front door."""
    offered = [
        parameter(option) for option in workflow.options.values() if local_files or option.type != FileText
    ]
    return [*offered, HOSTS_FILE] if local_files and "constraint" in workflow.options else offered


def parameter(option: Option) -> click.Parameter:
    kind = msgspec.inspect.type_info(option.type)
    kind = kind.types[0] if isinstance(kind, msgspec.inspect.UnionType) else kind
    many = isinstance(kind, msgspec.inspect.ListType)
    if option.positional:
        return click.Argument([option.name], nargs=-1 if many else 1, required=option.default is REQUIRED)
    names = [option.flag, f"{option.name}_" if iskeyword(option.name) else option.name]
    if isinstance(kind, msgspec.inspect.BoolType):
        return click.Option(names, is_flag=True, help=option.help)
    shown = (
        f" [default: {as_typed(option.default)}]" if option.default and option.default is not REQUIRED else ""
    )
    metavar = "N" if isinstance(kind, msgspec.inspect.IntType) else METAVARS_BY_NAME.get(option.name, "TEXT")
    if isinstance(kind, msgspec.inspect.CustomType):
        metavar = METAVARS_BY_TYPE.get(kind.cls.__name__, metavar)
    settings: dict[str, Any] = {"metavar": metavar}
    if option.type == FileText:
        settings = {"type": Path, "metavar": "FILE"}
    elif isinstance(kind, msgspec.inspect.LiteralType):
        settings = {"type": click.Choice(kind.values)}
    return click.Option(names, multiple=many, help=option.help + shown, **settings)


def amendments() -> list[click.Parameter]:
    return [
        click.Option([f"--{name.replace('_', '-')}", f"{name}_"], metavar=metavar, help=meaning)
        for name, (metavar, meaning) in amending.OPTIONS.items()
    ]


def given(context: click.Context, values: dict[str, Any]) -> dict[str, Any]:
    """The arguments that were typed, with each local file replaced by what it holds."""
    arguments: dict[str, Any] = {}
    for name, value in values.items():
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE and value != ():
            arguments[name.rstrip("_")] = list(value) if isinstance(value, tuple) else value
    if hosts_file := arguments.pop("hosts_file", None):
        arguments["hosts"] = arguments.get("hosts", []) + selection.from_file(hosts_file)
    return {name: read_text(value) if isinstance(value, Path) else value for name, value in arguments.items()}


def split(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError as error:
        raise Refused(f"{error}.") from None


def parse(words: list[str]) -> tuple[str, dict[str, Any]]:
    """A workflow's name and arguments, from a command that names no local file."""
    if not words:
        raise Refused("No workflow is named.")
    workflow = workflow_named(words[0])
    command = HostsCommand(
        workflow.name, params=parameters(workflow, local_files=False), add_help_option=False
    )
    try:
        context = command.make_context(workflow.name, words[1:])
    except click.ClickException as error:
        raise Refused(error.format_message()) from None
    return workflow.name, given(context, context.params)


def parse_configured(line: str) -> tuple[str, dict[str, Any]]:
    """A run in the config, which may have been pasted from a terminal."""
    return parse([word for word in split(line) if word not in ("--yes", "-y", "--detach")])
