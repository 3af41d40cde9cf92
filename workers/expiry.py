"""Ends the holds whose --until has come."""

import time

from poolkeeper.engine.marks import Marks
from poolkeeper.engine.pool import Pool


def end_expired_holds(pool: Pool, hosts: list[str]) -> None:
    def drop_expired(host: str, marks: Marks) -> None:
        marks.holds = [hold for hold in marks.holds if hold.until is None or hold.until > time.time()]

    pool.ledger.amend(hosts, drop_expired, by="its --until")
