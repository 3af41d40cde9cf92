"""Runs one piece of work for many hosts side by side, so that a slow host holds up no other."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

LAGGARDS_AFTER = 0.3

# Threads are made only as needed, and kept: making them anew costs as much as a quick step does.
threads = ThreadPoolExecutor(10_000, thread_name_prefix="host")
under_way: set[object] = set()


def fan_out[T, U](work: Callable[[T], U], items: list[T], at_once: int) -> Iterator[dict[T, U]]:
    """Yields all the results together or, whenever the rest lag, those that are in so far."""
    if len(items) == 1:
        yield {items[0]: work(items[0])}
        return
    untried, finished = deque(items), deque[tuple[T, U]]()

    def take_turns() -> None:
        for item in emptying(untried):
            finished.append((item, work(item)))

    def widen(width: int) -> None:
        more = min(len(untried), min(at_once, width) - len(running))
        running.extend(threads.submit(take_turns) for _ in range(more))

    running: list[Future[None]] = []
    seen = 0
    under_way.add(take_turns)
    try:
        # Batches share the threads: a thousand of them fighting for the GIL would starve the heartbeat.
        widen(max(1, at_once // len(under_way)))
        while wait(running, LAGGARDS_AFTER).not_done:
            is_stuck = len(finished) == seen
            widen(2 * len(running) if is_stuck else at_once // len(under_way))
            if is_stuck and finished:
                yield dict(emptying(finished))
            seen = len(finished)
        for each in running:
            each.result()
        if finished:
            yield dict(finished)
    finally:
        untried.clear()
        under_way.discard(take_turns)


def emptying[T](queue: deque[T]) -> Iterator[T]:
    with suppress(IndexError):
        while True:
            yield queue.popleft()
