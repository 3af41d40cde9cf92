"""The times of a planned outage."""

from msgspec import Struct, field

LONGEST_MARGIN = 900


class Outage(Struct, frozen=True):
    """The power is off from `start` to `end`.

    lead: How long before the start jobs with no known limit stop being let on.
    margin: The time that is kept for vacating jobs, and again for shutting down.
    tiers: Its execute hosts, its access points, and its central managers.
    """

    start: float
    end: float
    lead: float
    margin: float
    tiers: tuple[list[str], list[str], list[str]] = field(default_factory=lambda: ([], [], []))

    @property
    def vacate_at(self) -> float:
        return self.start - 2 * self.margin

    @property
    def close_at(self) -> float:
        """Jobs must end by then."""
        return self.start - self.margin

    def may_be_off(self, now: float) -> bool:
        """Whether it would explain that no host answers."""
        return self.vacate_at <= now

    @property
    def unlimited_until(self) -> float:
        return min(self.start - self.lead, self.close_at)


def usual_margin(notice: float) -> float:
    """At short notice, most of the time is still left to jobs."""
    return min(LONGEST_MARGIN, notice / 5)
