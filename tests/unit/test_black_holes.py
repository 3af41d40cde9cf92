"""Telling a black hole from broken jobs."""

import random
from itertools import count

from poolkeeper.pool.condor.job import JobStart
from poolkeeper.rules.black_holes import Detector

NOW = 100_000
FAILED = "exit status 1"
numbers = count()


def jobs(host, how_many, seconds, trouble="", ago=30, cluster=1, **fields):
    fields = {"owner": "ana", "program": "fit"} | fields
    return [
        JobStart(
            machine=host,
            started=NOW - ago + each / 2,
            seconds=seconds,
            trouble=trouble,
            id=f"ap#{cluster}.{next(numbers)}",
            **fields,
        )
        for each in range(how_many)
    ]


def healthy(*hosts, **fields):
    return [job for host in hosts for job in jobs(host, 6, 600, ago=700, **fields)]


def found(starts, since=0):
    return set(Detector().look(starts, NOW, lambda host: since))


def test_a_host_that_fails_or_cuts_short_what_does_well_elsewhere_is_found():
    others = healthy("a", "b", "c")
    assert found(others + healthy("x") + jobs("x", 20, 1, FAILED)) == {"x"}
    assert found(others + jobs("x", 20, 1)) == {"x"}
    assert found(others + jobs("x", 500, 1, FAILED) + jobs("y", 500, 1, FAILED)) == {"x", "y"}


def test_jobs_that_still_run_elsewhere_are_evidence_enough():
    assert found(healthy("a", "b", running=True) + jobs("x", 30, 1, FAILED)) == {"x"}


def test_a_few_failures_or_a_host_that_has_recovered_is_not():
    assert not found(healthy("a", "b", "c") + jobs("x", 4, 1, FAILED))
    assert not found(healthy("a", "b", "c") + jobs("x", 20, 1, FAILED, ago=400) + jobs("x", 1, 300, ago=310))


def test_failures_from_before_a_repair_do_not_count():
    assert not found(healthy("a", "b", "c") + jobs("x", 20, 1, FAILED), since=NOW - 10)


def test_hosts_that_have_been_mended_hide_no_black_hole():
    mended = [job for number in range(25) for job in jobs(f"old{number}", 20, 1, FAILED, ago=100)]
    starts = healthy("a", "b", "c") + mended + jobs("x", 20, 1, FAILED)
    assert set(Detector().look(starts, NOW, lambda host: (NOW - 50) * host.startswith("old"))) == {"x"}


def test_a_broken_batch_condemns_no_host_whether_it_lands_everywhere_or_on_one():
    before = healthy("a", "b", "c", "x")
    assert not found(before + [job for host in "abcx" for job in jobs(host, 20, 1, FAILED, cluster=2)])
    assert not found(before + jobs("x", 30, 1, FAILED, cluster=2))
    assert not found(before + jobs("x", 30, 1, FAILED, requirements=7))
    assert not found(before + jobs("x", 30, 1, FAILED) + jobs("a", 3, 1, FAILED, ago=25))


def test_a_broken_batch_hides_no_black_hole():
    batch = [job for host in "abcx" for job in jobs(host, 20, 1, FAILED, program="typo")]
    assert found(healthy("a", "b", "c") + batch + jobs("x", 20, 1, FAILED)) == {"x"}


def test_jobs_that_fail_by_chance_condemn_no_host():
    chance, detector = random.Random(1), Detector()
    for look in range(200):
        news = [
            job
            for host in range(30)
            for job in jobs(f"wn{host}", 1, 5, FAILED * (chance.random() < 0.4), ago=2000 - 10 * look)
        ]
        assert not detector.look(news, NOW - 1990 + 10 * look, lambda host: 0)
