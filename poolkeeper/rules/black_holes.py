"""Finds hosts whose latest jobs all fail or end at once, while the same owners' jobs do well elsewhere."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import islice, takewhile
from statistics import median, median_high

from msgspec.structs import replace

from poolkeeper.pool.comparison import SHORT, Comparison, compare, trouble_of
from poolkeeper.pool.condor.job import JobStart

WINDOW = 1800
KEPT_OF_EACH = 30  # For each host and kind of job, so that a black hole cannot outweigh the other hosts.
FEWEST_JOBS = 8
CHANCE = 0.0001  # Of one look at the whole pool.
MOST_CONTROLS = 20
MOST_JUDGED = 50

type Kind = tuple[str, str, int]
type Streaks = dict[Kind, list[JobStart]]


class Detector:
    def __init__(self) -> None:
        self.starts = defaultdict[Kind, dict[str, dict[tuple[str, int], JobStart]]](dict)
        self.kinds = defaultdict[str, set[Kind]](set)
        self.swept = 0.0

    def look(self, news: Iterable[JobStart], now: float, since: Callable[[str], float]) -> dict[str, str]:
        """The evidence against each black hole with news. `since` gives when a host's count began."""
        if now - self.swept > WINDOW / 6:
            self.forget(before=now - WINDOW)
            self.swept = now
        doubtful = {start.machine for start in map(self.take, news) if may_be_bad(start)}
        doubtful = {host for host in doubtful if sum(map(may_be_bad, self.on(host))) >= FEWEST_JOBS}
        jobs = {
            kind: self.of_kind(kind, now, since)
            for kind in set[Kind]().union(*map(self.kinds.__getitem__, doubtful))
        }
        streaks = defaultdict[str, Streaks](dict)
        for kind, by_host in jobs.items():
            usual = usual_seconds(by_host.values())
            for host, starts in by_host.items():
                streaks[host][kind] = streak(starts, usual)
        lengths = {host: sum(map(len, own.values())) for host, own in streaks.items()}
        suspects = {host for host, length in lengths.items() if length >= FEWEST_JOBS}
        controls = {
            kind: controls_among(by_host, {host for host in suspects if streaks[host].get(kind)})
            for kind, by_host in jobs.items()
        }
        judged = sorted(suspects & doubtful, key=lambda host: -lengths[host])[:MOST_JUDGED]
        found = {host: judge(streaks[host], controls) for host in judged}
        chance = CHANCE / len(self.kinds) if self.kinds else 0
        return {host: each.describe("here") for host, each in found.items() if each and each.is_worse(chance)}

    def take(self, start: JobStart) -> JobStart:
        kind = start.owner, start.program, start.requirements
        own = self.starts[kind].setdefault(start.machine, {})
        own[start.id, round(start.started)] = start
        if len(own) > KEPT_OF_EACH:
            del own[min(own, key=lambda each: each[1])]
        self.kinds[start.machine].add(kind)
        return start

    def on(self, host: str) -> Iterable[JobStart]:
        return (start for kind in self.kinds[host] for start in self.starts[kind][host].values())

    def of_kind(self, kind: Kind, now: float, since: Callable[[str], float]) -> dict[str, list[JobStart]]:
        """A host's failures from before its repair must neither condemn it nor excuse another."""
        counted = {
            host: [
                replace(each, seconds=now - each.started) if each.running else each
                for each in own.values()
                if each.started >= since(host)
            ]
            for host, own in self.starts[kind].items()
        }
        return {host: starts for host, starts in counted.items() if starts}

    def forget(self, before: float) -> None:
        starts = [start for host in self.kinds for start in self.on(host) if start.started >= before]
        self.starts.clear()
        self.kinds.clear()
        for start in starts:
            self.take(start)


def may_be_bad(start: JobStart) -> bool:
    return not start.running and bool(start.trouble or start.seconds < SHORT)


def usual_seconds(by_host: Iterable[list[JobStart]]) -> float:
    """Each host counts once, however many jobs it gets through."""
    good = ([each.seconds for each in starts if not each.trouble] for starts in by_host)
    return median_high([median(seconds) for seconds in good if seconds] or [0])


def streak(starts: list[JobStart], usual: float) -> list[JobStart]:
    """The jobs that have ended badly since the last that did well. One that outlasts them all does well."""
    danger = max((each.seconds for each in starts if trouble_of(each, usual)), default=0)
    known = (each for each in starts if not each.running or each.seconds > 2 * danger + 10)
    latest_first = sorted(known, key=lambda each: -each.started)
    return list(takewhile(lambda each: trouble_of(each, usual), latest_first))


def controls_among(by_host: dict[str, list[JobStart]], failing: set[str]) -> list[JobStart]:
    """None if most hosts fail this kind of job, since the jobs are then at fault."""
    others = [starts for host, starts in by_host.items() if host not in failing]
    if 2 * len(others) < len(by_host):
        return []
    others.sort(key=lambda starts: -max(each.started for each in starts))
    return [start for starts in islice(others, MOST_CONTROLS) for start in starts]


def judge(streaks: Streaks, controls: dict[Kind, list[JobStart]]) -> Comparison | None:
    """A slot that meets a run of broken jobs gets them all, since it is always the first to come free.

    So it takes jobs of two owners, or like jobs that did well elsewhere meanwhile, or in the same cluster.
    """
    kinds = [kind for kind, own in streaks.items() if own and controls[kind]]
    here = [start for kind in kinds for start in streaks[kind]]
    if len(here) < FEWEST_JOBS:
        return None
    elsewhere = [start for kind in kinds for start in controls[kind]]
    first, last = min(each.started for each in here), max(each.started for each in here)
    meanwhile, clusters = (
        [each for each in elsewhere if first < each.started < last],
        {s.cluster for s in here},
    )
    witnesses = meanwhile or [each for each in elsewhere if each.cluster in clusters]
    if len({each.owner for each in here}) == 1:
        seen = compare(here, witnesses).elsewhere
        if 2 * seen.bad >= seen.jobs:
            return None
    return compare(here, elsewhere)
