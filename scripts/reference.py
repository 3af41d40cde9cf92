"""Writes the generated parts of docs/commands.md and docs/settings.md.

Run it with .venv/bin/python. With --check it changes nothing, and exits 1 if a page is stale.
"""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
from msgspec import NODEFAULT, inspect

from poolkeeper.cli import COMMANDS, poolkeeper
from poolkeeper.cli.workflows import workflow_command
from poolkeeper.engine.workflow import WORKFLOWS
from poolkeeper.requests import catalogue
from poolkeeper.rules.rule import Rule
from poolkeeper.sections import Config
from poolkeeper.values import Duration, Share

DOCS = Path(__file__).parents[1] / "docs"
GENERATED = re.compile(r"(<!-- scripts/reference\.py .*? -->\n)(.*?)(<!-- End )", re.DOTALL)
UNEXPLAINED = "WRITE ITS MEANING HERE"
TYPE_NAMES = {Duration: "duration", Share: "number or share", Path: "path"}


def table(headings: list[str], rows: Iterable[Iterable[str]]) -> str:
    lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in [headings, *rows])
    heading, *body = (f"| {line} |\n" for line in lines)
    return "".join(["\n", heading, "|---" * len(headings), "|\n", *body, "\n"])


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def prose(text: str) -> str:
    """Help text as Markdown, with its options and config tables as code."""
    text = " " + " ".join(text.split()).replace("[required]", "Required.")
    text = re.sub(r"\[default: ([^];]*).*", r"Default: \1.", text)  # Drops the range that click adds.
    return re.sub(r"(?<= )(--[a-z-]+|\[\w+\])", r"`\1`", text).strip()


def usage(name: str, command: click.Command) -> str:
    return f"`{' '.join([name, *command.collect_usage_pieces(click.Context(command))[1:]])}`"


def options(command: click.Command) -> list[tuple[str, str]]:
    context = click.Context(command)
    records = (each.get_help_record(context) for each in command.params if isinstance(each, click.Option))
    return [(names.replace("INTEGER RANGE", "N"), prose(text)) for names, text in filter(None, records)]


def explained(options: list[tuple[str, str]]) -> str:
    return "<br>".join(f"`{names}`: {text}" if text else f"`{names}`" for names, text in options)


def workflows() -> str:
    catalogue.load_workflows(Config())
    rows, takers = [], defaultdict[tuple[str, str], list[str]](list)
    for name, workflow in sorted(WORKFLOWS.items()):
        if workflow.function.__module__.startswith("poolkeeper.") and (command := workflow_command(name)):
            rows.append((usage(name, command), prose(workflow.description)))
            for option in options(command):
                takers[option].append(name)
    shared = defaultdict[str, list[tuple[str, str]]](list)
    for option, names in sorted(takers.items(), key=lambda each: (-len(each[1]), each[1])):
        shared["All" if len(names) == len(rows) else quoted(names)].append(option)
    option_rows = ((names, explained(each)) for names, each in shared.items())
    return (
        f"\n## Workflows\n{table(['Workflow', 'What it does'], rows)}"
        f"## Options of workflows\n{table(['Workflows', 'Options'], option_rows)}"
    )


def command_rows(name: str, command: click.Command) -> Iterator[tuple[str, str, str]]:
    if isinstance(command, click.Group):
        for word, each in command.commands.items():
            yield from command_rows(f"{name} {word}", each)
    elif not command.hidden:
        own = [(names, "" if names == "--json" else text) for names, text in options(command)]
        yield usage(name, command), prose(command.help or ""), explained(own)


def commands(_: str) -> str:
    context = click.Context(poolkeeper)
    names = (name for modules in COMMANDS.values() for names in modules.values() for name in names)
    found = {name: poolkeeper.get_command(context, name) for name in names}
    rows = (row for name, command in found.items() if command for row in command_rows(name, command))
    return f"{workflows()}## Other commands\n{table(['Command', 'What it does', 'Options'], rows)}"


def type_name(kind: inspect.Type) -> str:
    match kind:
        case inspect.UnionType(types=types):
            return " or ".join(type_name(each) for each in types if not isinstance(each, inspect.NoneType))
        case inspect.LiteralType(values=values):
            return quoted(map(str, values))
        case inspect.CustomType(cls=cls):
            return TYPE_NAMES[cls]
        case inspect.DictType() | inspect.StructType():
            return "table"
    words = {"StrType": "text", "IntType": "number", "BoolType": "boolean", "ListType": "list"}
    return words[type(kind).__name__]


def default_of(field: inspect.Field) -> str:
    value = field.default
    if field.required:
        return "Required"
    if value is None or value is NODEFAULT or type_name(field.type) == "table":
        return ""
    return f"`{json.dumps(str(value) if isinstance(value, Duration) else value)}`"


def keys(section: inspect.StructType, prefix: str, listed: set[type]) -> Iterator[tuple[str, str, str]]:
    """Each key with its type and default. A kind of table is spelt out only where it first appears."""
    listed.add(section.cls)
    for field in section.fields:
        name, kind = prefix + field.encode_name, field.type
        if name == "rules":  # The config leaves each rule untyped, so that a bad one stops nothing else.
            name, kind = f"{name}.NAME", inspect.type_info(Rule)
        elif isinstance(kind, inspect.DictType) and isinstance(kind.value_type, inspect.StructType):
            name, kind = f"{name}.NAME", kind.value_type
        elif isinstance(kind, inspect.UnionType) and isinstance(kind.types[0], inspect.StructType):
            kind = kind.types[0]
        if isinstance(kind, inspect.StructType) and kind.cls not in listed:
            yield from keys(kind, f"{name}.", listed)
        else:
            yield name, type_name(kind), default_of(field)


def settings(old: str) -> str:
    meanings = dict(re.findall(r"^\| `(\S+)` \|.*?\|.*?\| (.+) \|$", old.replace(r"\|", "|"), re.MULTILINE))
    config = inspect.type_info(Config)
    assert isinstance(config, inspect.StructType)
    # In TOML, the keys that are in no table must come first.
    found = sorted(keys(config, "", set()), key=lambda key: "." in key[0] or key[1] == "table")
    rows = ((f"`{name}`", kind, default, meanings.get(name, UNEXPLAINED)) for name, kind, default in found)
    return table(["Setting", "Type", "Default", "Meaning"], rows)


def main(only_check: bool) -> str | None:
    problems = []
    for page, write in {DOCS / "commands.md": commands, DOCS / "settings.md": settings}.items():
        before, opening, old, closing, after = GENERATED.split(page.read_text())
        if (new := write(old)) != old and only_check:
            problems.append(f"docs/{page.name} is stale. Run: .venv/bin/python scripts/reference.py")
        elif new != old:
            page.write_text(before + opening + new + closing + after)
        if UNEXPLAINED in new:
            problems.append(f"A setting needs its meaning in docs/{page.name}.")
    return "\n".join(problems) or None


if __name__ == "__main__":
    sys.exit(main("--check" in sys.argv))
