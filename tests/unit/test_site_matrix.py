"""The site matrix's design, and its damage to configs. Neither needs a pool."""

from itertools import chain, product
from pkgutil import resolve_name

from sandbox.sites import design
from sandbox.sites.damage import SLIPS, damaged
from sandbox.sites.damaged_pool import CONFIG
from sandbox.sites.kinds import KINDS
from sandbox.sites.shapes import SHAPES
from sandbox.sites.worker import SAFEGUARDS
from sandbox.sites.workflows import WORKFLOWS

CASES = list(design.cases())


def test_the_cases_cover_every_pair():
    assert design.pairs_in(CASES) == design.every_pair()
    assert design.every_pair() > {*product(SHAPES, WORKFLOWS), *product(KINDS, WORKFLOWS)}
    assert len({case.name for case in CASES}) == len(CASES) <= 40


def test_a_case_that_is_left_out_leaves_pairs_uncovered():
    assert ("puppet", "upgrade") in design.every_pair() - design.pairs_in(CASES[1:])


def test_a_preview_can_name_every_job_that_a_case_might_vacate():
    vacatable = {"saving", "checkpointing", "self-removing", "late-output"}
    assert max(len(vacatable & set(case.kinds)) for case in CASES) == 3


def test_each_seed_damages_one_line_and_always_in_the_same_way():
    damages = [damaged(CONFIG, seed) for seed in range(200)]
    for seed, damage in enumerate(damages):
        lines = zip(CONFIG.splitlines(), damage.text.splitlines(), strict=True)
        assert [after for before, after in lines if before != after] == [damage.line]
        assert damaged(CONFIG, seed) == damage
    assert {damage.slip for damage in damages} == set(SLIPS)


def test_each_safeguard_that_can_be_taken_out_is_still_in_the_product():
    for target in chain(*SAFEGUARDS.values()):
        assert resolve_name(target) is not None
