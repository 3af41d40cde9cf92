"""Several pools at a time, each of which is taken down even after a Ctrl-C."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event


def side_by_side[T](players: Iterable[Generator[T]], at_once: int, report: Callable[[T], None]) -> None:
    stopping = Event()

    def follow(player: Generator[T]) -> None:
        with closing(player):
            while not stopping.is_set() and (outcome := next(player, None)) is not None:
                report(outcome)

    with ThreadPoolExecutor(at_once) as threads:
        try:
            list(threads.map(follow, players))
        finally:
            stopping.set()
