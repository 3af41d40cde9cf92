"""What a worker does beside running steps."""

from poolkeeper.engine.pool import Pool


def start(pool: Pool, worker: str) -> None:
    """Called once the worker has proved its access."""
