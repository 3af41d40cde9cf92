"""What a run's lanes must know of the rest of the pool, in one pass of the loop."""

from collections.abc import Callable, Mapping

from poolkeeper.engine.admission import Outlook
from poolkeeper.engine.ledger import Ledger
from poolkeeper.engine.progress import Progress

REOPENING_COUNTS_FOR = 30  # A dead host never reopens, and must not keep its place for good.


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
        ledger: Ledger,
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
            self._count_reopening(ledger)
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

    def _count_reopening(self, ledger: Ledger) -> None:
        reopening, change = ledger.reopening(), ledger.change()
        applied = ledger.applied(reopening)
        for host, each in reopening.items():
            if applied.get(host, 0) < each.serial and abs(self.now - each.since) < REOPENING_COUNTS_FOR:
                self.out[host] = each.run
            else:
                change.drop_reopening(host)
        change.commit()
