"""What is timed. The commands and routes are those that the product lists, so none is left out in silence."""

import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import click
from playwright.sync_api import Browser

from benchmarks.wide.inputs import Installation
from poolkeeper import cli
from poolkeeper.chat import commands
from poolkeeper.engine.workflow import WORKFLOWS
from poolkeeper.requests.handler import VERBS
from sandbox.serving import Served

# A command that is not here is given "all" if it takes hosts, and otherwise nothing.
ARGUMENTS = {
    "add-host": "new[001-100]",
    "amend": "{number} --max-out 10%",
    "undo": "{undoable}",
    "backup": "{backup_file}",
    "drain-queue": "ap --reason benchmark",
    "outage": "--from 2d --until 3d --jobs evict --reason benchmark",
    "offline": "all --reason benchmark",
    "online": "all --force",
    "remove-host": "{host}",
    "remove-jobs": "--owner ana",
    "repair": "health all",
    "roll": "health all",
    "show": "{number}",
    "watch": "{past}",
    "history": "{host}",
    "inspect": "{host}",
    "why": "{job}",
    "confirm": "{proposal}",
    "discard": "{proposal}",
    "token": "ada",
    "rearm": "kernel",
    "freeze": "--reason benchmark --until 1s",
    "worker": "--check",
}
BODIES = {
    "alerts": {"alerts": [{"labels": {"alertname": "DiskFailing", "instance": "cm:9100"}}]},
    "freeze": {"reason": "benchmark", "until": "1s"},
    "amend": {"max_out": "10%"},
    "previews": {"workflow": "reboot", "arguments": {"hosts": ["all"]}},
    "runs": {"workflow": "reboot", "arguments": {"hosts": ["all"], "at": "1d"}},
}
LEFT_OUT = {
    "init": "it asks a real collector: see benchmarks.reads",
    "service": "there is no private service beside a redis_url: see benchmarks.reads",
}
# Each view's URL, and what it has once it can be used.
VIEWS = {
    "overview": ("", "main:has(#attention .items):has(#host-counts .bar) #open-runs .item"),
    "hosts": ("#hosts", ".tiles > *"),
    "hosts, grouped": ("#hosts?group=name", ".tiles > *"),
    "a host": ("#hosts?host={host}", "#host"),
    "a host, in full": ("#hosts?host={host}", "#host:not(:has(.asking))"),
    "a quiet host, in full": ("#hosts?host={quiet_host}", "#host:not(:has(.asking))"),
    "runs": ("#runs", "#runs .item"),
    "runs, searched": ("#runs?search=nothing", "#runs > p.quiet:not(.asking)"),
    "runs of a host": ("#runs?host={host}", "#runs .item"),
    "runs of a quiet host": ("#runs?host={quiet_host}", "#runs .item"),
    "a run": ("#run-{number}", "#lanes td"),
    "a run, in full": ("#run-{number}", "#run:has(#course li) #waits td"),
    "rules": ("#rules", "#rules .card"),
    "outages": ("#outages", "#outages > :is(article, p.quiet:not(.asking))"),
    "calendar": ("#calendar", "main:has(.month) #windows .item"),
    "report": ("#report", "#report .totals"),
}
# Playwright's own selectors poll too seldom to time a view by.
UNTIL_DRAWN = """async (selector) => {
  for (const deadline = Date.now() + 120_000; !document.querySelector(selector); ) {
    if (Date.now() > deadline) throw new Error(`${selector} never appeared`);
    await new Promise((later) => setTimeout(later, 5));
  }
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
}"""

Work = Callable[[], str | None]


class Probe(NamedTuple):
    """`prepare` is not timed, and the work that it returns is. That gives a remark if it was not served."""

    door: str
    name: str
    prepare: Callable[[], Work]


def line_for(name: str, at: Installation) -> str:
    if name in VERBS:
        return f"{name} {at.run_to(name)} {at.another_host if name == 'skip' else ''}"
    workflow = WORKFLOWS.get(name)
    usual = "all" if workflow and "hosts" in workflow.options else ""
    return f"{name} {ARGUMENTS.get(name, usual).format_map(at)}" + (" --dry-run" if workflow else "")


