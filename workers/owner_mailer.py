"""Tells each owner whose jobs a run delays or evicts: once ahead, and once afterwards.

POOL:mailed        how far through the events it has looked for runs that have ended
POOL:to-mail       set: the ended runs whose owners have yet to be told
run:ID:owners      hash: owner -> the last message that was delivered, "ahead" or "afterwards"
"""

import time
from collections import defaultdict

import structlog
from msgspec.structs import replace

from poolkeeper.engine.model.run import Run, RunState
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.store.keys import key
from poolkeeper.errors import Refused
from poolkeeper.requests import maintenance, owners
from poolkeeper.requests.evictions import stopped_jobs
from poolkeeper.requests.maintenance import Maintenance
from poolkeeper.requests.outages import is_over_for_users
from poolkeeper.workers.back_off import BackOff
from poolkeeper.workers.owner_mail import MAILBOX, Mail, MailServer, mail_afterwards, mail_ahead

TICK = 1.0
LOOK_AGAIN = 30
AHEAD = 3 * 86400
STALE = 86400
SHORTEST_PAUSE, LONGEST_PAUSE = 2, 900
ENDS = ("succeeded", "failed", "cancelled")

log = structlog.get_logger()


class OwnerMailer:
    def __init__(self, pool: Pool, worker: str) -> None:
        self.pool, self.ledger, self.worker = pool, pool.ledger, worker
        self.to_mail = key(pool.name, "to-mail")
        self.runs: list[tuple[int, RunState, int]] = []  # As they were at the last look.
        self.next_look = 0.0
        self.next_try: dict[str, float] = {}
        self.back_off = BackOff(SHORTEST_PAUSE, LONGEST_PAUSE)

    def tick(self) -> float:
        path = self.pool.config.notify.owners_url_file
        if path and self.ledger.leads(self.worker):
            try:
                server = MailServer(path)
            except Refused as refusal:
                log.error("no owner can be told", why=str(refusal))
                return LOOK_AGAIN
            self.note_ended_runs()
            self.tell_ahead(server)
            self.tell_afterwards(server)
        return TICK

    def note_ended_runs(self) -> None:
        """By the events, so that no run is too quick to be seen, and none is missed with no worker up."""
        place, change = key(self.pool.name, "mailed"), self.ledger.change()
        self.ledger.redis.setnx(place, int((time.time() - LOOK_AGAIN) * 1000))
        if news := self.ledger.events_after(self.ledger.redis.get(place), 0):
            for _, event in news:
                if event.kind in ENDS and event.pool == self.pool.name and event.run:
                    change.write("SADD", self.to_mail, str(event.run))
            change.write("SET", place, news[-1][0])
            change.commit()

    def tell_ahead(self, server: MailServer) -> None:
        """The queues are read when a run comes or changes, and then now and again for new owners."""
        runs = [
            (run.id, run.state, run.plan_version) for run in self.ledger.unfinished_runs() if run.takes_hosts
        ]
        if runs == self.runs and time.monotonic() < self.next_look:
            return
        began, works = (
            time.monotonic(),
            list(filter(is_near, maintenance.of_runs(self.pool.config, self.ledger))),
        )
        queues = owners.read_queues(self.pool) if works else owners.Queues([], True)
        self.runs, self.next_look = runs, began + max(LOOK_AGAIN, 50 * (time.monotonic() - began))
        self.tell_despite_stragglers(server)
        for work in works:
            told = self.told(work.run or 0)
            for owner, affected in owners.affected_by(work, queues).items():
                if owner not in told and MAILBOX.fullmatch(owner):
                    self.deliver(
                        server, work.run or 0, owner, "ahead", mail_ahead(self.pool.name, work, affected)
                    )

    def tell_despite_stragglers(self, server: MailServer) -> None:
        for run in (run for run in self.ledger.unfinished_runs() if run.scope == "outage"):
            if (times := self.ledger.plan(run.id).outage) and is_over_for_users(self.ledger, run, times):
                self.tell_of_end(server, replace(run, state="failed", ended=time.time()))

    def tell_afterwards(self, server: MailServer) -> None:
        numbers, off = self.ledger.redis.smembers(self.to_mail), self.ledger.shutdown()
        runs = self.ledger.records(Run, key("runs"), numbers)
        for number in sorted(numbers, key=int):
            run = runs.get(number)
            if time.monotonic() < self.next_try.get(number, 0):
                continue
            # For its users, a shutdown is over only when the pool has been started.
            if off and run and run.scope == "pool":
                continue
            # One that has stopped halfway is added again when it ends.
            if run is None or not (run.ended and run.takes_hosts) or self.tell_of_end(server, run):
                self.ledger.redis.srem(self.to_mail, number)
                self.next_try.pop(number, None)
            else:  # Its lanes are not read again until some owner's pause is over.
                self.next_try[number] = self.back_off.first_to_end()

    def tell_of_end(self, server: MailServer, run: Run) -> bool:
        """Returns whether that is done with."""
        told, stopped = self.told(run.id), defaultdict(list)
        for each in stopped_jobs(self.ledger.lanes(run.id).values()):
            stopped[each.job.owner].append(each)
        is_stale = time.time() - (run.ended or 0) > STALE
        # Whoever was promised a message gets a try, however late.
        waiting = sorted(filter(MAILBOX.fullmatch, {*told, *(() if is_stale else stopped)}))
        delivered = [
            self.deliver(server, run.id, owner, "afterwards", mail_afterwards(run, stopped[owner]))
            for owner in waiting
            if told.get(owner) != "afterwards"
        ]
        return all(delivered) or (is_stale and self.ledger.leads(self.worker))

    def told(self, run: int) -> dict[str, str]:
        return dict(self.ledger.redis.hgetall(key("run", run, "owners")))

    def deliver(self, server: MailServer, run: int, owner: str, which: str, mail: Mail) -> bool:
        """Each is recorded as soon as the server has it, so that another worker goes on from there."""
        name = key("run", run, "owners")
        if self.back_off.is_paused(owner) or not self.ledger.leads(self.worker):
            return False
        if self.ledger.redis.hget(name, owner) in (which, "afterwards"):
            return True
        if not server.send(owner, mail):
            log.warning("a mail was not delivered, and will be sent again", owner=owner, run=run)
            self.back_off.pause(owner)
            return False
        self.ledger.redis.hset(name, owner, which)
        self.back_off.reset(owner)
        return True


def is_near(work: Maintenance) -> bool:
    """Whether its owners are due to be told. A rolling run that evicts nothing troubles nobody's jobs."""
    now = time.time()
    if work.outage:
        return min(work.outage.start - AHEAD, work.outage.unlimited_until) <= now < work.outage.end
    return (work.start or 0) - AHEAD <= now and (work.stops_pool or work.evicts != "none")
