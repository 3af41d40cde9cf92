"""The logins under way. Those that must pass one sshd, such as a bastion's, go a few at a time.

Knocking until it opens would not do: from OpenSSH 9.8, an sshd bans an address whose logins time out.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

AT_ONCE = 6  # A stock sshd starts to hang up at ten.
USUAL_LOGIN = 0.75
SLOW_LOGIN = 2.0  # Assumed until one is answered, or a busy bastion would be sent more and more.
LOOK_AGAIN = 0.1


class LoginQueue:
    def __init__(self) -> None:
        self._under_way: dict[object, float] = {}
        self.slowest = 0.0  # Of the logins that were answered since the line was last empty.
        self._changed = threading.Condition()

    @contextmanager
    def login(self, must_wait: Callable[[], bool], until: float) -> Iterator[Callable[[], None]]:
        """`must_wait` is asked only in a crowd. Gives what to call when the host has answered."""
        login = object()
        while not self._enter(login):
            if time.monotonic() > until or not must_wait():
                break
            with self._changed:
                self._changed.wait(LOOK_AGAIN)

        def leave(answered: bool) -> None:
            with self._changed:
                if (began := self._under_way.pop(login, None)) is not None:
                    if answered:
                        self.slowest = max(self.slowest, USUAL_LOGIN, time.monotonic() - began)
                    if not self._under_way:
                        self.slowest = 0.0
                    self._changed.notify()

        try:
            yield lambda: leave(answered=True)
        finally:
            leave(answered=False)

    def _enter(self, login: object) -> bool:
        """One that takes far longer than the others is past the bastion, and waits for a dead host."""
        with self._changed:
            now, patience = time.monotonic(), 2 * (self.slowest or SLOW_LOGIN)
            if sum(now - began < patience for began in self._under_way.values()) >= AT_ONCE:
                return False
            self._under_way[login] = now
            return True
