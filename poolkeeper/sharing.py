"""Lets many readers cost no more than one."""

import threading
import time
from collections.abc import Callable


class SharedRead[T]:
    """One read at a time. All who arrive meanwhile share the next, so none gets an answer from before."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: tuple[float, T] | None = None

    def get(self, read: Callable[[], T], max_age: float = 0) -> T:
        """With `max_age`, a read that began that many seconds ago will do."""
        earliest = time.monotonic() - max_age
        if (last := self._last) and last[0] >= earliest:
            return last[1]
        with self._lock:
            if self._last is None or self._last[0] < earliest:
                self._last = time.monotonic(), read()
            return self._last[1]
