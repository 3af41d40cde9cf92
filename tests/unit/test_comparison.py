"""Telling a change that harms jobs from jobs that fail by themselves."""

import pytest
from scipy.stats import fisher_exact

from benchmarks.soak import stopped_in_wave
from poolkeeper.pool.comparison import VERY_SHORT, compare
from poolkeeper.pool.condor.job import JobStart


def ran(count, seconds=600, owner="ana", **fields):
    return [JobStart(owner, "analysis", "", 0, seconds, **fields)] * count


def failed(count, seconds=600, owner="ana"):
    return ran(count, seconds, owner, trouble="exit status 1")


def test_with_one_program_it_is_fishers_exact_test():
    found = compare(failed(7) + ran(13), failed(5) + ran(95))
    assert found.chance == pytest.approx(fisher_exact([[7, 13], [5, 95]], alternative="greater").pvalue)
    assert found.describe().startswith("7 of 20 jobs ended badly on the changed hosts, against 5 of 100")


def test_a_broken_batch_that_lands_mostly_on_the_changed_hosts_is_no_evidence():
    found = compare(failed(300, 2, "bea") + ran(20), failed(3, 2, "bea") + ran(2000))
    assert not found.is_worse(0.5) and found.ended == 320


def test_failures_with_no_like_elsewhere_tell_nothing():
    assert compare(failed(300, 2, "bea"), ran(2000)).ended == 0


def test_jobs_that_fail_at_once_are_compared_with_those_still_running_elsewhere():
    assert compare(failed(20, 2), ran(100, running=True)).is_worse(1e-6)
    assert not compare(failed(20, 900), ran(100, running=True)).is_worse(0.5)


def test_jobs_that_end_at_once_with_no_error_count_as_bad():
    found = compare(ran(20, seconds=1), ran(100))
    assert found.is_worse(1e-6) and found.commonest == VERY_SHORT


def test_a_trifle_among_very_many_jobs_stops_nothing():
    assert not compare(failed(150) + ran(9850), failed(500) + ran(99_500)).is_worse(0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_simulated_soak_stops_a_harmful_change_and_not_a_harmless_one(seed):
    assert stopped_in_wave(seed, harm=0.2, hosts=20, waves=(1, 8))
    assert not stopped_in_wave(seed, harm=0, hosts=20, waves=(1, 8))
