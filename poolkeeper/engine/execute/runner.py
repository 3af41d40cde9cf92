"""Runs one step over a ticket's lanes, and commits the outcome. Hosts that wait, fail or lag split off."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache

import structlog
from msgspec.structs import replace
from redis import RedisError

from poolkeeper.engine.execute import guards
from poolkeeper.engine.execute.fanout import fan_out
from poolkeeper.engine.execute.lease import Lease
from poolkeeper.engine.host import Batch, Host
from poolkeeper.engine.model.desired_state import DesiredState
from poolkeeper.engine.model.lane import POOL
from poolkeeper.engine.model.plan import Plan
from poolkeeper.engine.model.records import Ticket
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.step import Again, Done, Leave, Needed, Step, Verdict, Waiting, load
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import Failure, Fault, Trouble
from poolkeeper.fence import Late, Superseded, fenced
from poolkeeper.values import printable, span

Result = Verdict | Trouble
SHORTEST_POLL, LONGEST_POLL, LONGEST_WATCHED_POLL = 0.1, 20, 300
HOSTS_POLLED_FREELY = 100  # With more, watched waits are polled less, so that the cost stays level.
EAGERNESS = 3
FEWEST_TRIES = 2
MOST_STARTS_OVER = 10

log = structlog.get_logger()


@lru_cache(maxsize=32)
def stored_plan(ledger: Ledger, run: int, version: int, created: float) -> Plan:
    return ledger.plan(run)


def run_step(pool: Pool, ticket_id: str, index: int) -> Ticket | None:
    """Returns the ticket as it stands afterwards, or None if its chain ends here."""
    ticket = pool.ledger.tickets([ticket_id]).get(ticket_id)
    if ticket is None or ticket.step != index or ticket.claim:
        return None  # A duplicate, or late.
    try:
        lease = Lease(pool.ledger, ticket, pool.config.timeouts.call)
        attempt = Attempt(pool, lease, lease.ticket)
        onward = attempt.run()
    except Superseded:
        return None
    # Hosts and their batch refer to each other, and would wait for a slow search for garbage.
    attempt.batch.hosts.clear()
    return onward


def poll_time(now: float, waited: float, longest: float) -> float:
    """Slower the longer it has waited, and on a grid, so that hosts fall due together."""
    interval = min(longest, SHORTEST_POLL * 2 ** int(math.log2(max(1, waited / 4 / SHORTEST_POLL))))
    return (now // interval + 1) * interval


class Attempt:
    def __init__(self, pool: Pool, lease: Lease, ticket: Ticket) -> None:
        self.pool, self.ledger, self.lease, self.ticket = pool, pool.ledger, lease, ticket
        self.run_record = run = self.ledger.run(ticket.run)
        self.plan = stored_plan(self.ledger, run.id, run.plan_version, run.created)
        self.stage = self.plan.stages[ticket.stage]
        self.step_name = self.stage.steps[ticket.step]["step"]
        lanes = self.ledger.lanes(run.id, ticket.phase, ticket.hosts)
        self.batch = Batch(pool, list(lanes.values()), run, ticket, self.plan)
        self.serials = {host.name: host.applied for host in self.batch.hosts}

    def run(self) -> Ticket | None:
        """A step that is broken as a whole fails its hosts. Handed out again, it would only break again."""
        try:
            self.step = load(self.stage.steps[self.ticket.step])
            self.call_hook(self.batch.hosts, "before")
            if self.step.disrupts and self.ticket.step == self.stage.acts_from:
                self.change_desired(self.batch.hosts, lambda desired, host: desired.use_hold(self.ticket.run))
            return self.try_hosts(self.batch.hosts)
        except Superseded, RedisError:
            raise
        except Exception as error:
            failure = error if isinstance(error, Failure) else self.crashed(error)
        afresh = Attempt(self.pool, self.lease, self.ticket)
        afresh.step = Step()
        return afresh.commit(dict.fromkeys(afresh.batch.hosts, failure))

    def crashed(self, error: Exception, host: str | None = None) -> Failure:
        log.exception("step crashed", run=self.ticket.run, host=host, step=self.step_name)
        return Failure(f"the step crashed: {error!r}")

    def try_hosts(self, hosts: list[Host]) -> Ticket | None:
        ticket = None
        for results in fan_out(self.try_host, hosts, self.pool.config.parallel):
            hosts = [host for host in hosts if host not in results]
            ticket = self.commit(results, staying=hosts)
        return ticket

    def try_host(self, host: Host) -> Result:
        step, lane, now = self.step, host.lane, self.batch.now
        lane.forgive_delay(now())
        if (host.machine.removed or 0) > self.run_record.created and not lane.has_host:
            return Leave("absent", "it was removed from the pool meanwhile")
        try:
            with fenced(self.lease.confirm):
                verdict = step.check(host)
                if isinstance(verdict, Needed) and abs(now() - lane.applied) > step.settles_in:
                    step.prepare(host)
                    if wait := guards.confirm(host, step.needs()):
                        return wait
                    self.lease.confirm()  # A site's own step may act by other ways than ours.
                    step.apply(host)
                    lane.applied = now()
                    host.forget_daemons()
                    verdict = step.check(host)
        except Trouble as trouble:
            return trouble
        except Late:
            return Fault("the worker was held up, so its call was dropped")
        except Superseded, RedisError:
            raise
        except Exception as error:
            return self.crashed(error, host.name)
        return verdict

    def call_hook(self, hosts: list[Host], hook: str) -> None:
        if getattr(type(self.step), hook) is not getattr(Step, hook):
            self.change_desired(hosts, getattr(self.step, hook))

    def change_desired(self, hosts: list[Host], edit: Callable[[DesiredState, Host], object]) -> None:
        named, run = {host.name: host for host in hosts if host.name != POOL}, self.run_record

        def edit_one(name: str, desired: DesiredState) -> None:
            named[name].desired = desired
            edit(desired, named[name])

        with self.batch.ticket_lock:
            self.ledger.change_desired(list(named), edit_one, self.batch.fence, run=run.id, by=run.request.by)
        for host in named.values():
            if host.is_held:
                host.lane.close()

    def commit(self, results: dict[Host, Result], staying: list[Host] | None = None) -> Ticket | None:
        """`staying` are laggards, which keep the ticket."""
        now, ticket = self.batch.now(), self.ticket
        self.call_hook([host for host, result in results.items() if isinstance(result, Done)], "after")
        # A lane that starts over may have jobs again, which a reconfig under that setting would evict.
        if again := [host for host, result in results.items() if isinstance(result, Again)]:
            self.change_desired(again, lambda desired, host: desired.release_swap(ticket.run))
        news: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for host, result in results.items():
            remarks = (("needs-a-person" if text in host.alarms else "remark", text) for text in host.remarks)
            for item in [*self.settle(host, result, now), *remarks]:
                news[item].append(host.name)
        # Whatever a run leaves half done stays out of the pool, under its name.
        if loose := [h for h in results if h.lane.state == "failed" and h.lane.was_changed and not h.is_held]:
            self.change_desired(loose, lambda desired, host: desired.hold(host.run_hold()))
        self.call_hook([host for host in results if host.lane.state == "failed"], "after_failure")

        onward = replace(ticket, hosts=[host.name for host in staying]) if staying else self.onward(results)
        with self.batch.ticket_lock:
            change = self.ledger.change()
            change.expect_ticket(ticket)
            (change.put_ticket if onward.hosts else change.drop_ticket)(onward)
            change.put_lanes(ticket.run, ticket.phase, (host.lane for host in results))
            change.put_machines(host.machine for host in results if host.moved)
            change.put_applied({h.name: h.applied for h in results if h.applied != self.serials[h.name]})
            for (kind, text), names in news.items():
                change.record(kind, text, run=ticket.run, hosts=names, step=self.step_name)
            if left := [host.name for host in results if host.lane.state != "active"]:
                change.tell_loop(ticket.run, left)
            if not change.commit():
                raise Superseded
            self.ticket = self.batch.ticket = onward
        return onward if onward.hosts else None

    def onward(self, results: dict[Host, Result]) -> Ticket:
        """The chain goes on with the lanes that are done or, failing those, retries the ones that faulted."""
        ticket, run = replace(self.ticket, claim=""), self.ledger.run(self.ticket.run)
        lanes = [host.lane for host, result in results.items() if isinstance(result, Done)]
        if lanes and ticket.step + 1 < ticket.end:
            ticket.step += 1
        else:
            lanes = [h.lane for h, r in results.items() if isinstance(r, Fault) and h.lane.open and not lanes]
            ticket.not_before = min((lane.due for lane in lanes), default=None)
        # The loop can carry out an order only on a lane that is handed back to it.
        lanes = [lane for lane in lanes if (lane.must_finish or not run.halted) and not run.orders]
        for lane in lanes:
            lane.activate(self.stage.acts_at(ticket.step))
        return replace(ticket, hosts=[lane.host for lane in lanes])

    def settle(self, host: Host, result: Result, now: float) -> list[tuple[str, str]]:
        """Move the lane. Returns the kind and text of each event."""
        lane, phase = host.lane, self.ticket.phase
        match result:
            case Done():
                kind = "changed" if lane.applied else "confirmed"
                if lane.step + 1 < len(self.stage.steps):
                    lane.move(lane.stage, lane.step + 1, now)
                else:
                    self.leave_stage(host)
                    lane.move(self.plan.next_stage(lane, phase, after=lane.stage), 0, now)
                return [(kind, self.step.describe())]
            case Leave(state, why):
                lane.end(state, printable(why), now)
                return [(state, lane.why)]
            case Again() if lane.notes.times_started_over >= MOST_STARTS_OVER:
                return self.fail(host, f"{result}, as {MOST_STARTS_OVER} times before", now)
            case Again():
                lane.notes.times_started_over += 1
                lane.let_go()
                lane.move(self.plan.next_stage(lane, phase), 0, now)
                return [("started-over", str(result))]
            case Fault():
                lane.faults, lane.faulting_since = lane.faults + 1, lane.faulting_since or now
                lasted = now - lane.faulting_since
                if lane.faults >= FEWEST_TRIES and lasted > self.step.fault_patience(host):
                    return self.fail(host, f"{result}, for {span(lasted)}", now)
                return self.park(host, f"another try: {result}", poll_time(now, 2 * lasted, LONGEST_POLL))
            case Waiting() | Needed():
                return self.keep_waiting(
                    host, result if isinstance(result, Waiting) else Waiting(result.why), now
                )
            case _:
                return self.fail(host, str(result), now)

    def leave_stage(self, host: Host) -> None:
        lane = host.lane
        if lane.failed_in_stage is not None and lane.failed_in_stage <= lane.stage:
            lane.failed_in_stage = None
        is_left_off = lane.was_changed and host.desired.resume is not None and not self.stage.rolling
        if not (host.is_held or is_left_off):
            lane.reopen()

    def keep_waiting(self, host: Host, waiting: Waiting, now: float) -> list[tuple[str, str]]:
        lane, patience = host.lane, self.step.patience(host)
        lane.faults = lane.faulting_since = 0
        if patience is not None and now - lane.since > patience:
            self.step.gave_up(host)
            return self.fail(host, f"gave up after {span(patience)} of waiting for {waiting.why}", now)
        lane.wait = "deadlocked" if waiting.deadlocked else "long" if patience is None else ""
        if waiting.gives_way or (lane.wait and not lane.was_changed):
            lane.let_go()
        lane.turn = (lane.turn or "wanted") if waiting.turn else ""
        waited = now - max(lane.since, lane.applied if waiting.turn else 0)
        due = poll_time(now, waited / EAGERNESS if self.step.eager else waited, LONGEST_POLL)
        if waiting.watched:
            crowd = max(1, len(self.stage.hosts) / HOSTS_POLLED_FREELY)
            due = poll_time(now, waited * crowd, LONGEST_WATCHED_POLL)
        if waiting.until and waiting.until > now:
            due = min(due, waiting.until)
        return self.park(host, waiting.why, due)

    def park(self, host: Host, why: str, due: float) -> list[tuple[str, str]]:
        lane, why = host.lane, printable(why)
        is_news = why != lane.why
        lane.state, lane.why, lane.due = "waiting", why, due
        return [("waiting", f"waiting for {why}")] if is_news else []

    def fail(self, host: Host, why: str, now: float) -> list[tuple[str, str]]:
        lane = host.lane
        if lane.host_state == "mid-change":
            lane.failed_in_stage = max(lane.stage, lane.failed_in_stage or 0)
        lane.end("failed", printable(why), now)
        return [("host-failed", lane.why)]
