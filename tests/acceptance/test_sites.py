"""A sample of the site matrix, and of its damaged configs. `python -m sandbox.sites` runs all of it."""

import re
from collections import deque
from dataclasses import replace

import pytest

from sandbox.sites import design, matrix, mutation
from tests.acceptance.variants import variant

CASES = {case.name: case for case in design.cases()}


@pytest.mark.parametrize(
    "name", [variant("campus-25-upgrade"), variant("redundant-23-shutdown"), "grid-25-offline"]
)
def test_a_site_loses_no_job_and_is_left_as_it_was(name, tmp_path):
    (outcome,) = matrix.play_in_turn([CASES[name]], tmp_path)
    assert outcome.faults == [], f"The logs are in {tmp_path}."


def test_the_judge_sees_a_job_lost_without_the_emptiness_check(tmp_path):
    case = replace(CASES["campus-25-reboot"], shapes=(), kinds=("plain",))
    (outcome,) = matrix.play_in_turn([case], tmp_path, without="emptiness")
    assert any(re.match(r"plain job 1\.0 .*(evicted|started 2 times)", fault) for fault in outcome.faults)


# Seed 2 makes PREEMPT true for the running job, and seed 39 leaves a value that would end the startd.
@pytest.mark.parametrize(("version", "seed"), [("23", 2), ("25", 39)])
def test_a_damaged_config_is_refused_and_harms_no_job(version, seed, tmp_path):
    ((_, outcome),) = mutation.play_in_turn(deque([seed]), version, tmp_path)
    assert outcome.faults == [], f"The logs are in {tmp_path}."
    assert mutation.verdict(outcome) == "refused", outcome.transcript
