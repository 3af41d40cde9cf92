"""Brings a restored ledger up to date with its pool, before any worker acts on it.

The hosts may have gone on since the backup. Where they disagree with it, they are right.
"""

import time
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from poolkeeper import windows
from poolkeeper.engine.host import Batch, Host
from poolkeeper.engine.model.desired_state import DesiredState, Hold
from poolkeeper.engine.model.lane import Lane
from poolkeeper.engine.model.progress import Progress
from poolkeeper.engine.model.records import Freeze
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.step import load
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import Trouble
from poolkeeper.pool.selection import folded
from poolkeeper.requests.restore_findings import ask
from poolkeeper.steps.daemons import has_restarted

OWNER = "restore"
"""It holds the hosts that are closed, or may be, for no reason that the ledger knows."""

FINISHED = "Run {run} had finished with HOSTS since the backup, and leaves them alone."
IN_DOUBT = "Run {run} skips HOSTS, which changed since the backup. To take one: poolkeeper retry {run} HOST"
REOPENED = "Run {run} had given HOSTS back since the backup. They stay open until their turn."
UNAPPROVED = "Run {run} is cancelled: it has run since, and the backup lacks its approval."
HELD_SINCE = "Held since the backup, and still held: HOSTS."
HELD_AGAIN = "Released since the backup, and now held again: HOSTS. `poolkeeper online` releases them."
UNEXPLAINED = (
    f"Closed or silent, and now held by `{OWNER}`: HOSTS. When well: poolkeeper online --force HOSTS"
)
QUEUE_HELD = (
    f"Refusing new jobs since the backup, and now held by `{OWNER}`: HOSTS. "
    "To take jobs again: poolkeeper online --force HOSTS"
)
OFF = "The daemons are off on HOSTS. If no run is to turn them on: poolkeeper start"


def pause_runs(ledger: Ledger) -> list[str]:
    """A run may have been cancelled since the backup, or finished. Only a person knows."""
    lines = []
    for number in ledger.open_runs():
        run, stored = ledger.stored_run(number)
        change, run.undo_due = ledger.change(), False
        if run.state in ("queued", "running") and not run.cancelled_by:
            run.state, run.status = "paused", "paused by a restore of the ledger"
            change.record("pause", run.status, run=number)
        if run.state == "paused":
            choice = f"poolkeeper resume {number}, or cancel {number}"
            lines.append(f"Run {number} ({run.title}) is paused. Choose: {choice}.")
        change.put_run(run, was=stored)
        change.commit()
    return lines


def freeze_unattended_work(pool: Pool, by: str) -> list[str]:
    """Rules and windows would repeat what they did after the backup, or break a freeze that it lacks."""
    has_work = pool.config.rules or any(each.run for each in windows.of_pool(pool.config, pool.name).values())
    if not has_work or pool.ledger.freeze():
        return []
    change, freeze = pool.ledger.change(), Freeze(by, "its ledger was restored", None)
    text = f"Pool {pool.name} is {freeze}."
    change.put_freeze(freeze)
    change.record("freeze", text, by=by)
    change.commit()
    return [text]


