"""Lets many viewers cost the pool no more than one."""

import threading
import time
from collections.abc import Callable


class SharedRead[T]:
    """One read at a time. All who arrive meanwhile share the next, so none gets an answer from before."""

    _value: T

    def __init__(self) -> None:
        self._lock, self._began = threading.Lock(), float("-inf")

    def get(self, read: Callable[[], T]) -> T:
        asked = time.monotonic()
        with self._lock:
            if self._began < asked:
                self._began, self._value = time.monotonic(), read()
            return self._value
