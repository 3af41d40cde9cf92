"""Whether jobs end badly more often on some hosts than the same owners' jobs do elsewhere."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import reduce
from statistics import median
from typing import NamedTuple

lazy import numpy
lazy from scipy.stats import hypergeom

from poolkeeper.pool.condor.job import JobStart
from poolkeeper.values import counted

SHORT, SHORTER_BY = 60, 10  # A run of under a minute is very short if its like last ten times as long.
VERY_SHORT = "a very short run"
LEAST_EXCESS = 0.02  # Of all the jobs. With many of them, even a trifle is beyond chance.


class Tally(NamedTuple):
    bad: int = 0
    jobs: int = 0


class Comparison(NamedTuple):
    """`chance` is that of at least so many bad ends here, if the hosts made no difference.

    `ended` counts the jobs here that tell anything: they ended well, or have their like elsewhere.
    `unmatched` counts the rest of those that ended.
    """

    here: Tally
    elsewhere: Tally
    expected: float
    chance: float
    ended: int
    unmatched: int
    commonest: str

    def is_worse(self, beyond_chance: float) -> bool:
        return self.chance < beyond_chance and self.here.bad - self.expected >= LEAST_EXCESS * self.here.jobs

    def describe(self, where: str = "on the changed hosts") -> str:
        here = f"{self.here.bad} of {counted(self.here.jobs, 'job')} ended badly {where}"
        elsewhere = f"{self.elsewhere.bad} of {self.elsewhere.jobs} of the same owners' elsewhere"
        return f"{here}, against {elsewhere}" + (f". Most often: {self.commonest}" if self.commonest else "")


def compare(here: Iterable[JobStart], elsewhere: Iterable[JobStart]) -> Comparison:
    """The exact Cochran-Mantel-Haenszel test, by owner and program, so that a broken batch cancels out."""
    strata = defaultdict[tuple[str, str], tuple[list[JobStart], list[JobStart]]](lambda: ([], []))
    for side, attempts in enumerate((here, elsewhere)):
        for attempt in attempts:
            strata[attempt.owner, attempt.program][side].append(attempt)
    tables, troubles, ended = [], Counter[str](), 0
    for ours, theirs in (stratum for stratum in strata.values() if stratum[0]):
        our_ends, their_ends = ends(ours, theirs)
        ended += sum(not each.running and bool(their_ends or not each.trouble) for each in ours)
        if our_ends and their_ends:
            tables.append((tally(our_ends), tally(their_ends)))
            troubles.update(filter(None, our_ends))

    observed = sum(ours.bad for ours, _ in tables)
    draws = [(ours.jobs + theirs.jobs, ours.bad + theirs.bad, ours.jobs) for ours, theirs in tables]
    odds = (hypergeom.pmf(range(min(bad, drawn) + 1), jobs, bad, drawn) for jobs, bad, drawn in draws if bad)
    return Comparison(
        here=Tally(observed, sum(ours.jobs for ours, _ in tables)),
        elsewhere=Tally(sum(each.bad for _, each in tables), sum(each.jobs for _, each in tables)),
        expected=sum(bad * drawn / jobs for jobs, bad, drawn in draws),
        chance=float(reduce(numpy.convolve, odds, numpy.ones(1))[observed:].sum()),
        ended=ended,
        unmatched=sum(not each.running for ours, _ in strata.values() for each in ours) - ended,
        commonest=troubles.most_common(1)[0][0] if troubles else "",
    )


def ends(ours: list[JobStart], theirs: list[JobStart]) -> tuple[list[str], list[str]]:
    """For each job whose fate is known, its trouble, or "" for none."""
    usual = median([each.seconds for each in theirs if not each.trouble] or [0])

    # One that still runs has done well only if it has outlasted every one of its like that went wrong.
    danger = max((each.seconds for each in (*ours, *theirs) if trouble_of(each, usual)), default=0)
    our_ends, their_ends = (
        [trouble_of(each, usual) for each in side if not each.running or each.seconds > danger]
        for side in (ours, theirs)
    )
    return our_ends, their_ends


def trouble_of(start: JobStart, usual_seconds: float) -> str:
    is_very_short = not start.running and start.seconds < min(SHORT, usual_seconds / SHORTER_BY)
    return start.trouble or VERY_SHORT * is_very_short


def tally(troubles: list[str]) -> Tally:
    return Tally(sum(map(bool, troubles)), len(troubles))
