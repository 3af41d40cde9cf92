"""Runs a program whose input comes in two parts. The second is made only once it has answered the first."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from subprocess import PIPE, CompletedProcess, Popen, TimeoutExpired


def converse(
    command: list[str], opening: str, cue: str, rest: Callable[[], str], timeout: float
) -> CompletedProcess[str]:
    ends, heard = time.monotonic() + timeout, b""
    with Popen(
        command, bufsize=0, stdin=PIPE, stdout=PIPE, stderr=PIPE, encoding="utf-8", errors="replace"
    ) as process:
        assert process.stdin and process.stdout
        try:
            with suppress(BrokenPipeError):
                process.stdin.write(opening)
            while not (answered := cue.encode() in heard):
                if not wait([process.stdout.fileno()], ends - time.monotonic()):
                    raise TimeoutExpired(command, timeout)
                if not (more := os.read(process.stdout.fileno(), 65536)):
                    break
                heard += more
            out, err = process.communicate(rest() if answered else None, ends - time.monotonic())
        finally:
            process.kill()
    return CompletedProcess(command, process.returncode, heard.decode(errors="replace") + out, err)
