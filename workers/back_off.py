"""Pauses between tries, as at delivering a message or at reaching a host."""

import time


class BackOff:
    """One pause for each name, which doubles each time until it is reset."""

    def __init__(self, shortest: float, longest: float) -> None:
        self.shortest, self.longest = shortest, longest
        self.next_pause: dict[str, float] = {}
        self.until: dict[str, float] = {}

    def is_paused(self, name: str) -> bool:
        return time.monotonic() < self.until.get(name, 0)

    def pause(self, name: str) -> float:
        """Returns for how long."""
        pause = self.next_pause.get(name, self.shortest)
        self.until[name], self.next_pause[name] = time.monotonic() + pause, min(self.longest, 2 * pause)
        return pause

    def reset(self, name: str) -> None:
        self.next_pause.pop(name, None)
        self.until.pop(name, None)

    def no_longer_paused(self) -> set[str]:
        return {name for name in self.until.copy() if not self.is_paused(name)}

    def first_to_end(self) -> float:
        """By `time.monotonic`, or 0 if nobody is paused."""
        return min(map(self.until.__getitem__, filter(self.is_paused, self.until)), default=0)
