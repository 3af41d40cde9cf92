"""A host's test job: what it is, where it is submitted, and whether the host would take it."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from poolkeeper.engine.host import Host
from poolkeeper.engine.model.desired_state import DesiredState
from poolkeeper.engine.model.notes import Proving
from poolkeeper.errors import Fault, Trouble
from poolkeeper.pool.condor.dropins import Pass
from poolkeeper.pool.condor.proof import Draft, HostRefusal, Result, make_job
from poolkeeper.pool.machine import Machine
from poolkeeper.pool.selection import Directory
from poolkeeper.pool.ssh.proof import TestQueue
from poolkeeper.sections import Proof
from poolkeeper.steps.prompting import prompt_schedd

DEFAULT_USER = "nobody"
MOST_CONTROLS_CONSIDERED = 20
CONTROLS = 2
GONE = Result("disturbed", "has left no trace")


class Unproved(Trouble):
    """No test job can show whether the host works. That says nothing against it."""


def notes_of(host: Host) -> Proving:
    host.notes.proving = host.notes.proving or Proving()
    return host.notes.proving


def settings_of(host: Host) -> Proof:
    return host.config.proof_for(host.pool.name, host.machine.groups)


def pass_of(host: Host) -> Pass:
    mark = f"{host.pool.ledger.site}-{host.run.id}.{host.run.created:.0f}"
    return Pass(settings_of(host).user or DEFAULT_USER, mark)


def job_name(host: Host) -> str:
    return f"{pass_of(host).mark}-{notes_of(host).tries}-{host.name}"


def together[T](host: Host, what: str, ask: Callable[[list[Host]], T]) -> T:
    """Ask once for all the hosts of its batch that have the same test job and access point."""

    def sort_batch() -> dict[str, tuple[str, list[Host]]]:
        alike = defaultdict(list)
        for each in host.batch.hosts:
            alike[repr((settings_of(each), notes_of(each).access_point))].append(each)
        return {each.name: (kind, hosts) for kind, hosts in alike.items() for each in hosts}

    kind, hosts = host.batch.shared("alike test jobs", sort_batch)[host.name]
    return host.batch.shared(f"{what} {kind}", lambda: ask(hosts))


def queue_of(host: Host) -> TestQueue:
    def make(_: list[Host]) -> TestQueue:
        config, settings = host.config, settings_of(host)
        job = make_job(pass_of(host), settings.submit_file, config.jobs.limit, config.timeouts.proof)
        return host.shell.test_queue(access_point(host), job)

    return together(host, "queue", make)


def access_point(host: Host) -> Machine:
    """The one that has its job, or the config's, or else one whose schedd can start it."""
    ledger = host.pool.ledger
    if name := notes_of(host).access_point:
        return ledger.machines([name])[name]
    listed = ledger.machines({ad.machine for ad in host.condor.ads("SCHEDD")})
    if wanted := settings_of(host).access_point:
        if not (found := Directory(listed).find(wanted.lower())):
            raise Unproved(f"the collector lists no schedd on {wanted}, the access point under [proof]")
        listed = {found: listed[found]}
    reachable = [each for each in listed.values() if host.peer(each).by_ssh and not each.removed]
    if not listed and any(each.access_point and not each.removed for each in ledger.machines().values()):
        raise Fault("the collector lists no schedd")
    if not reachable:
        raise Unproved("the collector lists no access point that takes ssh, to submit a test job on")
    desired = ledger.desired(each.name for each in reachable)

    def least_held_first(machine: Machine) -> tuple[bool, bool, str]:
        state = desired.get(machine.name, DesiredState())
        return bool(state.gate_holds), bool(state.holds), machine.name

    return min(reachable, key=least_held_first)


def draft_of(host: Host) -> Draft:
    def make(_: list[Host]) -> Draft:
        queue = queue_of(host)
        if (draft := queue.draft()).refusal:
            raise Unproved(f"{queue.access_point.name} cannot submit a test job: {draft.refusal}")
        return draft

    return together(host, "draft", make)


def refusals_of(host: Host, names: list[str]) -> dict[str, HostRefusal | None]:
    return dict(host.condor.ask_collector("fitting.refusals", names, draft_of(host), pass_of(host).owner))


def refusal_of(host: Host) -> HostRefusal | None:
    found = together(host, "refusals", lambda hosts: refusals_of(host, [each.name for each in hosts]))
    return found.get(host.name, HostRefusal("busy", "the collector lists none of its slots"))


def unmet_submit_requirement(host: Host) -> str:
    def ask(_: list[Host]) -> str:
        return str(host.condor.call("fitting.unmet_submit_requirement", draft_of(host), pass_of(host).owner))

    return together(host, "submit requirements", ask)


def submit(host: Host, jobs: dict[str, str]) -> None:
    """`jobs` has the host that each is to run on, by its name."""
    queue = queue_of(host)
    if refusal := queue.submit(jobs):
        with suppress(Trouble):
            queue.withdraw(list(jobs))
        raise Unproved(f"{queue.access_point.name} refuses the test job: {refusal}")
    # From HTCondor 25.14 a schedd may not look at a new job for five minutes.
    with suppress(Trouble):
        peer = host.peer(queue.access_point)
        if schedd := peer.running().get("SCHEDD"):
            prompt_schedd(peer, schedd.address)


def job_names(host: Host) -> list[str]:
    """Its own job's or, once that has failed, those of the same job on unchanged hosts."""
    return [f"{job_name(host)}-{name}" for name in notes_of(host).controls] or [job_name(host)]


def results_of(host: Host) -> list[Result]:
    def follow(hosts: list[Host]) -> dict[str, Result]:
        """A host's own job is cleared away as soon as it is over, since a held one stays in the queue."""
        results = queue_of(host).results(name for each in hosts for name in job_names(each))
        own = results.keys() & map(job_name, hosts)
        if over := [name for name in own if results[name].state not in ("queued", "running")]:
            with suppress(Trouble):
                queue_of(host).withdraw(over)
        return results

    results = together(host, "results", follow)
    return [results.get(name, GONE) for name in job_names(host)]


def clear_away(host: Host) -> None:
    """Whatever is left of its test job, so that the next begins afresh."""
    if not (notes := host.notes.proving):
        return
    if notes.access_point:
        with suppress(Trouble):
            if notes.controls or results_of(host)[0].state in ("queued", "running"):
                queue_of(host).withdraw(job_names(host))
    notes.tries += 1
    notes.access_point, notes.failure, notes.controls, notes.needs_room = "", "", [], False
    for seen in ("test job", "control", "refused", "proof's fault"):
        host.notes.first_seen.pop(seen, None)


def control_hosts(host: Host) -> list[str]:
    """Open hosts with the same test job and a free slot, which the run has not changed."""
    lanes, desired, settings = host.peers(), host.pool.ledger.desired(), settings_of(host)

    def is_unchanged(name: str) -> bool:
        lane = lanes.get(name)
        return lane is None or not (lane.was_changed_or_reconfigured or lane.has_host)

    others = [
        name
        for name, machine in host.pool.ledger.machines().items()
        if "STARTD" in machine.roles and name != host.name and not machine.removed and is_unchanged(name)
        if not (name in desired and desired[name].gate_holds)
        if host.config.proof_for(host.pool.name, machine.groups) == settings
    ]
    loads = host.condor.loads("") if others else {}
    others = sorted((name for name in others if name in loads), key=lambda name: loads[name].claims)
    found = refusals_of(host, others[:MOST_CONTROLS_CONSIDERED]) if others else {}
    return [name for name, refusal in found.items() if refusal is None][:CONTROLS]
