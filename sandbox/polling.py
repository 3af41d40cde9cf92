"""Waiting for a pool, which announces nothing."""

import time
from collections.abc import Callable
from pathlib import Path
from subprocess import Popen
from typing import Any


def until[T](predicate: Callable[[], T | None], seconds: float, what: str, every: float = 0.2) -> T:
    """Poll until `predicate` gives something true, and return that. `every` is the pause between looks."""
    deadline = time.monotonic() + seconds
    while not (result := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds:g} s for {what}.")
        time.sleep(every)
    return result


def await_freeze(process: Popen[Any]) -> None:
    until(lambda: "T (stopped)" in Path(f"/proc/{process.pid}/status").read_text(), 60, "the freeze")
