"""What is seen of hosts: by asking them where there are few enough, and otherwise from the collector."""

from concurrent.futures import Executor, Future

from msgspec import Struct

from poolkeeper.engine.host import Host
from poolkeeper.engine.pool import Inventory, Pool
from poolkeeper.errors import Trouble
from poolkeeper.pool.condor.facts import Load
from poolkeeper.values import span

MOST_ASKED_DIRECTLY = 128
OVERDUE = 360  # By default a startd reports every 300 s, and the collector drops it only after 900 s.


class Seen(Struct):
    """`load` is None for a host with no startd running."""

    on: bool
    load: Load | None = None


class Listing(Struct):
    """What the collector has on each execute host, and when it last heard from it."""

    loads: dict[str, Load] = {}
    heard: dict[str, float] = {}
    answered: bool = False


class Survey(Struct):
    """A host that is not `seen` is unreachable, unless `unknown` says why there is no telling.

    `heard` is when the collector last heard from each host that was not itself asked.
    """

    seen: dict[str, Seen | None]
    heard: dict[str, float]
    unknown: dict[str, str] = {}


class CollectorPoll:
    """On a large pool the collector is slow to tell, so it is asked while other work goes on."""

    def __init__(self, pool: Pool, aside: Executor) -> None:
        self._pool, self._aside = pool, aside
        self._loads: Future[dict[str, Load]] | None = None

    def begin(self) -> Future[dict[str, Load]]:
        self._loads = self._loads or self._aside.submit(self._pool.condor.loads, self._pool.ledger.site)
        return self._loads

    def listing(self, inventory: Inventory) -> Listing:
        loads = self.begin()
        heard = self._aside.submit(last_heard, self._pool) if inventory.collector_answered else None
        answered = inventory.collector_answered and not loads.exception()
        return Listing(answer_of(loads), answer_of(heard), answered)


def answer_of[T](asked: Future[dict[str, T]] | None) -> dict[str, T]:
    return asked.result() if asked and not asked.exception() else {}


def last_heard(pool: Pool) -> dict[str, float]:
    told = pool.condor.advertised("LastHeardFrom")
    return {name: float(text) for name, text in told.items() if text.isdigit()}


def survey(pool: Pool, hosts: list[Host], missing: set[str], listing: Listing, now: float) -> Survey:
    """`missing` are the hosts whose masters the collector does not list."""
    listed = {name: load for name, load in listing.loads.items() if name not in missing}
    found = Survey({name: Seen(True, load) for name, load in listed.items()}, dict(listing.heard))
    unlisted = sorted(
        (host for host in hosts if host.name not in listed), key=lambda host: not host.machine.vital
    )
    overdue = [
        host for host in hosts if host.name in listed and listing.heard.get(host.name, now) < now - OVERDUE
    ]
    overdue.sort(key=lambda host: listing.heard[host.name])

    asked = [*unlisted, *overdue][:MOST_ASKED_DIRECTLY]
    for host, seen in zip(asked, pool.each(look, asked), strict=True):
        found.seen[host.name] = seen
        found.heard.pop(host.name, None)

    for host in unlisted[MOST_ASKED_DIRECTLY:]:
        if not listing.answered:  # A silent collector says nothing about a host, for good or ill.
            found.unknown[host.name] = "the collector does not answer"
        elif host.name not in missing:
            found.seen[host.name] = Seen(False)

    # If the overdue hosts that were asked do answer, the site's startds merely report less often.
    tried = [found.seen[host.name] for host in overdue if host.name not in found.heard]
    if tried and not any(tried):
        for host in overdue[len(tried) :]:
            found.unknown[host.name] = f"not heard from for {span(now - found.heard[host.name])}"
    return found


def look(host: Host) -> Seen | None:
    try:
        running = host.running()
        startds = list(host.startds(running).values())
    except Trouble:
        return None
    if not startds:
        return Seen(bool(running))
    jobs = sum(bool(slot.job) for startd in startds for slot in startd.claimed)
    stamp = min(startd.in_force for startd in startds)
    return Seen(True, Load(jobs, 0, stamp, max(startd.drained_for for startd in startds)))
