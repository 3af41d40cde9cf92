"""Runs one piece of work for many hosts side by side, so that a slow host holds up no other."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")
LAGGARDS_AFTER = 0.3

# Threads are made only as needed, and kept: making them anew costs as much as a quick step does.
threads = ThreadPoolExecutor(10_000, thread_name_prefix="host")


def fan_out(work: Callable[[T], U], items: list[T], at_once: int) -> Iterator[dict[T, U]]:
    """Yields all the results together or, whenever the rest lag, those that are in so far."""
    if len(items) == 1:
        yield {items[0]: work(items[0])}
        return
    untried, finished = deque(items), deque[tuple[T, U]]()

    def take_turns() -> None:
        for item in emptying(untried):
            finished.append((item, work(item)))

    running, seen = [threads.submit(take_turns) for _ in items[:at_once]], 0
    try:
        while wait(running, LAGGARDS_AFTER).not_done:
            if len(finished) == seen > 0:
                yield dict(emptying(finished))
            seen = len(finished)
        for each in running:
            each.result()
        if finished:
            yield dict(finished)
    finally:
        untried.clear()


def emptying(queue: deque[T]) -> Iterator[T]:
    with suppress(IndexError):
        while True:
            yield queue.popleft()
