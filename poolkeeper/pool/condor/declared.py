"""How many queued jobs declare a limit. Like `calls`, this runs only in children."""

from contextlib import suppress
from typing import Any

import classad2
import htcondor2

from poolkeeper.job_limits import CONVENTIONS, attributes, first_of
from poolkeeper.pool.condor.calls import LOCAL_UNIVERSE, SCHEDULER_UNIVERSE, query
from poolkeeper.pool.condor.dropins import TEST_JOB
from poolkeeper.pool.condor.facts import DeclaredLimits
from poolkeeper.pool.condor.running import limit_of

MOST_OF_EACH_QUEUE = 5000
USERS_JOBS = f"!member(JobUniverse, {{{SCHEDULER_UNIVERSE}, {LOCAL_UNIVERSE}}}) && {TEST_JOB} =?= undefined"


def count_limits(collectors: list[str], limit: str) -> DeclaredLimits:
    """The site's own `limit` goes first. Each convention is added if it covers more jobs."""
    candidates, jobs = [limit, *CONVENTIONS], list[Any]()
    for schedd in query(collectors, htcondor2.AdType.Schedd, "true", []):
        with suppress(htcondor2.HTCondorException):
            projection = ["ClusterId", *attributes(first_of(candidates))]
            jobs += htcondor2.Schedd(schedd).query(USERS_JOBS, projection, limit=MOST_OF_EACH_QUEUE)
    left, covered = jobs, dict[str, int]()
    for text in candidates:
        expression, before = classad2.ExprTree(text), len(left)
        left = [job for job in left if limit_of(job, expression) is None]
        covered.setdefault(text, before - len(left))
    own = limit if attributes(limit) == [limit] else f"({limit})"
    others = [text for text, count in covered.items() if count and text != limit]
    better = first_of([own, *others]) if others else ""
    return DeclaredLimits(len(jobs), covered[limit], better, len(jobs) - len(left))
