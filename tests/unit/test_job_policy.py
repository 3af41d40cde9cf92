from types import SimpleNamespace

import classad2
import pytest

from poolkeeper.engine.model.notes import Notes
from poolkeeper.pool.condor.expressions import requires
from poolkeeper.pool.condor.job import Job
from poolkeeper.pool.condor.running import is_ordinary, machines_of
from poolkeeper.pool.condor.vacate_risk import SYSTEM_POLICY, risk
from poolkeeper.steps.builds import is_version, skips_major
from poolkeeper.steps.eviction import Eviction
from poolkeeper.steps.waits import age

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
        (1, {"saves_state": True, "ordinary": False}, False),
        (1, {"saves_state": True, "vacate_risk": "its periodic_remove would become true"}, False),
        (1000, {"sends_files_on_evict": True, "clock_ahead": -900}, True),
        (-200, {"sends_files_on_evict": True, "clock_ahead": 900}, False),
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
    assert requires({"requirements": "Start && Fits", "start": start}, "Gate") is gated


def test_versions():
    build = "$CondorVersion: 24.0.13 2025-01-01 PackageID: 24.0.13-1 $"
    assert [is_version(build, to) for to in ("24", "24.0", "24.0.13-1", "24.0.1", "2")] == [True] * 3 + [
        False
    ] * 2
    steps = [("10.9.0", "23"), ("23.0.1", "24.0"), ("9.0.1", "23"), ("23.0.1", "25")]
    assert [skips_major(old, new) for old, new in steps] == [False, False, True, True]


def test_a_wait_noted_in_an_earlier_step_begins_again():
    notes = Notes()
    ages = [age(SimpleNamespace(waited=waited, notes=notes), "left") for waited in (4600, 4605, 0, 30)]
    assert ages == [0, 5, 0, 30]


@pytest.mark.parametrize(
    ("policy", "fires"),
    [
        ("NumJobStarts > 1", True),
        ("NumJobStarts > 2", False),
        ("JobStatus == 1 && NumShadowStarts > 0", True),
        ("NumVacates > 0", True),
        ("RemoteWallClockTime > 50", True),
        ("JobStatus == 1 && time() - EnteredCurrentStatus > 600", True),
        ("JobStatus == 1 && CurrentTime - EnteredCurrentStatus > 86400", False),
        ("JobStatus == 2 && time() - JobCurrentStartDate > 600", False),
        ("time() - QDate > 86400", False),
        ("NoSuchAttribute > 1", False),
    ],
)
def test_a_policy_is_judged_as_after_a_vacate_and_by_the_schedds_clock(policy, fires):
    def running(**more):
        times = {"ServerTime": NOW, "QDate": NOW - 200, "JobCurrentStartDate": NOW - 100}
        return classad2.ClassAd({"JobStatus": 2, "NumJobStarts": 0, "Requirements": True, **times, **more})

    assert bool(risk(running(PeriodicRemove=classad2.ExprTree(policy)), {}, 900)) is fires
    assert bool(risk(running(), {"SYSTEM_PERIODIC_HOLD": policy}, 900)) is fires


def test_a_schedds_policies_are_told_from_the_settings_beside_them():
    policies = ["SYSTEM_PERIODIC_HOLD", "system_periodic_remove_Old", "SCHEDD.SYSTEM_PERIODIC_REMOVE"]
    others = ["SYSTEM_PERIODIC_HOLD_NAMES", "SYSTEM_PERIODIC_HOLD_Mem_REASON", "SYSTEM_PERIODIC_RELEASE"]
    assert list(filter(SYSTEM_POLICY.fullmatch, policies + others)) == policies


def test_only_known_kinds_of_job_are_ordinary():
    assert [universe for universe in range(20) if is_ordinary({"JobUniverse": universe})] == [5, 10]
    assert not is_ordinary({"JobUniverse": 5, "InteractiveJob": True})


def test_a_parallel_job_is_on_each_of_its_hosts_once():
    ad = {"JobUniverse": 11, "RemoteHost": "slot1@B", "AllRemoteHosts": "slot1@B,slot1@a,slot2@a"}
    assert machines_of(ad) == ["b", "a"]
