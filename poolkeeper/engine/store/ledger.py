"""The truth about runs and hosts, in Redis. `keys` lists what is where."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import batched, compress
from typing import Any, get_args

import msgspec
from msgspec.json import decode
lazy import redis
lazy from redis.backoff import NoBackoff
lazy from redis.retry import Retry

from poolkeeper.engine.model.desired_state import DesiredState
from poolkeeper.engine.model.idle_time import HolderChange, holder_of
from poolkeeper.engine.model.lane import Lane
from poolkeeper.engine.model.plan import Plan
from poolkeeper.engine.model.records import Event, Freeze, PoolShutdown, Presence, Reopening, Ticket
from poolkeeper.engine.model.run import Phase, Run
from poolkeeper.engine.store import migration
from poolkeeper.engine.store.keys import FORMAT, key
from poolkeeper.engine.store.transaction import Transaction, encode
from poolkeeper.errors import NotFound, Refused
from poolkeeper.pool.machine import Machine

LEASE = 8.0
SOCKET_TIMEOUT = 5
CHANGES_KEPT = "20000"
CLOCKS_DIFFER_BY = 60
# In a busy worker, each exchange with Redis waits its turn for the interpreter, so they are kept few.
RECORDS_A_READ = 1000
RUNS_A_READ = 50


def connect(url: str) -> redis.Redis:
    """redis-py checks the certificate and the host name of a rediss:// URL."""
    client = redis.Redis.from_url(
        url,
        decode_responses=True,
        socket_timeout=SOCKET_TIMEOUT,
        socket_connect_timeout=SOCKET_TIMEOUT,
        retry=Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
        max_connections=10_000,
        protocol=2,
    )
    # Its entries stay lists. A dict for each would double the time that a search of all events takes.
    client.set_response_callback("XREVRANGE", lambda entries, **_: entries)
    return client


def event_ids(start: float, end: float | None) -> tuple[str, str]:
    """The first and last id of a span's events, with a few on either side: ids are times by Redis's clock."""
    first = str(max(0, int((start - CLOCKS_DIFFER_BY) * 1000)))
    return first, "+" if end is None else str(max(0, int((end + CLOCKS_DIFFER_BY) * 1000)))


def mention(field: str, value: object = None) -> str:
    """Text in every record whose field has that value, by which most others are passed over undecoded.

    With no value, any will do but the default, which is not stored.
    """
    return f'"{field}":{"" if value is None else encode(value)}'


class LaneWithoutNotes(Lane):
    """Its notes are left as text, since they take most of the time that a lane takes to decode."""

    notes: msgspec.Raw = msgspec.field(default_factory=msgspec.Raw)  # type: ignore[assignment]


