"""Keeps a frozen worker's calls from reaching the pool late, when another worker has done its work.

It can freeze at any line, so no check of its own is enough. Each call carries the time by which it must
start, and whatever carries it out drops it after that.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
lazy from concurrent.futures import ThreadPoolExecutor

START_WITHIN = 5

Confirm = Callable[[], float]
"""Raises `Superseded`, or gives a recent moment, by `time.monotonic`, at which the work was still ours."""

_confirm: ContextVar[Confirm] = ContextVar("confirm", default=lambda: math.inf)


class Superseded(Exception):
    """The work has passed to another worker, or is no longer wanted."""


class Late(Exception):
    """A call was dropped. It is no `Trouble`, which a step might take for news of its host."""


@contextmanager
def fenced(confirm: Confirm) -> Iterator[None]:
    """Applies to every call that this thread makes to HTCondor or over ssh."""
    token = _confirm.set(confirm)
    try:
        yield
    finally:
        _confirm.reset(token)


def start_by() -> float:
    return _confirm.get()() + START_WITHIN


def side_by_side[T, U](work: Callable[[T], U], items: Iterable[T], at_once: int) -> list[U]:
    """In threads that have the caller's fence."""
    context = copy_context()
    with ThreadPoolExecutor(at_once) as threads:
        return list(threads.map(lambda item: context.copy().run(work, item), items))
