from types import SimpleNamespace

import pytest

from poolkeeper.condor.expressions import requires
from poolkeeper.condor.job import Job
from poolkeeper.steps.builds import is_version, skips_major
from poolkeeper.steps.emptying import age
from poolkeeper.steps.eviction import Eviction

NOW = 100_000


@pytest.mark.parametrize(
    ("age", "declares", "vacated"),
    [
        (1, {}, False),
        (599, {"sends_files_on_evict": True}, True),
        (601, {"sends_files_on_evict": True}, False),
        (9000, {"self_checkpoints": True, "checkpointed": NOW - 60}, True),
        (9000, {"self_checkpoints": True, "checkpointed": NOW - 700}, False),
        (60, {"self_checkpoints": True, "checkpointed": NOW - 9000}, True),
        (9000, {"saves_state": True}, True),
        (1, {"saves_state": True, "local": True}, False),
    ],
)
def test_by_default_a_job_is_vacated_only_if_it_checkpoints_and_loses_little(age, declares, vacated):
    job = Job("ap#1.0#1", "alice", NOW - age, **declares)
    verdicts = [Eviction(jobs=policy).allows(job, NOW) for policy in ("checkpoint", "wait", "evict")]
    assert verdicts == [vacated, False, True]


@pytest.mark.parametrize(
    ("start", "gated"),
    [
        ("(True) && Gate", True),
        ('((A || B) && gate) && (Owner =?= "x || y")', True),
        ('(True) && Gate || Owner == "bob"', False),
        ('((True) && Gate) || (Owner =?= "bob")', False),
        ("Night ? True : (True) && Gate", False),
        ("ifThenElse(Night, True, Gate)", False),
        ("!((True) && Gate)", False),
        ("(A) && Gate_other", False),
    ],
)
def test_a_gate_counts_only_if_no_job_can_start_without_it(start, gated):
    assert requires(start, "Gate") is gated


def test_versions():
    build = "$CondorVersion: 24.0.13 2025-01-01 PackageID: 24.0.13-1 $"
    assert [is_version(build, to) for to in ("24", "24.0", "24.0.13-1", "24.0.1", "2")] == [True] * 3 + [
        False
    ] * 2
    steps = [("10.9.0", "23"), ("23.0.1", "24.0"), ("9.0.1", "23"), ("23.0.1", "25")]
    assert [skips_major(old, new) for old, new in steps] == [False, False, True, True]


def test_a_wait_noted_in_an_earlier_step_begins_again():
    notes = {}
    ages = [age(SimpleNamespace(waited=waited), notes, "left") for waited in (4600, 4605, 0, 30)]
    assert ages == [0, 5, 0, 30]
