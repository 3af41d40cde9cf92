"""Which running jobs may not end until others have run. Like `calls`, this runs only in children."""

from typing import Any

import classad2

from poolkeeper.pool.condor.calls import LOCAL_UNIVERSE, RUNNING, SCHEDULER_UNIVERSE, value
from poolkeeper.pool.condor.facts import release

ATTRIBUTES = ["ClusterId", "QDate", "DAGManJobId", "DAGLifetimeJob"]
COUNTS = ["DAG_JobsIdle", "DAG_JobsHeld", "DAG_JobsRunning", "DAG_JobsCompleted"]
MARKS_SERVICE_NODES = (25,)
FIRST_SUBMISSIONS = 60  # DAGMan submits its service nodes within this long of its start.


def is_local(ad: Any) -> bool:
    return ad["JobUniverse"] in (SCHEDULER_UNIVERSE, LOCAL_UNIVERSE)


def is_dagman(ad: Any) -> bool:
    return ad["JobUniverse"] == SCHEDULER_UNIVERSE and value(ad, "Cmd", "").endswith("condor_dagman")


def is_unmarked_node(ad: Any) -> bool:
    """Every DAGMan that marks its service nodes also counts them rightly when it recovers."""
    return "DAGManJobId" in ad and not value(ad, "DAGLifetimeJob", False)


def dependent(queue: Any, running: list[Any]) -> set[str]:
    """Their ids. DAGMan itself is not among them, since it can be stopped."""
    jobs = [ad for ad in running if not is_dagman(ad)]
    return {ad["GlobalJobId"] for ad in [*service_nodes(queue, jobs), *submitters(queue, jobs)]}


def service_nodes(queue: Any, running: list[Any]) -> list[Any]:
    """An older DAGMan marks none, but counts them as submitted and in no state, as it does failed jobs.

    Every node that such a DAG began with is then taken for one, as it is until the first counts come.
    """
    nodes = [ad for ad in running if "DAGManJobId" in ad]
    if not nodes:
        return []
    in_doubt = f"(DAG_JobsSubmitted ?: 0) == 0 || DAG_JobsSubmitted > {' + '.join(COUNTS)}"
    dags = queue.query(
        f"JobUniverse == {SCHEDULER_UNIVERSE} && ({in_doubt})",
        ["ClusterId", "JobStartDate", "CondorVersion"],
    )
    began_by = {
        dag["ClusterId"]: value(dag, "JobStartDate", 0) + FIRST_SUBMISSIONS
        for dag in dags
        if release(value(dag, "CondorVersion", "")) < MARKS_SERVICE_NODES
    }
    return [
        ad
        for ad in nodes
        if value(ad, "DAGLifetimeJob", False) or ad["QDate"] <= began_by.get(value(ad, "DAGManJobId", 0), 0)
    ]


def submitters(queue: Any, running: list[Any]) -> list[Any]:
    """A job's ad does not say who submitted it. So any later job of a local job's owner may be its own."""
    found, latest, no_more = [], dict[str, int](), set()
    for ad in sorted(filter(is_local, running), key=lambda ad: ad["ClusterId"]):
        owner, cluster = value(ad, "Owner", ""), ad["ClusterId"]
        if owner not in no_more and latest.get(owner, 0) <= cluster:
            later = f"Owner =?= {classad2.quote(owner)} && ClusterId > {cluster} && isUndefined(DAGManJobId)"
            beside_it = f"JobUniverse == {LOCAL_UNIVERSE} && JobStatus == {RUNNING}"
            if one := queue.query(f"{later} && !({beside_it})", ["ClusterId"], limit=1):
                latest[owner] = one[0]["ClusterId"]
            else:
                no_more.add(owner)
        if owner not in no_more:
            found.append(ad)
    return found
