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
    ends = time.monotonic() + timeout
    with Popen(
        command, bufsize=0, stdin=PIPE, stdout=PIPE, stderr=PIPE, encoding="utf-8", errors="replace"
    ) as process:
        assert process.stdin and process.stdout and process.stderr
        pipes = [process.stdout.fileno(), process.stderr.fileno()]
        heard, output = dict.fromkeys(pipes, b""), pipes[0]
        try:
            with suppress(BrokenPipeError):
                process.stdin.write(opening)
            while not (answered := cue.encode() in heard[output]) and output in pipes:
                if not (ready := wait(pipes, ends - time.monotonic())) or time.monotonic() > ends:
                    raise TimeoutExpired(command, timeout)
                for pipe in set(pipes).intersection(ready):
                    heard[pipe] += (more := os.read(pipe, 65536))
                    if not more:
                        pipes.remove(pipe)
            out, err = process.communicate(rest() if answered else None, ends - time.monotonic())
        finally:
            process.kill()
    early_out, early_err = (text.decode(errors="replace") for text in heard.values())
    return CompletedProcess(command, process.returncode, early_out + out, early_err + err)
