"""How much a caller may ask of the server."""

from time import monotonic

from fastapi import HTTPException

LARGEST_BODY = 2 * 1024 * 1024  # Room for 10,000 full host names, both selected and as previewed.
MOST_CONNECTIONS = 500
REQUESTS_A_SECOND = 100
BURST = 300
MOST_CALLERS = 10_000


class Throttle:
    """Each request costs its caller a slice of time, and nobody may run up more than a burst of them."""

    def __init__(self) -> None:
        self._paid_until: dict[str, float] = {}

    def admit(self, caller: str) -> None:
        now = monotonic()
        owed = max(0, self._paid_until.get(caller, now) - now) + 1 / REQUESTS_A_SECOND
        if owed > BURST / REQUESTS_A_SECOND:
            why = f"Too many requests. The limit is {REQUESTS_A_SECOND} a second."
            raise HTTPException(429, why, {"Retry-After": "1"})
        if len(self._paid_until) > MOST_CALLERS:
            self._paid_until.clear()
        self._paid_until[caller] = now + owed
