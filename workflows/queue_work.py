"""What the workflows that act on jobs share."""

from collections import Counter

from poolkeeper.engine.planner import Planner
from poolkeeper.engine.queues import JobFilter, Queue, queues, require_unambiguous
from poolkeeper.errors import Refused
from poolkeeper.steps.checks import LeftOut
from poolkeeper.values import counted, some


def select_jobs(plan: Planner, named: list[str], only: JobFilter) -> list[Queue]:
    """The queues that answer, with a preview of their jobs. Those that do not are left not done."""
    found = queues(plan.pool, named, only)
    require_unambiguous(named, found)
    if not any(queue.jobs for queue in found):
        raise Refused(" ".join(["No job matches.", *(queue.warning for queue in found)]).strip())
    for queue in found:
        if queue.problem:
            plan.note(queue.warning)
            plan.add("Leave out", [queue.schedd.machine], [LeftOut(queue.problem)])
        for (owner, state), number in Counter((job.owner, job.state) for job in queue.jobs).items():
            ids = some(job.id for job in queue.jobs if (job.owner, job.state) == (owner, state))
            plan.note(f"{queue.schedd.name}: {counted(number, f'{state} job')} of {owner}: {ids}.")
    return [queue for queue in found if not queue.problem]


def access_points(found: list[Queue]) -> list[str]:
    return sorted({queue.schedd.machine for queue in found if queue.jobs})
