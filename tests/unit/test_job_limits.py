"""A job's limit reads the same in the queue and at a host's gate."""

import classad2
import pytest

from poolkeeper.job_limits import CONVENTIONS, declaring, first_of, seen_from_slot
from poolkeeper.pool.condor.running import limit_of
from poolkeeper.sections import Jobs

EVERY = first_of(CONVENTIONS)


@pytest.mark.parametrize(
    ("limit", "job", "seconds"),
    [
        (EVERY, "MaxRuntime = 7", 7),
        (EVERY, "RequestRuntime = 6 * 60", 360),
        (EVERY, "MaxRuntimeHours = 1.5", 5400),
        (EVERY, "MaxWallTimeMins = 2", 120),
        (EVERY, "JobTimeLimit = 8", 8),
        (EVERY, "BatchRuntime = 9", 9),
        (EVERY, 'JobFlavour = "longlunch"', 7200),
        (EVERY, 'JobFlavour = "nap"', 999),
        (EVERY, "", 999),
        ("Cpus", "", 999),
        (
            'ifThenElse(MY.Queue =?= "short Cpus", 1e2,\n Cpus == 2 ? 5 : undefined)',
            'Queue = "short Cpus"',
            100,
        ),
        ('ifThenElse(MY.Queue =?= "short", 1e2,\n Cpus == 2 ? 5 : undefined)', "Cpus = 2", 5),
    ],
)
def test_the_queue_and_the_gate_agree(limit, job, seconds):
    ad, slot = classad2.ClassAd(f"[JobUniverse = 5; {job}]"), classad2.ClassAd("[Cpus = 64; MaxRuntime = 1]")
    assert limit_of(ad, classad2.ExprTree(Jobs(limit=limit).limit), 999) == seconds
    at_gate = seen_from_slot(limit, 999)
    assert classad2.ExprTree(at_gate).eval(slot, ad) == seconds and "\n" not in at_gate
    assert classad2.ExprTree(at_gate).eval(slot) is classad2.Value.Undefined


@pytest.mark.parametrize(
    "limit", ["", "A +", "A) || (true", "A B", "$(A)", "TARGET.A", "A // why", "A\nSTART = 1"]
)
def test_what_could_harm_a_hosts_config_is_refused(limit):
    with pytest.raises(ValueError, match="limit"):
        Jobs(limit=limit)


def test_a_limit_beyond_reason_counts_as_none():
    assert limit_of(classad2.ClassAd("[MaxRuntime = 1e100]"), classad2.ExprTree("MaxRuntime")) is None


def test_a_test_job_declares_its_limit_in_each_attributes_own_unit():
    assert declaring("Mine", 600) == {"Mine": 600}
    assert declaring("Mine ?: MaxRuntimeHours * 3600", 600) == {"MaxRuntimeHours": 1}
