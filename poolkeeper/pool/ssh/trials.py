"""Remembers trial starts. One costs as much as a start does, and most hosts of a pool are alike."""

import math
import threading
import time
from collections.abc import Callable, Hashable

from poolkeeper.pool.ssh.shell import DiskSurvey
from poolkeeper.pool.ssh.trial import Trial

GOOD_FOR = 3600


def likeness(survey: DiskSurvey, host: str) -> Hashable:
    """The same for hosts on which a trial would end alike."""
    knobs = (
        (name, knob.raw or knob.value, knob.file.replace(host, ""))
        for name, knob in survey.knobs.items()
        if knob.is_the_sites
    )
    return survey.build, *survey.make_up, *knobs


class TrialCache:
    def __init__(self) -> None:
        self._latest: dict[Hashable, tuple[float, Trial]] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def once(self, kind: Hashable, run: Callable[[], Trial]) -> Trial:
        """Only a pass stands for other hosts. They wait for the first one's outcome, then go side by side."""
        with self._locks.setdefault(kind, threading.Lock()):
            when, trial = self._latest.get(kind, (-math.inf, Trial(tried=False)))
            if time.monotonic() - when >= GOOD_FOR:
                self._latest[kind] = time.monotonic(), (trial := run())
                return trial
        return trial if trial.tried and not trial.died else run()
