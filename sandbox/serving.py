"""A running `poolkeeper serve`, and a browser to look at it with."""

import json
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

import httpx
from playwright.sync_api import Browser, Page, sync_playwright

PATIENCE = 90


class Served:
    """Takes over a process that was started as `serve --port 0`, with its standard error on a pipe."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stderr
        self.process, self.log, self._clients = process, list[str](), ExitStack()
        for line in process.stderr:
            self.log.append(line)
            if '"serving"' in line:
                self.url: str = json.loads(line)["url"]
                break
        else:
            raise AssertionError(f"The server did not start:\n{''.join(self.log)}")
        threading.Thread(target=self.log.extend, args=[process.stderr], daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._clients.close()
        self.process.terminate()
        self.process.wait(PATIENCE)

    def client(self, token: str = "") -> httpx.Client:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        client = httpx.Client(base_url=self.url, headers=headers, timeout=PATIENCE, trust_env=False)
        return self._clients.enter_context(client)

    def sign_in(self, page: Page, token: str, view: str = "") -> Page:
        page.set_default_timeout(PATIENCE * 1000)
        page.goto(f"{self.url}/#{view}")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Sign out").wait_for()
        return page


@contextmanager
def chromium() -> Iterator[Browser]:
    program = shutil.which("chromium")
    assert program, "chromium is not on PATH. scripts/setup installs it."
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


def request_from_page(page: Page, workflow: str, button: str = "Start", **fields: str) -> None:
    """Fill in a workflow's form by its labels, preview it, and press `button`."""
    page.get_by_role("button", name="New request").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Workflow").select_option(workflow)
    for label, text in fields.items():
        dialog.get_by_label(label, exact=True).fill(text)
    dialog.get_by_role("button", name="Preview").click()
    dialog.get_by_role("button", name=button).click()
