"""A host that does not answer counts against --max-failed, unless it is known to be dead."""

import pytest

from poolkeeper.engine.model.lane import Lane
from poolkeeper.engine.model.notes import Notes
from poolkeeper.engine.model.plan import Plan, Stage
from poolkeeper.engine.model.progress import Progress
from poolkeeper.engine.schedule.stopping import reason_to_stop


def absent(host, silent=True):
    return Lane(host, state="absent", notes=Notes(silent=silent))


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
    lanes = {lane.host: lane for lane in [*lanes, Lane("healthy", stage=1)]}
    plan = Plan(
        0, [Stage("Check", list(lanes), [], vital=True), Stage("Close", list(lanes), [])], max_failed=1
    )
    assert reason_to_stop(Progress(None, plan, lanes), None) == reason
