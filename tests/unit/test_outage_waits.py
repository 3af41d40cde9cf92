"""Which idle jobs an outage keeps waiting, and what `why` advises."""

import pytest

from poolkeeper.engine.model.outage import Outage
from poolkeeper.pool.condor.queued import OwnedJob
from poolkeeper.requests.outage_waits import must_wait, why_it_waits

HOUR = 3600
OUTAGE = Outage(start=10 * HOUR, end=20 * HOUR, lead=4 * HOUR, margin=HOUR)


@pytest.mark.parametrize(
    ("job", "hour", "advice"),
    [
        ({"limit": 8 * HOUR}, 1, None),
        ({"limit": 8 * HOUR}, 2, "limit of 8h would take it past"),
        ({}, 5, None),
        ({}, 6, "declares no time limit"),
        ({}, 7, "needs less than 2h"),
        ({"vacatable": True}, 7, None),
        ({"vacatable": True, "limit": 60}, 9, "once the outage is over"),
    ],
)
def test_a_job_waits_only_if_it_might_not_end_in_time(job, hour, advice):
    job = OwnedJob("1.0", "ana", **job)
    assert must_wait(job, OUTAGE, hour * HOUR) == bool(advice)
    assert not advice or advice in " ".join(why_it_waits(job, OUTAGE, "MaxRuntime", hour * HOUR))
