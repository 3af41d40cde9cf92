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
    **dict.fromkeys(["waiting", "draining", "paused", "awaiting-approval", "skipped", "unknown"], "yellow"),
    **dict.fromkeys(["running", "active", "offline"], "cyan"),
}
NARROWEST_TEXT = 30
WIDEST_COLUMN = 60  # A longer cell juts out, so that it pads no other row.
UNDERNEATH = 4


def say(*lines: str, err: bool = False) -> None:
    for line in lines:
        click.echo("\n".join(wrapped(printable(line), terminal_width(err))), err=err)


def terminal_width(err: bool) -> int | None:
    """None for a pipe or a file, where a line is never broken."""
    return shutil.get_terminal_size().columns if (sys.stderr if err else sys.stdout).isatty() else None


def wrapped(text: str, width: int | None) -> list[str]:
    """Paths, tokens and addresses stay whole, so that they can be copied."""
    if width is None or len(text) <= width:
        return [text]
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False) or [""]


def print_json(value: object) -> None:
    sys.stdout.write(msgspec.json.encode(value).decode() + "\n")


def table_lines(rows: Iterable[Sequence[object]], width: int | None) -> list[str]:
    """Aligned columns, with the last one wrapped to `width`. Where that is too tight, it goes underneath."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    columns = list(zip(*cells, strict=True))[:-1]
    widths = [max((len(cell) for cell in each if len(cell) <= WIDEST_COLUMN), default=0) for each in columns]
    lines = []
    for *fixed, last in cells:
        indent = sum(max(size, len(cell)) + 2 for cell, size in zip(fixed, widths, strict=True))
        padded = [
            (click.style(cell, fg=COLOURS[cell]) if cell in COLOURS else cell) + " " * (size - len(cell))
            for cell, size in zip(fixed, widths, strict=True)
        ]
        if width and fixed and last and width - indent < min(NARROWEST_TEXT, len(last)):
            margin, first, rest = UNDERNEATH, "", wrapped(last, max(1, width - UNDERNEATH))
        else:
            margin, (first, *rest) = indent, wrapped(last, width and width - indent)
        lines += ["  ".join([*padded, first]).rstrip(), *(" " * margin + line for line in rest)]
    return lines


def print_table(rows: Iterable[Sequence[object]], err: bool = False) -> None:
    if lines := table_lines(rows, terminal_width(err)):
        click.echo("\n".join(lines), err=err)


def short_time(iso: str | None) -> str:
    return (iso or "")[:16].replace("T", " ")
