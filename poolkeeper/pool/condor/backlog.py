"""What is left in an access point's queue, and when that should be done."""

from msgspec import Struct

from poolkeeper.values import counted


class Backlog(Struct):
    """`to_come` are the jobs that late-materializing clusters and DAGs have yet to queue.

    `ends` is a forecast. It is None if nothing is left, or if some job may take any time.
    """

    running: int = 0
    idle: int = 0
    held: int = 0
    to_come: int = 0
    dags: int = 0
    ends: float | None = None

    @property
    def is_empty(self) -> bool:
        return not (self.running or self.idle or self.held or self.to_come or self.dags)

    def __str__(self) -> str:
        jobs = {"running": self.running, "idle": self.idle, "held": self.held, "to come": self.to_come}
        parts = [f"{number} {state}" for state, number in jobs.items() if number]
        if self.dags:
            parts.append(counted(self.dags, "DAG"))
        return ", ".join(parts) or "empty"


def time_to_finish(running: list[float], waiting: list[tuple[int, float]]) -> float:
    """If the queue keeps as many slots as it has now.

    `running` has the seconds that each job has left, and `waiting` numbers of jobs with the seconds of each.
    """
    waiting = [(count, seconds) for count, seconds in waiting if count]
    last = max((seconds for _, seconds in waiting), default=0)
    work = sum(running) + sum(count * seconds for count, seconds in waiting)
    # At worst the longest job starts last, once the rest has been shared out.
    return max([*running, (work - last) / max(1, len(running)) + last])
