"""Child processes that call the bindings, each call under a deadline.

The bindings hold the GIL and have no timeouts, so only the kernel can end a call: an alarm with its default
action. Children are forked from a small parent that has the bindings loaded and no threads, and are reused,
because a warm security session is several times quicker.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from poolkeeper.errors import Failure, Trouble, Unreachable
from poolkeeper.fence import Late, start_by

MOST_AT_ONCE = 128
START_UP = 30
MOST_CALLS = 2000  # The bindings lose about 2 KB in each `exchange`, so a child makes way for a new one.


@dataclass(eq=False)
class Child:
    connection: Connection
    peers: set[str]
    calls: int = 0


class Children:
    def __init__(self, environment: dict[str, str]) -> None:
        self._environment = environment
        self._idle: list[Child] = []
        self._places = threading.Semaphore(MOST_AT_ONCE)
        self._choosing, self._forking = threading.Lock(), threading.Lock()
        self._parent: subprocess.Popen[bytes] | None = None

    def call(self, deadline: float, name: str, *arguments: Any) -> Any:
        address = arguments[0] if arguments and isinstance(arguments[0], str) else ""
        with self._places:
            order = start_by(), deadline, name, arguments
            child = self._child_for(address.rpartition("?")[0].rpartition(":")[0])
            try:
                child.connection.send(order)
                if not child.connection.poll(deadline + START_UP):
                    raise Unreachable("HTCondor's bindings do not load. Does this machine's name resolve?")
                result = child.connection.recv()
            except EOFError, OSError:
                raise Unreachable(f"no answer in {deadline:g} s") from None
            child.calls += 1
            if child.calls < MOST_CALLS:
                with self._choosing:
                    self._idle.append(child)
            else:
                child.connection.close()
        if isinstance(result, Exception):
            raise result
        return result

    def _child_for(self, peer: str) -> Child:
        """One that has a session with the host, if possible, and else the one that has the fewest."""
        with self._choosing:
            child = min(self._idle, key=lambda idle: (peer not in idle.peers, len(idle.peers)), default=None)
            if child:
                self._idle.remove(child)
        child = child or Child(self._fork(), set())
        child.peers.add(peer)
        return child

    def _fork(self) -> Connection:
        with self._forking:
            if self._parent is None or self._parent.poll() is not None:
                self._orders, theirs = socket.socketpair()
                with theirs:
                    command = [sys.executable, "-P", "-m", __name__]
                    self._parent = subprocess.Popen(
                        command, stdin=theirs.fileno(), env=os.environ | self._environment
                    )
            ours, theirs = socket.socketpair()
            with theirs:
                socket.send_fds(self._orders, [b"."], [theirs.fileno()])
        return Connection(ours.detach())


def fork_on_order() -> None:
    # Those that every run needs, or each child would load them for itself.
    from poolkeeper.pool.condor import calls, knobs, master, running, slots  # noqa: F401

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    orders = socket.socket(fileno=0)
    while descriptors := socket.recv_fds(orders, 1, 1)[1]:
        with Connection(descriptors[0]) as caller:
            if os.fork():
                continue
            try:
                while True:
                    latest, deadline, name, arguments = caller.recv()
                    # First, so that a child that is itself frozen after its look at the clock dies on waking.
                    signal.setitimer(signal.ITIMER_REAL, deadline)
                    try:
                        result = calls.call(name, arguments) if time.monotonic() < latest else Late()
                    except Exception as error:
                        result = error if isinstance(error, Trouble) else Failure(f"{name}: {error!r}")
                    signal.setitimer(signal.ITIMER_REAL, 0)
                    caller.send(result)
            finally:
                os._exit(0)


if __name__ == "__main__":
    fork_on_order()
