"""A host that does not answer counts against --max-failed, unless it is known to be dead."""

import pytest

from poolkeeper.engine.lifecycle import reason_to_stop
from poolkeeper.engine.plan import Plan, Stage
from poolkeeper.engine.progress import Progress
from poolkeeper.engine.records import Lane


def absent(host, silent=True):
    return Lane(host, state="absent", notes={"silent": True} if silent else {})


@pytest.mark.parametrize(
    ("lanes", "reason"),
    [
        ([absent("a")], ""),
        ([absent("a"), absent("b", silent=False)], ""),
        ([absent("a"), absent("b")], "a,b did not answer, which is more than --max-failed 1"),
        (
            [absent("a"), Lane("b", stage=1, state="failed")],
            "b failed and a did not answer, which is more than --max-failed 1",
        ),
        ([absent("a"), absent("b"), Lane("still being checked", state="active")], ""),
    ],
)
def test_silent_hosts_count_once_the_checks_are_over(lanes, reason):
    progress = object.__new__(Progress)
    progress.lanes = {lane.host: lane for lane in [*lanes, Lane("healthy", stage=1)]}
    hosts = list(progress.lanes)
    progress.plan = Plan(0, [Stage("Check", hosts, [], vital=True), Stage("Close", hosts, [])], max_failed=1)
    assert reason_to_stop(progress, None) == reason
