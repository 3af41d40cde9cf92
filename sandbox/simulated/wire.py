"""Carries calls from workers to the process that owns the simulated pool, so that it outlives them."""

import os
import pickle
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from poolkeeper.errors import Trouble, Unreachable
from poolkeeper.fence import Late, start_by
from sandbox.simulated.answers import Answers
from sandbox.simulated.calls import Silence
from sandbox.simulated.pool import SimulatedPool

TICK = 0.02
DEADLINE = 2


class Server:
    def __init__(self, pool: SimulatedPool, path: Path) -> None:
        self.pool, self.path = pool, path
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX, backlog=4096)
        self._closed = threading.Event()
        for work in (self._accept, self._keep_time):
            threading.Thread(target=work, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _keep_time(self) -> None:
        while not self._closed.wait(TICK):
            self.pool.catch_up()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._answer, args=self._listener.accept()[:1], daemon=True).start()

    def _answer(self, connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as calls, suppress(EOFError, OSError, pickle.PickleError):
            while True:
                identity, process, latest, call = pickle.load(calls)
                self.pool.before_call(process, call)
                try:
                    in_time = time.monotonic() < latest
                    result = Answers(self.pool, identity, process)(*call) if in_time else Late()
                except Silence as silence:
                    time.sleep(DEADLINE)
                    result = Unreachable(str(silence))
                except Trouble as trouble:
                    result = trouble
                if self.pool.latency:
                    time.sleep(self.pool.latency)
                connection.sendall(pickle.dumps(result))


class Wire:
    def __init__(self, path: Path, identity: str) -> None:
        self._path, self._caller = str(path), (identity, os.getpid())
        self._idle: deque[tuple[socket.socket, BinaryIO]] = deque()

    def __call__(self, *call: Any) -> Any:
        message = pickle.dumps((*self._caller, start_by(), call))
        try:
            connection, replies = self._idle.pop()
        except IndexError:
            connection = socket.socket(socket.AF_UNIX)
            connection.connect(self._path)
            replies = connection.makefile("rb")
        connection.sendall(message)
        result = pickle.load(replies)
        self._idle.append((connection, replies))
        if isinstance(result, Exception):
            raise result
        return result
