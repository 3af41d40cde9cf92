"""Takes the readings of idle time that `report` adds up."""

import time

from poolkeeper.engine.pool import Pool
from poolkeeper.requests.metering import INTERVAL, take_reading

TICK = 2.0
JOBS_A_SECOND = 100  # Each reading stores the running jobs, so a large drain is read less often.


class Meter:
    def __init__(self, pool: Pool, worker: str) -> None:
        self.pool, self.worker = pool, worker

    def tick(self) -> float:
        if not self.pool.ledger.leads(self.worker):
            return TICK
        began = time.monotonic()
        jobs = len(take_reading(self.pool).running)
        return max(INTERVAL, jobs / JOBS_A_SECOND, 5 * (time.monotonic() - began))