class Change(Transaction):
    """A transaction in the ledger's own terms."""

    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger.redis)
        self._pool = ledger.pool
        self.events: list[Event] = []

    def put_run(self, run: Run, was: str | None) -> None:
        self.expect("HGET", key("runs"), str(run.id), gives=was)
        self.write_fields(key("runs"), {str(run.id): run})
        self.write("SADD", key(self._pool, "open"), str(run.id))
        if run.request.arguments.get("undo_on_failure"):
            self.write("SADD" if run.undo_due else "SREM", key(self._pool, "to-undo"), str(run.id))

    def close_run(self, run: int) -> None:
        self.write("SREM", key(self._pool, "open"), str(run))

    def put_plan(self, run: int, plan: Plan) -> None:
        self.write("SET", key("run", run, "plan"), encode(plan))

    def put_lanes(self, run: int, phase: Phase, lanes: Iterable[Lane]) -> None:
        self.write_fields(key("run", run, phase), {lane.host: lane for lane in lanes})

    def expect_ticket(self, ticket: Ticket) -> None:
        self.expect("HGET", key(self._pool, "tickets"), ticket.id, gives=encode(ticket))

    def put_ticket(self, ticket: Ticket) -> None:
        self.write_fields(key(self._pool, "tickets"), {ticket.id: ticket})

    def drop_ticket(self, ticket: Ticket) -> None:
        self.write("HDEL", key(self._pool, "tickets"), ticket.id)

    def put_lease(self, ticket: Ticket, seconds: float) -> None:
        self.write("SET", key(self._pool, "lease", ticket.claim), "1", "PX", str(int(seconds * 1000)))

    def expect_no_lease(self, ticket: Ticket) -> None:
        self.expect("GET", key(self._pool, "lease", ticket.claim), gives=None)

    def put_machines(self, machines: Iterable[Machine]) -> None:
        self.write_fields(key(self._pool, "machines"), {machine.name: machine for machine in machines})

    def put_partial(self, partial: bool) -> None:
        name = key(self._pool, "partial")
        self.write(*(("SET", name, "1") if partial else ("DEL", name)))

    def put_shutdown(self, shutdown: PoolShutdown | None) -> None:
        name = key(self._pool, "shutdown")
        self.write(*(("SET", name, encode(shutdown)) if shutdown else ("DEL", name)))

    def put_freeze(self, freeze: Freeze | None) -> None:
        name = key(self._pool, "freeze")
        self.write(*(("SET", name, encode(freeze)) if freeze else ("DEL", name)))

    def put_applied(self, serials: dict[str, int]) -> None:
        self.write_fields(key(self._pool, "applied"), dict(serials))

    def put_cores(self, cores: dict[str, int]) -> None:
        self.write_fields(key(self._pool, "cores"), dict(cores))

    def put_holder_change(self, change: HolderChange) -> None:
        self.write("RPUSH", key(self._pool, "holder-changes"), encode(change))

    def put_reopening(self, hosts: dict[str, Reopening]) -> None:
        self.write_fields(key(self._pool, "reopening"), dict(hosts))

    def drop_reopening(self, host: str, was: Reopening) -> None:
        self.expect("HGET", key(self._pool, "reopening"), host, gives=encode(was))
        self.write("HDEL", key(self._pool, "reopening"), host)

    def tell_loop(self, run: int = 0, hosts: Iterable[str] = ()) -> None:
        entry = ("run", str(run), "hosts", " ".join(hosts))
        self.write("XADD", key(self._pool, "changes"), "MAXLEN", "~", CHANGES_KEPT, "*", *entry)

    def record(self, kind: str, text: str, **details: Any) -> None:
        self.events.append(event := Event(kind, text, self._pool, **details))
        self.write("XADD", key("events"), "*", "event", encode(event))

    def commit(self) -> bool:
        if committed := super().commit():
            for event in self.events:
                self.on_event(event)
        return committed

    on_event: Callable[[Event], None] = staticmethod(lambda event: None)


