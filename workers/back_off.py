"""Pauses between tries at delivering a message."""

import time


class BackOff:
    """One pause for each recipient, which doubles with each failure in a row."""

    def __init__(self, shortest: float, longest: float) -> None:
        self.shortest, self.longest = shortest, longest
        self.next_pause: dict[str, float] = {}
        self.until: dict[str, float] = {}

    def is_paused(self, name: str) -> bool:
        return time.monotonic() < self.until.get(name, 0)

    def failed(self, name: str) -> None:
        pause = self.next_pause.get(name, self.shortest)
        self.until[name], self.next_pause[name] = time.monotonic() + pause, min(self.longest, 2 * pause)

    def succeeded(self, name: str) -> None:
        self.next_pause.pop(name, None)
        self.until.pop(name, None)

    def first_to_end(self) -> float:
        """By `time.monotonic`, or 0 if nobody is paused."""
        return min(map(self.until.__getitem__, filter(self.is_paused, self.until)), default=0)