class CatchUp:
    def __init__(self, pool: Pool, made: float) -> None:
        """`made` is the time of the backup."""
        self.pool, self.ledger, self.made = pool, pool.ledger, made
        self.news = defaultdict[str, list[str]](list)
        self.runs = [
            Progress(run, self.ledger.plan(run.id), self.ledger.lanes(run.id, run.phase))
            for run in self.ledger.unfinished_runs()
            if run.takes_hosts and run.phase != "after"
        ]
        self.machines = {name: each for name, each in pool.inventory().machines.items() if not each.glidein}
        hosts = Batch(pool, [Lane(name) for name in self.machines]).hosts
        self.now = dict(zip((host.name for host in hosts), pool.each(ask, hosts), strict=True))

    def carry_out(self) -> list[str]:
        """Returns what a person should know."""
        for progress in self.runs:
            if not progress.run.started:
                self.start_if_seen(progress)
            self.mend_lanes(progress)
        self.ledger.change_desired(list(self.now), self.mend_desired, by=OWNER)
        if any("STARTD" in now.running for now in self.now.values()):
            change = self.ledger.change()
            change.put_shutdown(None)
            change.commit()
        return [text.replace("HOSTS", folded(sorted(set(hosts)))) for text, hosts in self.news.items()]

    def hosts_of(self, progress: Progress, lanes: Iterable[Lane]) -> list[Host]:
        unfinished = [
            lane for lane in lanes if lane.host in self.now and lane.state not in ("done", "skipped")
        ]
        return Batch(self.pool, unfinished, progress.run, plan=progress.plan).hosts

    def start_if_seen(self, progress: Progress) -> None:
        """A run that was still waiting at the backup has started since, if any host shows its work."""
        run, plan = progress.run, progress.plan

        def shows_run(host: Host) -> bool:
            return f"run {run.id}" in self.now[host.name].holds or any(self.ask_steps(progress, host))

        lanes = {name: Lane(name) for name in plan.lanes("work")}
        for lane in lanes.values():
            lane.move(plan.next_stage(lane, "work"), 0, self.made)
        if not any(self.pool.each(shows_run, self.hosts_of(progress, lanes.values()))):
            return
        change, (_, stored) = self.ledger.change(), self.ledger.stored_run(run.id)
        if run.state == "awaiting-approval":  # Only a person can approve, and the record of that is lost.
            run.state, run.ended, run.status = "cancelled", time.time(), UNAPPROVED.format(run=run.id)
            change.record("cancelled", run.status, run=run.id)
            self.news[run.status] = []
        else:
            run.state, run.started, progress.lanes = "running", self.made, lanes
            change.put_lanes(run.id, run.phase, lanes.values())
        change.put_run(run, was=stored)
        change.commit()

    def mend_lanes(self, progress: Progress) -> None:
        hosts, change = self.hosts_of(progress, progress.lanes.values()), self.ledger.change()
        self.pool.each(lambda host: self.mend_lane(progress, host), hosts)
        change.put_lanes(progress.run.id, progress.run.phase, (host.lane for host in hosts))
        change.commit()

    def mend_lane(self, progress: Progress, host: Host) -> None:
        """A lane that is left as it was is safe too, since the runner asks the host before each change."""
        run, lane, now = progress.run, host.lane, self.now[host.name]
        owner, restarted = f"run {run.id}", has_restarted(host, self.made)
        done = self.ask_steps(progress, host)
        if not now.has_released(owner):
            if lane.open and (owner in now.holds or (lane.is_out and not now.running)):
                lane.close()
                if (restarted or not now.answers or (now.is_off and now.closed)) and not lane.was_changed:
                    lane.host_state = "half-done"  # So that a cancel turns it and its daemons on.
            return
        if run.phase == "undo" or (done and all(done)):
            lane.move(None, 0, time.time())
            lane.host_state, lane.failed_in_stage, news = "back", None, FINISHED
            lane.remarks.append("Finished after the backup that the ledger was restored from.")
        elif lane.open and (restarted or (lane.was_changed and lane.is_out)):
            lane.end("skipped", "it has changed since the backup", time.time())
            lane.reopen()
            news = IN_DOUBT
        elif lane.open and lane.is_out:
            lane.notes.found = None
            lane.reopen()
            lane.move(progress.plan.next_stage(lane, run.phase), 0, time.time())
            news = REOPENED
        else:
            return
        self.news[news.format(run=run.id)].append(host.name)

    def ask_steps(self, progress: Progress, host: Host) -> list[bool]:
        """Whether each step that matters was done on the host. Steps may correct its notes meanwhile."""
        if not self.now[host.name].answers:
            return []
        answers = []
        for number, stage in enumerate(progress.plan.stages):
            if stage.phase == "work" and host.name in stage.members:
                for position, stored in enumerate(stage.steps):
                    lane = replace(host.lane, stage=number, step=position)
                    at_step = Host(host.batch, lane, host.machine, host.desired, host.applied)
                    try:
                        answers.append(load(stored).was_done(at_step, self.made))
                    except Trouble:
                        answers.append(False)
        return [answer for answer in answers if answer is not None]

    def mend_desired(self, name: str, desired: DesiredState) -> None:
        now = self.now[name]
        self.drop_released_holds(name, desired)
        self.adopt_holds(name, desired)
        if not now.is_off:
            desired.swap = None  # On a host that is at work, the next reconfig would end its jobs.
        if now.running and not desired.holds and {*(desired.resume or ())} <= {*now.running}:
            desired.resume, desired.kept_off = None, []
        if now.is_off and not desired.dormant and self.machines[name].roles:
            self.news[OFF].append(name)
            if desired.resume is None and any(hold.run or hold.owner == OWNER for hold in desired.holds):
                desired.resume = [role for role in self.machines[name].roles if role not in desired.kept_off]
        if desired.holds or desired.quiet:
            desired.serial = time.time_ns() // 1_000_000  # A host ignores files older than its last.

    def drop_released_holds(self, name: str, desired: DesiredState) -> None:
        """Only those of runs. A person's is put back, since a gate can also be lost."""
        now = self.now[name]
        for hold in desired.gate_holds:
            if not now.has_released(hold.owner):
                if hold.run and not (hold.notice or hold.cut_off):
                    desired.hold(replace(hold, fits_until=0))  # Its turn may have come since.
            elif hold.run:
                desired.release_run(hold.run)
            elif hold.until is None or time.time() < hold.until:
                self.news[HELD_AGAIN].append(name)
        if desired.submissions_refused() and now.refuses_submissions is False:
            self.news[HELD_AGAIN].append(name)

    def adopt_holds(self, name: str, desired: DesiredState) -> None:
        """A gate that nobody holds would be opened, though its host may be broken or half upgraded."""
        now, known = self.now[name], {hold.owner for hold in desired.gate_holds}
        runs = {
            f"run {each.run.id}": each.run.id
            for each in self.runs
            if (lane := each.lanes.get(name)) and lane.open
        }
        unexplained = []
        for owner, reason in now.holds.items():
            if owner in known:
                continue
            if owner.startswith("run ") and owner not in runs:
                unexplained.append(f"a run that the backup lacks had closed it: {reason}")
            else:
                desired.hold(Hold(owner, reason, time.time(), run=runs.get(owner)))
                self.news[HELD_SINCE].append(name)
        if not (desired.gate_holds or unexplained):
            if now.closed:
                unexplained.append("it was closed after the backup")
            elif not now.answers:
                unexplained.append("it did not answer when the ledger was restored")
        if unexplained:
            desired.hold(Hold(OWNER, "; ".join(unexplained), time.time()))
            self.news[UNEXPLAINED].append(name)
        if now.refuses_submissions and not desired.submissions_refused():
            desired.hold(Hold(OWNER, "its queue is being drained", time.time(), refuses_submissions=True))
            self.news[QUEUE_HELD].append(name)
