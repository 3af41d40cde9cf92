"""What a startd's policy would do to a running job, by their ads."""

import classad2
import pytest

from poolkeeper.pool.condor.policy import is_evicted, now_or_once_measured, once_measured

USAGE = "MemoryUsage = (ResidentSetSize + 1023) / 1024"


@pytest.mark.parametrize(
    ("job", "limit", "evicted"),
    [
        ("", "MemoryUsage < 2 * Memory", True),
        ("", "MemoryUsage > 2 * Memory", False),
        (USAGE, "MemoryUsage < 2 * Memory", True),
        (f"{USAGE}; ResidentSetSize = 900000", "MemoryUsage < 2 * Memory", False),
        (f"{USAGE}; ResidentSetSize = 900000", "MemoryUsage > 2 * Memory", True),
        ("", "CpusUsage < Cpus", True),
        ("", "CpusUsage > Cpus", False),
        ("", "DiskUsage < 5 && BlockReadKbytes < 5 && ScratchDirFileCount < 5", True),
    ],
)
def test_a_limit_is_judged_for_a_job_that_has_not_reported_yet(job, limit, evicted):
    slot = classad2.ClassAd(f'[State = "Claimed"; Memory = 100; Cpus = 1; PREEMPT = ({limit}) =?= true]')
    assert is_evicted(slot, once_measured(classad2.ClassAd(f"[{job}]"), limit), is_known=True) is evicted


@pytest.mark.parametrize(
    ("job", "rule", "hit"),
    [
        (USAGE, "MemoryUsage < 2 * RequestMemory", True),
        (USAGE, "MemoryUsage > 2 * RequestMemory", False),
        (f"{USAGE}; ResidentSetSize = 900000", "MemoryUsage < 2 * RequestMemory", False),
        ("", "MY.cpususage < 0.5", True),
        ("", "isUndefined(DiskUsage)", True),
        ('Note = "DiskUsage"', 'Note != "DiskUsage"', False),
    ],
)
def test_a_schedds_rule_is_judged_for_a_job_that_has_not_reported_yet(job, rule, hit):
    ad = classad2.ClassAd(f"[RequestMemory = 100; {job}]")
    assert classad2.ExprTree(now_or_once_measured(rule)).eval(ad) is hit
