"""What a startd's policy would do to a running job, by their ads."""

import classad2
import pytest

from poolkeeper.pool.condor.policy import is_evicted, once_measured

USAGE = "MemoryUsage = (ResidentSetSize + 1023) / 1024"


@pytest.mark.parametrize(
    ("job", "comparison", "evicted"),
    [
        ("", "<", True),
        ("", ">", False),
        (USAGE, "<", True),
        (f"{USAGE}; ResidentSetSize = 900000", "<", False),
        (f"{USAGE}; ResidentSetSize = 900000", ">", True),
    ],
)
def test_a_memory_limit_is_judged_for_a_job_that_has_not_reported_yet(job, comparison, evicted):
    slot = classad2.ClassAd(
        f'[State = "Claimed"; Memory = 100; PREEMPT = (MemoryUsage {comparison} 2 * Memory) =?= true]'
    )
    assert is_evicted(slot, once_measured(classad2.ClassAd(f"[{job}]")), is_known=True) is evicted
