"""Puts the proof into a plan, before each changed host reopens."""

from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from poolkeeper.engine.planner import Planner
from poolkeeper.engine.step import Step, load
from poolkeeper.pool.condor.dropins import Pass
from poolkeeper.pool.condor.proof import make_job
from poolkeeper.steps.gate import Closed, Reopened
from poolkeeper.steps.proof import Proved, TestJobAdmitted, TestJobFits


def add_proof(plan: Planner) -> None:
    """For any workflow that reopens a host after a disruptive step, so that none can forget it."""
    if plan.prove == "none" or plan.written.turns_pool == "off":
        return
    stages, proved = plan.written.stages, set[str]()
    has_changed = is_queue_stopped = False
    for index, stage in enumerate(stages):
        steps = list(map(load, stage.steps)) if stage.phase == "work" else []
        for position, step in enumerate(steps):
            has_changed |= step.disrupts
            if isinstance(step, Closed):
                is_queue_stopped = step.stops_queue
            elif isinstance(step, Reopened) and has_changed and (hosts := with_startd(plan, stage.hosts)):
                # The test job may need this host's own schedd.
                proof = [Closed()] if is_queue_stopped else []
                steps[position:position] = *proof, TestJobAdmitted(), Proved(once=plan.prove == "first")
                stages[index] = plan.with_steps(stage, steps)
                if plan.prove == "first" and not (stage.rolling or plan.written.outage):
                    in_order = list(dict.fromkeys([*hosts, *stage.hosts]))
                    stages[index] = replace(stages[index], hosts=in_order, first_alone=True)
                proved.update(hosts)
                break
    if proved:
        require_test_jobs(plan, proved)
        look_first(plan)
        # A cancelled run reopens the hosts that it has changed. Their test jobs need the queues running.
        names = sorted(plan.written.hosts)
        when_cancelled = partial(plan.add, names=names, phase="undo", only_if_changed=True)
        when_cancelled("Let the queues start jobs", steps=[Closed()])
        when_cancelled("Prove the changed hosts", steps=[TestJobAdmitted(), Proved()])


def with_startd(plan: Planner, names: list[str]) -> list[str]:
    """A host that is not known yet may have one."""
    known = plan.inventory.machines
    return [name for name in names if name not in known or "STARTD" in known[name].roles]


def look_first(plan: Planner) -> None:
    """At the end of the checks, or else before anything."""
    stages = plan.written.stages
    steps: list[Step] = list(map(load, stages[0].steps))
    steps.insert(len(steps) if plan.checks else 0, TestJobFits())
    stages[0] = plan.with_steps(stages[0], steps)


def require_test_jobs(plan: Planner, names: Iterable[str]) -> None:
    """A submit file that cannot be read refuses the request, so that no host goes unproved by a slip."""
    known = plan.inventory.machines
    for groups in {tuple(known[name].groups) if name in known else () for name in names}:
        make_job(Pass("", ""), plan.config.proof_for(plan.pool.name, groups).submit_file, "", 0)