def floors(at: Installation) -> Iterator[Probe]:
    def start_python() -> None:
        subprocess.run([sys.executable, "-c", "pass"], check=True)

    yield Probe("floor", "python -c pass", lambda: start_python)
    yield Probe("floor", "GET /healthz", partial(request, at, "get", "/healthz"))


def run(at: Installation, line: str) -> str | None:
    done = at.site.cli(*shlex.split(line), status=None)
    return done.stderr if done.returncode > 1 or "Traceback" in done.stderr else None


def restoring(at: Installation) -> Iterator[Probe]:
    """It comes last, since it ends the worker."""

    def prepare() -> Work:
        path = at.site.back_up()
        at.site.lose_ledger()
        return partial(run, at, f"restore {path}")

    yield Probe("cli", "restore", prepare)


def command_line(at: Installation) -> Iterator[Probe]:
    def serve() -> None:
        with Served(at.site.spawn("serve", "--port", "0")) as server:
            server.client().get("/healthz").raise_for_status()

    for name in ["--help", *cli.poolkeeper.list_commands(click.Context(cli.poolkeeper))]:
        if name == "serve":
            yield Probe("cli", "serve, up and down", lambda: serve)
        elif name not in (*LEFT_OUT, "restore"):
            yield Probe("cli", name, lambda name=name: partial(run, at, line_for(name, at)))


def request(at: Installation, method: str, route: str) -> Work:
    last = route.rpartition("/")[2]
    number = at.run_to(last) if last in VERBS else at.number
    path = route.format(number=number, host=at.host, job=at.job, name="kernel")
    body = {"host": at.another_host} if last == "skip" else BODIES.get(last) if method == "post" else None

    def send() -> str | None:
        with at.client.stream(method, path, json=body) as response:
            endless = response.headers["Content-Type"].startswith("text/event-stream")
            content = next(response.iter_bytes()) if endless else response.read()
        return None if response.is_success else content.decode()

    return send


def api(at: Installation) -> Iterator[Probe]:
    described = at.client.get("/openapi.json").json()["paths"] | {"/openapi.json": ["get"]}
    for route, methods in described.items():
        for method in methods:
            name = f"{method.upper()} {route.removeprefix('/api/v1')}"
            yield Probe("api", name, partial(request, at, method, route))


def chat(at: Installation) -> Iterator[Probe]:
    def say(line: str) -> str | None:
        text = at.slack.text(at.slack.say("ADA", line))
        served = "The plan" in text if "--dry-run" in line else not re.search("Try: help|went wrong", text)
        return None if served else text.strip("`")

    for name in ["help", *commands.offered()]:
        yield Probe("chat", name, lambda name=name: partial(say, line_for(name, at)))


def page(at: Installation, browser: Browser) -> Iterator[Probe]:
    """Each is timed until the frame after what it waits for. An open page asks on, so it is closed after."""
    with browser.new_context() as context:
        context.add_init_script(f"sessionStorage.token = '{at.token}'")
        tab = context.new_page()

        def drawn(selector: str) -> None:
            tab.evaluate(UNTIL_DRAWN, selector)

        def visit(place: str, selector: str) -> Work:
            tab.goto("about:blank")
            return lambda: tab.goto(f"{at.server.url}/{place}") and drawn(selector)

        def find() -> Work:
            tab.fill("#find", "?")
            return lambda: tab.keyboard.press("Backspace") or drawn(".tiles > *")

        def preview() -> Work:
            tab.click("header .primary")
            tab.select_option("#workflow", "reboot")
            tab.fill("#field-hosts", "all")
            return lambda: tab.keyboard.press("Enter") or drawn("#preview .plan")

        def on_hosts(prepare: Callable[[], Work]) -> Work:
            visit("#hosts", ".tiles > *")()
            return prepare()

        for name, (place, selector) in VIEWS.items():
            yield Probe("page", name, partial(visit, place.format_map(at), selector))
        yield Probe("page", "clear the search", partial(on_hosts, find))
        yield Probe("page", "a preview", partial(on_hosts, preview))
