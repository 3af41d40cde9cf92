"""Maintenance windows and freezes: when each is open. Nothing here knows about runs."""

from poolkeeper.windows.publishing import feed
from poolkeeper.windows.schedule import Opening, coming, of_pool, open_or_next, openings, require

__all__ = ["Opening", "coming", "feed", "of_pool", "open_or_next", "openings", "require"]