class Ledger:
    """One pool's view of it."""

    def __init__(self, url: str, pool: str, on_event: Callable[[Event], None] | None = None) -> None:
        self.redis: Any = connect(url)
        self.pool = pool
        self._on_event = on_event

    @cached_property
    def site(self) -> str:
        """Tells this installation's files from another's. Reading it converts a ledger of an older format."""
        return self.stored_site()

    def stored_site(self) -> str:
        names = "format", "site", "converting", "restoring"
        version, site, converting, restoring = self.redis.mget(list(map(key, names)))
        if restoring:
            raise Refused("The ledger is being restored. If that was cut short, repeat `poolkeeper restore`.")
        if not (version and site):
            self.redis.setnx(key("format"), FORMAT)
            self.redis.setnx(key("site"), secrets.token_hex(3))
            return self.stored_site()
        if int(version) > FORMAT:
            raise Refused(f"The ledger has format {version}, and this release reads {FORMAT}. Upgrade it.")
        if int(version) < FORMAT or converting:
            migration.migrate(self.redis)
        return str(site)

    def change(self) -> Change:
        change = Change(self)
        if self._on_event:
            change.on_event = self._on_event
        return change

    def record(self, kind: str, text: str, **details: Any) -> None:
        change = self.change()
        change.record(kind, text, **details)
        change.commit()

    def records[T](self, kind: type[T], name: str, fields: Iterable[str] | None = None) -> dict[str, T]:
        wanted = None if fields is None else list(fields)
        if wanted is None:
            stored = self.redis.hgetall(name).items()
        elif len(wanted) > RECORDS_A_READ:  # To name so many takes longer than to read them all.
            stored = zip(wanted, map(self.redis.hgetall(name).get, wanted), strict=True)
        else:
            stored = zip(wanted, self.redis.hmget(name, wanted) if wanted else [], strict=True)
        decoder = msgspec.json.Decoder(kind)
        return {field: decoder.decode(text) for field, text in stored if text}

    def add_run(
        self,
        make: Callable[[int], Run],
        plan: Plan,
        once: str | None = None,
        along: Callable[[Change, Run], None] = lambda change, run: None,
    ) -> Run:
        """With `once`, a repeat returns the first run.

        `along` adds the caller's own writes and conditions, and raises if those have ceased to hold.
        """
        while not (once and (earlier := self.run_made_by(once))):
            run, change = make(self.redis.incr(key("last-run"))), self.change()
            if once:
                change.expect("GET", key("once", once), gives=None)
                change.write("SET", key("once", once), str(run.id), "EX", str(40 * 86400))
            along(change, run)
            change.put_run(run, was=None)
            change.put_plan(run.id, plan)
            change.put_machines(plan.machines)
            change.record(run.state, f"requested: {run.title}", run=run.id, by=run.request.by)
            change.tell_loop(run.id)
            # A commit that was sent again after a lost reply finds itself.
            if change.commit() or self.redis.hexists(key("runs"), run.id):
                return run
        return earlier

    def run_made_by(self, once: str) -> Run | None:
        number = self.redis.get(key("once", once))
        return self.records(Run, key("runs"), [number]).get(number) if number else None

    def stored_run(self, number: int) -> tuple[Run, str]:
        """The run, and the text that a change to it must expect."""
        if (text := self.redis.hget(key("runs"), number)) is None:
            raise NotFound(f"There is no run {number}. `poolkeeper runs` lists them.")
        return decode(text, type=Run), text

    def run(self, number: int) -> Run:
        return self.stored_run(number)[0]

    def runs(self) -> Iterator[Run]:
        """Every pool's, newest first."""
        for top in range(int(self.redis.get(key("last-run")) or 0), 0, -RECORDS_A_READ):
            stored = self.redis.hmget(key("runs"), list(range(top, max(0, top - RECORDS_A_READ), -1)))
            yield from (decode(text, type=Run) for text in stored if text)

    def open_runs(self) -> list[int]:
        return sorted(map(int, self.redis.smembers(key(self.pool, "open"))))

    def runs_to_undo(self) -> list[int]:
        return sorted(map(int, self.redis.smembers(key(self.pool, "to-undo"))))

    def read_open_runs(self) -> list[Run]:
        """Some may have ended, such as one that still holds failed hosts."""
        return list(self.records(Run, key("runs"), map(str, self.open_runs())).values())

    def unfinished_runs(self) -> list[Run]:
        return [run for run in self.read_open_runs() if not run.ended]

    def plan(self, run: int) -> Plan:
        return decode(self.redis.get(key("run", run, "plan")), type=Plan)

    def lanes(self, run: int, phase: Phase = "work", hosts: Iterable[str] | None = None) -> dict[str, Lane]:
        return self.records(Lane, key("run", run, phase), hosts)

    def plans(self, runs: Iterable[int]) -> Iterator[tuple[int, Plan]]:
        for some in batched(runs, RUNS_A_READ, strict=False):
            stored = zip(some, self.redis.mget([key("run", run, "plan") for run in some]), strict=True)
            yield from ((run, decode(text, type=Plan)) for run, text in stored if text)

    def lanes_without_notes(self, run: int, phase: Phase = "work") -> dict[str, Lane]:
        return dict(self.records(LaneWithoutNotes, key("run", run, phase)))

    def lanes_mentioning(self, runs: Mapping[int, Phase], *mentions: str) -> dict[int, list[Lane]]:
        """Each run's lanes that have any of these texts. A run with none is left out."""
        found = {}
        for some in batched(runs, RUNS_A_READ, strict=False):
            pipeline = self.redis.pipeline(transaction=False)
            for run in some:
                pipeline.hvals(key("run", run, runs[run]))
            for run, stored in zip(some, pipeline.execute(), strict=True):
                if texts := dict.fromkeys(text for each in mentions for text in stored if each in text):
                    found[run] = [decode(text, type=Lane) for text in texts]
        return found

    def runs_with_lanes(self, runs: Iterable[int], hosts: set[str]) -> set[int]:
        """Those of these runs that have a lane for any of the hosts."""
        numbers, pipeline = list(runs), self.redis.pipeline(transaction=False)
        for name in (key("run", number, "work") for number in numbers):
            pipeline.hexists(name, *hosts) if len(hosts) == 1 else pipeline.hkeys(name)
        answers = pipeline.execute()
        if len(hosts) != 1:
            answers = [not hosts.isdisjoint(names) for names in answers]
        return set(compress(numbers, answers))

    def tickets(self, ids: Iterable[str] | None = None) -> dict[str, Ticket]:
        return self.records(Ticket, key(self.pool, "tickets"), ids)

    def machines(self, hosts: Iterable[str] | None = None) -> dict[str, Machine]:
        return self.records(Machine, key(self.pool, "machines"), hosts)

    def machines_of(self, pool: str) -> dict[str, Machine]:
        return self.records(Machine, key(pool, "machines"), None)

    def count_hosts(self) -> int:
        return int(self.redis.hlen(key(self.pool, "machines")))

    def knows_hosts(self) -> bool:
        return self.count_hosts() > 0

    def is_partial(self) -> bool:
        return bool(self.redis.exists(key(self.pool, "partial")))

    def desired(self, hosts: Iterable[str] | None = None) -> dict[str, DesiredState]:
        return self.records(DesiredState, key(self.pool, "marks"), hosts)

    def applied(self, hosts: Iterable[str] | None = None) -> dict[str, int]:
        return self.records(int, key(self.pool, "applied"), hosts)

    def cores(self, hosts: Iterable[str] | None = None) -> dict[str, int]:
        return self.records(int, key(self.pool, "cores"), hosts)

    def shutdown(self) -> PoolShutdown | None:
        text = self.redis.get(key(self.pool, "shutdown"))
        return decode(text, type=PoolShutdown) if text else None

    def freeze(self) -> Freeze | None:
        """The one that `poolkeeper freeze` has put in force, if any."""
        text = self.redis.get(key(self.pool, "freeze"))
        freeze = decode(text, type=Freeze) if text else None
        return freeze if freeze and (freeze.until is None or time.time() < freeze.until) else None

    def reopening(self) -> dict[str, Reopening]:
        return self.records(Reopening, key(self.pool, "reopening"))

    def change_desired(
        self,
        hosts: list[str],
        edit: Callable[[str, DesiredState], None],
        guard: Callable[[Change], None] = lambda change: None,
        **details: Any,
    ) -> dict[str, DesiredState]:
        """Change the desired state of some hosts together, and record each hold that comes or goes.

        `guard` adds the caller's own conditions, and raises if they have ceased to hold.
        """
        name = key(self.pool, "marks")
        while True:
            change, edited = self.change(), {}
            guard(change)
            news: dict[tuple[str, str], list[str]] = {}
            old_holders: dict[str, list[str]] = {}
            for host, text in zip(hosts, self.redis.hmget(name, hosts) if hosts else [], strict=True):
                old, new = (decode(text or "{}", type=DesiredState) for _ in range(2))
                edit(host, new)
                edited[host] = new
                if new == old:
                    continue
                if new.files_differ(old):
                    # From the clock, so that it goes on growing even if the ledger is lost.
                    new.serial = max(old.serial + 1, time.time_ns() // 1_000_000)
                change.expect("HGET", name, host, gives=text)
                change.write_fields(name, {host: new})
                for item in new.news(old):
                    news.setdefault(item, []).append(host)
                if holder_of(new) != holder_of(old):
                    old_holders.setdefault(holder_of(old), []).append(host)
            for holder, affected in old_holders.items():
                change.put_holder_change(HolderChange(time.time(), affected, holder, details.get("run")))
            for (kind, text), affected in news.items():
                change.record(kind, text, hosts=affected, **details)
            if change.commit():
                return edited

    def events(self, mentioning: str = "", start: float = 0, end: float | None = None) -> Iterator[Event]:
        """Newest first. A few from just outside `start` and `end` may be among them."""
        first, last = event_ids(start, end)
        while page := self.redis.xrevrange(key("events"), last, first, count=RECORDS_A_READ):
            yield from (decode(text, type=Event) for _, (_, text) in page if mentioning in text)
            last = f"({page[-1][0]}"

    def events_in_order(self, mentioning: str = "") -> Iterator[Event]:
        first = "-"
        while page := self.redis.xrange(key("events"), first, count=RECORDS_A_READ):
            yield from (decode(e["event"], type=Event) for _, e in page if mentioning in e["event"])
            first = f"({page[-1][0]}"

    def trim(self, before: float) -> None:
        """Forget the events and idle time from before then, and the runs that had ended and hold no host."""
        self.redis.zremrangebyscore(key(self.pool, "idle"), "-inf", before)
        self.redis.xtrim(key("events"), minid=max(0, int(before * 1000)), approximate=False)
        kept = {
            *self.open_runs(),
            *(hold.run for desired in self.desired().values() for hold in desired.holds),
        }
        for run in self.runs():
            if run.pool == self.pool and run.ended and run.ended < before and run.id not in kept:
                change = self.change()
                change.expect("SISMEMBER", key(self.pool, "open"), str(run.id), gives="0")
                change.write("HDEL", key("runs"), str(run.id))
                change.write(
                    "DEL", *(key("run", run.id, part) for part in ("plan", "owners", *get_args(Phase)))
                )
                change.commit()

    def events_after(self, position: str, wait: float) -> list[tuple[str, Event]]:
        return [(at, decode(e["event"], type=Event)) for at, e in self._read(key("events"), position, wait)]

    def changes_after(self, position: str, wait: float) -> list[tuple[str, int, list[str]]]:
        entries = self._read(key(self.pool, "changes"), position, wait)
        return [(at, int(entry["run"]), entry["hosts"].split()) for at, entry in entries]

    def _read(self, stream: str, position: str, wait: float) -> list[tuple[str, dict[str, str]]]:
        found = self.redis.xread({stream: position}, count=2000, block=int(wait * 1000) or None)
        return list(found[0][1]) if found else []

    def end_of(self, *stream: str) -> str:
        last = self.redis.xrevrange(key(*stream), count=1)
        return str(last[0][0]) if last else "0"

    def lead(self, holder: str) -> bool:
        """Take or renew the loop's lease."""
        name, change = key(self.pool, "loop"), self.change()
        change.expect("GET", name, gives=holder)
        change.write("PEXPIRE", name, str(int(LEASE * 1000)))
        return change.commit() or bool(self.redis.set(name, holder, px=int(LEASE * 1000), nx=True))

    def leads(self, holder: str) -> bool:
        return bool(self.redis.get(key(self.pool, "loop")) == holder)

    def nudge(self, hosts: Iterable[str] = ()) -> None:
        """Make the loop take a pass now, and wake whatever is parked on these hosts."""
        change = self.change()
        change.tell_loop(hosts=hosts)
        change.commit()

    def announce(self, worker: Presence) -> None:
        pipeline = self.redis.pipeline()
        pipeline.sadd(key(self.pool, "workers"), worker.name)
        pipeline.set(key(self.pool, "worker", worker.name), encode(worker), px=int(LEASE * 1000))
        pipeline.execute()

    def withdraw(self, worker: str) -> None:
        self.redis.delete(key(self.pool, "worker", worker))
        change = self.change()
        change.expect("GET", key(self.pool, "loop"), gives=worker)
        change.write("DEL", key(self.pool, "loop"))
        change.commit()

    def workers(self) -> list[Presence]:
        names = sorted(self.redis.smembers(key(self.pool, "workers")))
        stored = self.redis.mget([key(self.pool, "worker", name) for name in names]) if names else []
        if gone := [name for name, text in zip(names, stored, strict=True) if not text]:
            self.redis.srem(key(self.pool, "workers"), *gone)
        return [decode(text, type=Presence) for text in stored if text]
