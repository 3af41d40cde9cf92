"""Printing. Whatever people typed or hosts said is shown as text, never obeyed."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

import click
import msgspec

from poolkeeper.values import printable

COLOURS = {
    **dict.fromkeys(["succeeded", "done", "online"], "green"),
    **dict.fromkeys(["failed", "unreachable", "absent"], "red"),
    **dict.fromkeys(["waiting", "draining", "paused", "awaiting-approval", "skipped"], "yellow"),
    **dict.fromkeys(["running", "active", "offline"], "cyan"),
}
NARROWEST_TEXT = 30


def say(text: str = "", err: bool = False) -> None:
    click.echo(printable(text), err=err)


def print_json(value: object) -> None:
    sys.stdout.write(msgspec.json.encode(value).decode() + "\n")


def table_lines(rows: Iterable[Sequence[object]], width: int | None) -> list[str]:
    """Aligned columns, with the last one wrapped to `width`."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)][:-1]
    indent, lines = sum(widths) + 2 * len(widths), []
    for *fixed, last in cells:
        padded = [
            click.style(cell.ljust(size), fg=COLOURS[cell]) if cell in COLOURS else cell.ljust(size)
            for cell, size in zip(fixed, widths, strict=True)
        ]
        room = max(NARROWEST_TEXT, width - indent) if width else len(last)
        first, *rest = textwrap.wrap(last, room, break_on_hyphens=False) if len(last) > room else [last]
        lines += ["  ".join([*padded, first]).rstrip(), *(" " * indent + line for line in rest)]
    return lines


def print_table(rows: Iterable[Sequence[object]], err: bool = False) -> None:
    at_terminal = (sys.stderr if err else sys.stdout).isatty()
    if lines := table_lines(rows, shutil.get_terminal_size().columns if at_terminal else None):
        click.echo("\n".join(lines), err=err)


def short_time(iso: str | None) -> str:
    return (iso or "")[:16].replace("T", " ")
