"""Decides which of a running run's lanes go on now."""

from poolkeeper.engine import admission
from poolkeeper.engine.plan import Rolling
from poolkeeper.engine.progress import Progress
from poolkeeper.engine.records import Lane
from poolkeeper.engine.scene import Scene
from poolkeeper.engine.timing import Permit
from poolkeeper.hosts.selection import folded

LONGEST_PARK = 301


def advance(progress: Progress, scene: Scene, permit: Permit) -> str:
    """Returns what the run is doing, or what it waits for."""
    lanes = [lane for lane in progress.lanes.values() if lane.open]
    break_deadlock(progress, lanes)
    index = min(lane.stage for lane in lanes)
    halted = progress.run.halted
    if not permit.drain:
        reopen_drained(progress)
    elif permit.act and not halted:
        grant_turns(progress, lanes)
    entering, asking, elsewhere = [], [], {}
    for lane in lanes:
        stage = progress.stage_of(lane)
        stopped = (
            halted or not permit.drain or (not permit.act and (lane.cleared or stage.acts_at(lane.step)))
        )
        if lane.state == "active" or (stopped and not lane.acting):
            continue
        if not stage.rolling and lane.host in scene.down and progress.run.scope == "rolling":
            elsewhere[lane.host] = scene.down[lane.host]
        elif lane.state == "waiting":
            # A due time far ahead means that the clock was stepped back.
            if not 0 < lane.due - scene.now < LONGEST_PARK or lane.host in scene.woken:
                progress.dispatch(lane)
        elif lane.step == 0 and not lane.placed:
            if lane.stage == index:
                entering.append(lane)
        elif stage.rolling and lane.step == stage.rolling.clearance and not lane.cleared:
            asking.append(lane)
        else:
            progress.dispatch(lane)
    if asking and permit.act:
        clear(progress, asking, scene)
    stage, obstacle = progress.plan.stages[index], behind(elsewhere)
    if stage.rolling and entering:
        obstacle = place(progress, entering, stage.rolling, scene, permit)
    else:
        if stage.first_alone and entering and not anyone_through(progress, index):
            inside = sum(lane.stage == index for lane in lanes) > len(entering)
            waiting = {lane.host: lane for lane in entering}
            entering = [] if inside else [next(waiting[host] for host in stage.hosts if host in waiting)]
        for lane in entering:
            progress.dispatch(lane)
    return permit.why or obstacle or stage.title


def anyone_through(progress: Progress, index: int) -> bool:
    lanes = (progress.lanes[host] for host in progress.plan.stages[index].hosts)
    return any(lane.stage > index or (lane.stage == index and lane.state == "done") for lane in lanes)


def reopen_drained(progress: Progress) -> None:
    """Give back the hosts that are only draining. They start over later."""
    draining = [
        lane
        for lane in progress.in_state("pending", "waiting")
        if (lane.held or lane.placed) and not lane.disturbed
    ]
    progress.release(draining)
    for lane in draining:
        progress.rewind(lane)


def break_deadlock(progress: Progress, lanes: list[Lane]) -> None:
    """Start over with every host open, if all that the run waits for is waiting for those hosts."""
    index = min(lane.stage for lane in lanes)
    foremost = [lane for lane in lanes if lane.stage == index]
    if not all(lane.deadlocked and not lane.disturbed for lane in foremost) or progress.busy:
        return
    text = f"Reopened its hosts, since it was waiting only for {foremost[0].why}, which may need them."
    progress.record("started-over", text, hosts=[lane.host for lane in foremost])
    reopen_drained(progress)


def grant_turns(progress: Progress, lanes: list[Lane]) -> None:
    wanting = [lane for lane in lanes if lane.turn == "wanted" and lane.state == "waiting"]
    taken = sum(lane.turn == "held" for lane in lanes) if wanting else 0
    for lane in sorted(wanting, key=lambda lane: lane.host):
        if (turns := progress.stage_of(lane).turns) is None or taken < turns:
            lane.turn, taken = "held", taken + 1
            progress.dispatch(lane)


def place(progress: Progress, lanes: list[Lane], rolling: Rolling, scene: Scene, permit: Permit) -> str:
    """Close as many hosts as the limits allow. Returns what is in the way, if the run can do nothing."""
    # Access points and central managers go one at a time, whichever run takes them.
    locked = scene.locked | {host: run for run in scene.vital.values() for host in progress.plan.vital}
    free = [lane.host for lane in lanes if lane.host not in locked]
    if rolling.by is not None or admission.within_limits(free, set(scene.out), rolling.limits):
        if (outlook := scene.outlook()) is None:
            return ""
        for host, closing in admission.to_close(scene.now, free, outlook, set(scene.out), rolling).items():
            lane = progress.lanes[host]
            lane.placed, lane.due_by = True, closing.due
            fits_until = max(closing.fits_until, permit.opens)
            lane.fits_until = fits_until if fits_until > scene.now else 0
            scene.lock(host, progress)
            if rolling.by is None:
                scene.out[host] = progress.run.id
            progress.dispatch(lane)
    if any(lane.placed and lane.open for lane in progress.lanes.values()):
        return ""
    wanted = {lane.host: scene.locked[lane.host] for lane in lanes if lane.host in scene.locked}
    in_the_way = scene.out if free else wanted or scene.vital
    return behind({host: run for host, run in in_the_way.items() if run != progress.run.id})


def behind(hosts: dict[str, int]) -> str:
    runs = ", ".join(map(str, sorted(set(hosts.values()))))
    return f"waiting behind run {runs}, which has {folded(sorted(hosts))} out" if hosts else ""


def proved(progress: Progress) -> bool:
    """Whether some host has been acted on and has come back healthy."""
    return any(lane.state == "done" and lane.disturbed for lane in progress.lanes.values())


def clear(progress: Progress, lanes: list[Lane], scene: Scene) -> None:
    """Let empty hosts be acted on: one alone, until it is back."""
    rolling = progress.stage_of(lanes[0]).rolling
    assert rolling
    hosts = [lane.host for lane in sorted(lanes, key=lambda lane: (lane.due_by, lane.host))]
    chosen, why = admission.within_limits(hosts, set(scene.out), rolling.limits), "a place under --max-out"
    if not proved(progress):
        first_is_out = any(lane.cleared and lane.open for lane in progress.lanes.values())
        chosen, why = chosen[: not first_is_out], "the first host to come back healthy"
    for host in chosen:
        lane = progress.lanes[host]
        lane.cleared, lane.why = True, ""
        scene.out[host] = scene.down[host] = progress.run.id
        progress.dispatch(lane)
    for lane in lanes:
        if not lane.cleared and lane.why != why:
            progress.edit(lane).why = why
