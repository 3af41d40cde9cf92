"""Silences a host's alerts while a run is changing it. Alertmanager's own list says what is silenced."""

import re
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import batched

import structlog
from msgspec import UNSET
from msgspec.structs import replace

from poolkeeper.engine.pool import Pool
from poolkeeper.errors import Trouble
from poolkeeper.rules.alertmanager import Alertmanager, Matcher, Silence

TICK = 1.0
LASTS = timedelta(minutes=15)  # It is renewed, so that a dead worker leaves no host silent for long.
LOOK_EVERY = 30  # Alertmanager may have lost some in a restart.
HOSTS_IN_ONE = 250
LANES_A_SECOND = 2000

log = structlog.get_logger()


class Silencer:
    def __init__(self, pool: Pool, worker: str) -> None:
        self.pool, self.ledger, self.worker = pool, pool.ledger, worker
        self.in_place: dict[str, str] | None = None
        self.looked = 0.0

    def tick(self) -> float:
        settings = self.pool.config.alertmanager
        if not (settings.url and self.ledger.leads(self.worker)):
            self.in_place = None
            return TICK
        wanted, lanes = self.wanted()
        if wanted != self.in_place or (wanted and time.monotonic() - self.looked > LOOK_EVERY):
            self.in_place, self.looked = None, time.monotonic()
            try:
                self.put_in_place(Alertmanager(settings), wanted)
            except Trouble as trouble:
                log.warning("alerts cannot be silenced", why=str(trouble))
                return 5 * TICK
            self.in_place = wanted
        return max(TICK, lanes / LANES_A_SECOND)

    def wanted(self) -> tuple[dict[str, str], int]:
        """The comment for each pattern of hosts, and how many lanes were read. A failed host should alert."""
        wanted, read = {}, 0
        for run in (run for run in self.ledger.unfinished_runs() if run.started and run.takes_hosts):
            lanes = self.ledger.lanes(run.id, run.phase).values()
            down = sorted(
                lane.host
                for lane in lanes
                if lane.was_changed
                and (
                    lane.has_host
                    or (run.has_fixed_times and lane.open and lane.is_out and not lane.notes.is_overdue)
                )
            )
            for hosts in batched(down, HOSTS_IN_ONE, strict=False):
                wanted[pattern(hosts)] = f"Run {run.id}: {run.request.workflow}, by {run.request.by}"
            read += len(lanes)
        return wanted, read

    def put_in_place(self, alertmanager: Alertmanager, wanted: dict[str, str]) -> None:
        """New silences come before old ones go, so that no host has a gap."""
        now, creator = datetime.now(UTC), f"poolkeeper {self.ledger.site} {self.pool.name}"
        ours = [silence for silence in alertmanager.silences() if silence.created_by == creator]
        kept = {silence.matchers[0].value: silence for silence in ours if silence.matchers[0].value in wanted}
        for hosts, comment in wanted.items():
            if hosts not in kept:
                matchers = [Matcher(alertmanager.settings.host_label, hosts)]
                alertmanager.put_silence(Silence(matchers, now - LASTS, now + LASTS, creator, comment))
            elif kept[hosts].ends_at - now < LASTS / 2:
                alertmanager.put_silence(replace(kept[hosts], ends_at=now + LASTS, status=UNSET))
        for silence in (silence for silence in ours if silence not in kept.values()):
            alertmanager.end_silence(silence)


def pattern(hosts: tuple[str, ...]) -> str:
    """Their full and short names, with any port."""
    by_domain = defaultdict(list)
    for host in hosts:
        short, dot, domain = host.partition(".")
        by_domain[dot + domain].append(re.escape(short))
    names = (f"({'|'.join(shorts)})({re.escape(domain)})?" for domain, shorts in by_domain.items())
    return rf"(?i)({'|'.join(names)})\.?(:\d+)?"
