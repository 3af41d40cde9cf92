"""Carries calls from workers to the process that owns the simulated pool, so that it outlives them."""

import os
import threading
import time
from collections import deque
from contextlib import suppress
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import Any

from poolkeeper.errors import Trouble, Unreachable
from sandbox.simulated.answers import Answers, Silence
from sandbox.simulated.pool import SimulatedPool

TICK = 0.02
DEADLINE = 2


class Server:
    def __init__(self, pool: SimulatedPool, path: Path) -> None:
        self.pool, self.path = pool, path
        self._listener = Listener(str(path), backlog=1024)
        self._closed = threading.Event()
        for work in (self._accept, self._keep_time):
            threading.Thread(target=work, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        Client(str(self.path)).close()
        self._listener.close()

    def _keep_time(self) -> None:
        while not self._closed.wait(TICK):
            self.pool.catch_up()

    def _accept(self) -> None:
        with suppress(OSError):
            while not self._closed.is_set():
                threading.Thread(target=self._answer, args=[self._listener.accept()], daemon=True).start()

    def _answer(self, connection: Connection) -> None:
        with connection, suppress(EOFError, OSError):
            while True:
                identity, process, call = connection.recv()
                try:
                    result = Answers(self.pool, identity, process)(*call)
                except Silence as silence:
                    time.sleep(DEADLINE)
                    result = Unreachable(str(silence))
                except Trouble as trouble:
                    result = trouble
                connection.send(result)


class Wire:
    def __init__(self, path: Path, identity: str) -> None:
        self._path, self._identity = str(path), identity
        self._idle: deque[Connection] = deque()

    def __call__(self, *call: Any) -> Any:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = Client(self._path)
        connection.send((self._identity, os.getpid(), call))
        result = connection.recv()
        self._idle.append(connection)
        if isinstance(result, Trouble):
            raise result
        return result
