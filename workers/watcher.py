"""Watches the collector on behalf of every parked step, and keeps hosts in their desired state."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import structlog
from redis import RedisError

from poolkeeper.engine.host import Batch, Host
from poolkeeper.engine.model.desired_state import DesiredState
from poolkeeper.engine.model.lane import Lane
from poolkeeper.engine.model.records import Reopening
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.step import Done
from poolkeeper.errors import Fault, Trouble
from poolkeeper.fence import Late, Superseded, fenced
from poolkeeper.pool.condor.facts import Load
from poolkeeper.steps.enforcing import enforce_holds
from poolkeeper.steps.eviction import listing
from poolkeeper.steps.gate import HoldsInForce
from poolkeeper.workers.back_off import BackOff
from poolkeeper.workers.expiry import end_expired_holds

QUIET_POLL = 30  # With no host held.
INVENTORY_POLL = 120
HEAD_START = 4  # The step that changed a host's desired state gets this long to apply it itself.
SHORTEST_BACK_OFF, LONGEST_BACK_OFF = 2, 20
AUDIT, AUDIT_PER_HOST = 15, 5  # A deleted file shows in no ad, so held hosts are visited in turn.

log = structlog.get_logger()


class Watcher:
    def __init__(self, pool: Pool) -> None:
        self.pool, self.ledger = pool, pool.ledger
        self.loads: dict[str, Load] = {}
        self.polled = self.audited = 0.0
        self.took_stock = time.monotonic()
        self.visited: dict[str, float] = {}
        self.back_off = BackOff(SHORTEST_BACK_OFF, LONGEST_BACK_OFF)
        self.unsettled: set[str] = set()  # Those that the last visit did not put right.
        self.visiting: set[str] = set()
        self.cleared: dict[str, int] = {}  # The serial at which a host was known to have no gated schedd.
        self.visitors = ThreadPoolExecutor(16)

    def watch(self) -> int:
        """Returns how many hosts it had to read about."""
        now, desired = time.monotonic(), self.ledger.desired()
        held = [host for host, each in desired.items() if each.holds]
        end_expired_holds(
            self.pool, [host for host in held if any(hold.until for hold in desired[host].holds)]
        )
        drifted = self.poll(held, desired) if held or now - self.polled > QUIET_POLL else []
        applied, reopening = self.ledger.applied(), self.ledger.reopening()
        behind = [host for host, each in desired.items() if each.serial != applied.get(host, 0)]
        with_files = [host for host, each in desired.items() if each.holds or each.quiet]
        wrong = {
            *behind,
            *reopening,
            *drifted,
            *self.unproven(desired),
            *self.due_for_audit(with_files, now),
        } - self.visiting
        for host in self.back_off.no_longer_paused() - wrong - self.visiting:
            self.back_off.reset(host)  # Its next trouble is a new one.
        in_mid_step = {host for ticket in self.ledger.tickets().values() for host in ticket.hosts}
        for host in wrong - in_mid_step:
            settled = abs(time.time() - desired.get(host, DesiredState()).serial / 1000) > HEAD_START
            if settled and not self.back_off.is_paused(host):
                self.visiting.add(host)
                self.visitors.submit(self.visit, host, reopening.get(host))
        if now - self.took_stock > INVENTORY_POLL:
            self.took_stock = now
            with suppress(Trouble):
                self.pool.inventory()
        return max(len(desired), len(self.loads))

    def poll(self, held: list[str], desired: dict[str, DesiredState]) -> list[str]:
        """Wake the lanes of held hosts whose jobs have changed. Returns the hosts with the wrong gate."""
        self.polled = time.monotonic()
        try:
            earlier, self.loads = self.loads, self.pool.condor.loads(self.ledger.site)
        except Fault:
            return []
        self.remember_cores(earlier)
        if changed := [host for host in held if earlier.get(host) != self.loads.get(host)]:
            self.ledger.nudge(changed)
        jobs = self.pool.config.jobs
        return [
            host
            for host, load in self.loads.items()
            if host in desired and load.stamp != desired[host].stamp(jobs)
        ]

    def remember_cores(self, earlier: dict[str, Load]) -> None:
        """A host's idle time is counted when it is off too, and the collector has forgotten it."""
        new = [
            host for host, now in self.loads.items() if host not in earlier or earlier[host].cpus != now.cpus
        ]
        stored, change = self.ledger.cores(new), self.ledger.change()
        change.put_cores({host: cpus for host in new if (cpus := self.loads[host].cpus) != stored.get(host)})
        change.commit()

    def unproven(self, desired: dict[str, DesiredState]) -> list[str]:
        """Access points that were given back. A schedd that still has its gate shows that in no ad."""
        new = [
            host for host, each in desired.items() if not each.holds and self.cleared.get(host) != each.serial
        ]
        asked = [
            name for name, each in self.ledger.machines(new).items() if each.access_point and not each.removed
        ]
        self.cleared.update((host, desired[host].serial) for host in set(new).difference(asked))
        return asked

    def due_for_audit(self, hosts: list[str], now: float) -> list[str]:
        oldest = min(hosts, key=lambda host: self.visited.setdefault(host, now), default=None)
        if oldest is None or now - self.audited < AUDIT_PER_HOST or now - self.visited[oldest] < AUDIT:
            return []
        self.audited = self.visited[oldest] = now
        return [oldest]

    def visit(self, name: str, reopening: Reopening | None) -> None:
        settled = False
        try:
            settled = self.restore(name)
        except RedisError, Superseded, Late:
            pass
        except Trouble as trouble:
            if name not in self.unsettled:
                log.warning("the host cannot be made to match its holds yet", host=name, why=str(trouble))
        except Exception:
            log.exception("restoring a host crashed", host=name)
        finally:
            if settled:
                self.unsettled.discard(name)
                self.back_off.reset(name)
            else:
                self.unsettled.add(name)
            pause = self.back_off.pause(name)
            self.visiting.discard(name)
            # A dead host never reopens, and must not keep its place for good.
            if reopening and (settled or pause == LONGEST_BACK_OFF):
                self.free_place(name, reopening)

    def free_place(self, name: str, reopening: Reopening) -> None:
        """Until now, a host that a run gave back has counted against --max-out."""
        with suppress(RedisError):  # The next visit tries again.
            change = self.ledger.change()
            change.drop_reopening(name, was=reopening)
            change.tell_loop()
            change.commit()

    def restore(self, name: str) -> bool:
        host = Batch(self.pool, [Lane(name)]).hosts[0]
        was_applied, reconfigured = host.applied, False

        def still_wanted() -> float:
            asked = time.monotonic()
            if self.ledger.desired([name]).get(name, DesiredState()).serial != host.desired.serial:
                raise Superseded
            return asked

        try:
            with fenced(still_wanted):
                reconfigured = enforce_holds(host)
            host.lane.applied = time.time()
            if settled := isinstance(HoldsInForce().check(host), Done):
                self.cleared[name] = host.desired.serial
                if reconfigured or name in self.unsettled:
                    self.name_intruders(host)
            return settled
        finally:
            change = self.ledger.change()
            change.put_applied({name: host.applied} if host.applied != was_applied else {})
            change.put_machines([host.machine] if host.moved else [])
            if host.files_changed or (reconfigured and name not in self.unsettled):
                text = (
                    "its gate was put in place"
                    if host.desired.holds
                    else "poolkeeper's settings were removed"
                )
                change.record("restored", text, hosts=[name])
            change.commit()

    def name_intruders(self, host: Host) -> None:
        """Jobs that started on a held host while its gate was gone, say after Puppet had purged its files."""
        since = min((hold.since for hold in host.desired.gate_holds if not hold.fits_until), default=math.inf)
        if jobs := [job for job in host.jobs(host.startds()) if job.started > since]:
            text = (
                f"its gate was not in force, and has been put back. Started since its hold: {listing(jobs)}"
            )
            self.ledger.record("hold-broken", f"{text}. They are left to finish.", hosts=[host.name])
