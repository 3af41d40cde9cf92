"""What poolkeeper says in chat, whatever the platform."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from poolkeeper.engine.model.run import Run
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.requests import views
from poolkeeper.values import counted, printable

LONGEST = 9000  # Bytes. Slack refuses blocks of about 12,000 in all, and Mattermost a post of over 16,383.
LONGEST_LINE = 550  # Escaped, it still fits one of Slack's blocks.
LONGEST_CELL, WIDEST_COLUMN = 200, 40


class Button(NamedTuple):
    """Pressing it is the same as typing `command`."""

    label: str
    command: str


class Message(Struct):
    """Platforms show all the lines as code, where nothing is a mention, a link or markup."""

    lines: list[str]
    buttons: list[Button] = []

    def safe_lines(self, escape: Callable[[str], str] = str) -> list[str]:
        kept, size = list[str](), 0
        for line in self.lines:
            text = escape(printable(cut(line, LONGEST_LINE)).replace("`", "'"))
            if (size := size + len(text.encode()) + 1) > LONGEST:
                return [*kept, f"… and {counted(len(self.lines) - len(kept), 'more line')}."]
            kept.append(text)
        return kept


def cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def table(rows: Iterable[Sequence[object]]) -> list[str]:
    """A long list of hosts is cut, so that it leaves room for what is said of them."""
    cells = [[*(cut(str(cell), LONGEST_CELL) for cell in first), str(last)] for *first, last in rows]
    widths = [min(WIDEST_COLUMN, max(map(len, column))) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in cells]


def plan_lines(view: views.PlanView) -> list[str]:
    stages = (
        f"{number}. {stage.title}"
        + (f" ({stage.limit})" if stage.limit else "")
        + (f": {stage.hosts}" if stage.hosts else "")
        for number, stage in enumerate(view.stages, 1)
    )
    return [f"The plan, for {counted(len(view.hosts), 'host')}:", *stages, *view.notes]


def about_run(ledger: Ledger, run: Run) -> Message:
    request = run.request
    lines = [
        f"Run {run.id}, {run.title}: {run.state.replace('-', ' ')}",
        f"Pool {run.pool}, requested by {request.by}"
        + (f", approved by {run.approved_by}" if run.approved_by else "")
        + (f": {request.reason}" if request.reason else ""),
        *filter(None, [run.status]),
    ]
    if run.started:
        lanes = views.run_detail(ledger, run).hosts
        lines += [*table(views.lane_lines(lanes)), *views.remark_lines(lanes)]
    elif not run.ended:
        lines += plan_lines(views.plan_view(ledger.plan(run.id)))
    return Message(lines, buttons(run))


def buttons(run: Run) -> list[Button]:
    cancel = Button("Cancel", f"cancel {run.id}")
    if run.state == "awaiting-approval":
        approve = Button("Approve", f"approve {run.id} --plan {run.plan_version}")
        return [approve, Button("Deny", f"deny {run.id}"), cancel]
    return [] if run.ended or run.cancelled_by else [cancel]
