"""What a worker does beside running steps."""

from poolkeeper.engine.pool import Pool
from poolkeeper.workers.clock import Clock
from poolkeeper.workers.loop import forever
from poolkeeper.workers.notifier import Notifier


def start(pool: Pool, worker: str) -> None:
    """Called once the worker has proved its access. Each duty falls to the holder of the loop's lease."""
    notifier = Notifier(pool, worker)
    forever("clock", Clock(pool, worker).tick)
    forever("notifier", notifier.tick)
    forever("long waits", notifier.look_for_long_waits)
