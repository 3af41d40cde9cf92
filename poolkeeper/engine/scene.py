"""What a run's lanes must know of the rest of the pool, in one pass of the loop."""

import time
from collections.abc import Callable, Mapping

from poolkeeper.engine.admission import Outlook
from poolkeeper.engine.ledger import Ledger
from poolkeeper.engine.progress import Progress

REOPENING_COUNTS_FOR = 30  # A dead host never reopens, and must not keep its place for good.


class Reopenings:
    """Hosts that were given back, and are still closed. A stepped clock must not free their places."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.first_seen: dict[tuple[str, int], float] = {}

    def out(self) -> dict[str, int]:
        now, reopening, change = time.monotonic(), self.ledger.reopening(), self.ledger.change()
        applied, earlier, out = self.ledger.applied(reopening), self.first_seen, {}
        self.first_seen = {}
        for host, each in reopening.items():
            since = self.first_seen[host, each.serial] = earlier.get((host, each.serial), now)
            if applied.get(host, 0) < each.serial and now - since < REOPENING_COUNTS_FOR:
                out[host] = each.run
            else:
                change.drop_reopening(host)
        change.commit()
        return out


class Scene:
    """Each of these maps hosts to the rolling run that has them.

    out: They count against --max-out.
    failed: Those of them that stay out until a person acts.
    locked: No other run may close them.
    down: They are being acted on, so no other run can judge them.
    vital: Access points and central managers among the locked.

    `outlook` gives None until it has been looked up.
    """

    def __init__(
        self,
        reopenings: Reopenings,
        runs: list[Progress],
        now: float,
        woken: set[str],
        outlook: Callable[[], Mapping[str, Outlook] | None],
    ) -> None:
        self.now, self.woken, self.outlook = now, woken, outlook
        self.out: dict[str, int] = {}
        self.failed: dict[str, int] = {}
        self.locked: dict[str, int] = {}
        self.down: dict[str, int] = {}
        self.vital: dict[str, int] = {}
        if rolling := [progress for progress in runs if progress.run.scope == "rolling"]:
            self.out |= reopenings.out()
        for progress in rolling:
            self._count(progress)

    def lock(self, host: str, progress: Progress) -> None:
        self.locked[host] = progress.run.id
        if host in progress.plan.vital:
            self.vital[host] = progress.run.id

    def _count(self, progress: Progress) -> None:
        run = progress.run
        failed = dict.fromkeys(progress.left_out(), run.id)
        self.failed |= failed
        self.out |= failed
        for lane in () if run.ended else progress.lanes.values():
            if lane.open and (lane.placed or lane.held or run.phase == "undo"):
                rolling = progress.stage_of(lane).rolling
                if lane.placed or run.phase == "undo":
                    self.lock(lane.host, progress)
                if lane.cleared:
                    self.down[lane.host] = run.id
                if lane.cleared or lane.disturbed or not rolling or rolling.by is None:
                    self.out[lane.host] = run.id
