"""A few cases that between them have every pair of shape, version, kind of job and workflow."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

from sandbox import Version
from sandbox.sites.kinds import KINDS
from sandbox.sites.shapes import SHAPES
from sandbox.sites.workflows import WORKFLOWS

VERSIONS: tuple[Version, ...] = ("23", "25")
# Shapes that do not conflict share a pool.
SITES = {
    "grid": ("puppet", "health-check", "retirement", "defrag", "no-superuser", "startd-off"),
    "campus": ("static-slots", "typed-slots", "piped-config", "ccb", "bastion", "flocking"),
    "redundant": ("ha-central", "ha-schedd", "desktop", "custom-resources"),
}
# A case has a plain job and two of these sets. A preview names only three jobs that it vacates, so no two
# sets have more than three that could be.
JOB_SETS = (
    ("saving", "parallel", "local", "flocked"),
    ("checkpointing", "dag", "interactive"),
    ("self-removing", "late-output", "submitting"),
)

type Pair = tuple[str, str]


@dataclass(frozen=True)
class Case:
    site: str
    shapes: tuple[str, ...]
    version: Version
    workflow: str
    kinds: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"{self.site}-{self.version}-{self.workflow}"


def cases() -> Iterator[Case]:
    """Each site goes through every workflow, while versions and jobs take turns."""
    for (row, (site, shapes)), (column, workflow) in product(enumerate(SITES.items()), enumerate(WORKFLOWS)):
        turn = row + column
        kinds = ("plain", *JOB_SETS[turn % 3], *JOB_SETS[(turn + 1) % 3])
        yield Case(site, shapes, VERSIONS[turn % 2], workflow, kinds)


def every_pair() -> set[Pair]:
    return pairs([SHAPES, VERSIONS, KINDS, WORKFLOWS])


def pairs_in(cases: Iterable[Case]) -> set[Pair]:
    return {
        pair for case in cases for pair in pairs([case.shapes, [case.version], case.kinds, [case.workflow]])
    }


def pairs(axes: Sequence[Iterable[str]]) -> set[Pair]:
    return {pair for one, other in combinations(axes, 2) for pair in product(one, other)}
