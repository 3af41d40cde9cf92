"""The ledger's state machine, under any order of passes, deliveries, losses and commands.

Redis is real. The loop and the tasks are called by hand, so that Hypothesis chooses how they interleave.
"""

from concurrent.futures import Future
from contextlib import suppress

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from poolkeeper.engine.dispatch.dispatcher import Dispatcher
from poolkeeper.engine.dispatch.sweeper import Sweeper
from poolkeeper.engine.execute.runner import run_step
from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.leadership import NoLongerLeader
from poolkeeper.errors import Refused
from poolkeeper.requests.planning import write_plan
from sandbox.simulated import SimulatedPool

HOSTS = ["wn001", "wn002", "wn003"]
REQUESTS = ["reboot wn[001-003] --max-out 2", "rolling-upgrade all --max-out 2", "upgrade", "vacate wn001"]
REQUESTS += ["shutdown", "repair health wn[001-002]", "roll health all --max-out 1"]
indexes = st.integers(0, 20)


class Engine(RuleBasedStateMachine):
    def __init__(self, site):
        super().__init__()
        self.site, self.ledger = site, site.ledger
        kept = {key("format"), key("site")}
        for name in set(self.ledger.redis.keys()) - kept:
            self.ledger.redis.delete(name)
        site.direct.addresses_file.unlink(missing_ok=True)
        self.pool = site.server.pool = SimulatedPool(len(HOSTS))
        self.messages, self.loops, self.runs, self.over = [], [], [], {}
        self.new_loop()

    def publish(self, ticket, plan=None):
        self.messages.append((ticket.id, ticket.step))

    def replan(self, run, confirmed_hosts):
        (future := Future()).set_result(write_plan(self.site.direct, run.request, confirmed_hosts))
        return future

    @initialize(lines=st.lists(st.sampled_from(REQUESTS), min_size=1, max_size=3), sick=st.sets(indexes))
    def submit(self, lines, sick):
        self.runs = [self.site.submit(line) for line in lines]
        for index in sick & set(range(len(HOSTS))):
            self.pool.execute[index].failing = {"health", "install"}

    @rule()
    def new_loop(self):
        self.loops.append(Dispatcher(self.site.direct, self.publish, self.replan, dict))

    @rule(age=st.integers(1, 2))
    def take_a_pass(self, age=1):
        loop = self.loops[-min(age, len(self.loops))]
        with suppress(NoLongerLeader):
            loop.listen(0)
            loop.woken |= set(self.pool.hosts)
            loop.dispatch()

    @rule(index=indexes)
    def deliver(self, index):
        """Any recent message, whether or not it was delivered before."""
        if self.messages and (
            ticket := run_step(self.site.direct, *self.messages[-1 - index % len(self.messages)])
        ):
            self.publish(ticket)

    @rule(rounds=st.integers(1, 15))
    def work(self, rounds):
        for _ in range(rounds):
            self.take_a_pass()
            for ticket in self.ledger.tickets().values():
                run_step(self.site.direct, ticket.id, ticket.step)

    @rule()
    def lose_every_ticket(self):
        for ticket in self.ledger.tickets().values():
            Sweeper(self.ledger).revoke(ticket)

    @rule(verb=st.sampled_from(["pause", "resume", "cancel", "retry", "skip"]), index=indexes)
    def command(self, verb, index):
        with suppress(Refused):
            host = HOSTS[index % len(HOSTS)] if verb == "skip" or (verb == "retry" and index % 2) else None
            self.site.command(verb, self.runs[index % len(self.runs)], host)

    @rule(index=indexes)
    def start_or_end_jobs(self, index):
        host = self.pool.execute[index % len(HOSTS)]
        host.add_job() if host.admits(None) and not host.jobs else host.end_jobs()

    @invariant()
    def each_active_lane_is_on_exactly_one_ticket(self):
        tickets = self.ledger.tickets().values()
        active = [
            (run, phase, lane.host, lane.stage, lane.step)
            for run in self.runs
            for phase in ("work", "undo")
            for lane in self.ledger.lanes(run, phase).values()
            if lane.state == "active"
        ]
        assert sorted(active) == sorted(
            (t.run, t.phase, h, t.stage, t.step) for t in tickets for h in t.hosts
        )

    @invariant()
    def no_two_runs_have_one_host(self):
        runs = [run for run in map(self.ledger.run, self.runs) if not run.ended]
        lanes = [lane for run in runs for lane in self.ledger.lanes(run.id, run.phase).values()]
        had = [lane.host for lane in lanes if lane.has_host]
        assert len(had) == len(set(had))

    @invariant()
    def success_and_cancellation_are_final(self):
        for run in map(self.ledger.run, self.runs):
            assert self.over.get(run.id, run.state) == run.state
            if run.state in ("succeeded", "cancelled"):
                self.over[run.id] = run.state

    @invariant()
    def no_job_is_evicted(self):
        assert not self.pool.hosts_that("evicted")

    def teardown(self):
        """From any state, cancel ends every run, and only changed hosts stay held."""
        for index in range(len(self.runs)):
            self.command("cancel", index)
        for _ in range(200):
            if not self.ledger.open_runs():
                break
            self.work(1)
        assert not self.ledger.open_runs()
        for host, desired in self.ledger.desired().items():
            assert not desired.swap
            assert all(self.ledger.lanes(hold.run)[host].was_changed for hold in desired.holds)


def test_any_interleaving_keeps_the_ledger_sound(new_site):
    site = new_site(workers=0, config='timeouts.health = "0"')
    quick = settings(
        max_examples=60, stateful_step_count=25, deadline=None, derandomize=True, database=None,
        suppress_health_check=list(HealthCheck),
    )  # fmt: skip
    run_state_machine_as_test(lambda: Engine(site), settings=quick)
