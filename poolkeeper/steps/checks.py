"""Steps that change nothing on a host."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from poolkeeper.engine.host import Host
from poolkeeper.engine.step import Done, Leave, Step, Verdict, Waiting
from poolkeeper.errors import Failure, Fault, Trouble, Unreachable
from poolkeeper.pool.machine import Machine
from poolkeeper.pool.ssh.knobs import Knob
from poolkeeper.pool.ssh.shell import Outcome
from poolkeeper.steps.enforcing import require_closable
from poolkeeper.steps.rehearsal import Rehearsed
from poolkeeper.steps.settings import daemon_list
from poolkeeper.steps.soundness import require_sound_config

SECOND_CHANCES = 2


class Fit(Rehearsed, frozen=True):
    """The host can be worked on: access, ssh, the site's commands, a sound config and a working gate."""

    commands: list[str] = []
    ssh: bool = False
    on: str | None = None  # The one host that runs them, if not each.

    def check(self, host: Host) -> Verdict:
        host.note_health_command()
        troubles: dict[str, Trouble] = {}
        probes: dict[str, Callable[[Host], object]] = {"master": Host.running_build, "ssh": self.probe_disk}
        for way, probe in probes.items():
            try:
                probe(host)
            except Trouble as trouble:
                troubles[way] = trouble
        if not troubles:
            host.notes.silent = False
            return Done()
        report = "; ".join(map(str, troubles.values()))
        faults = [trouble for trouble in troubles.values() if isinstance(trouble, Fault)]
        if len(faults) == len(troubles) == 1 and host.lane.faults < SECOND_CHANCES:
            raise faults[0]
        if not isinstance(troubles.get("master"), Unreachable) or host.machine.vital or host.is_held:
            raise Failure(report)
        if is_known_to_be_down(host):
            return Leave("absent", f"it was down before the run began: {report}")
        if host.faulting_for < host.longest_silence and host.batch.ticket:
            raise Unreachable(report)
        host.notes.silent = True
        return Leave("absent", f"it does not answer, and may have jobs: {report}")

    def fault_patience(self, host: Host) -> float:
        return 2 * host.longest_silence + host.config.timeouts.ssh  # It gives up by itself, sooner.

    def probe_disk(self, host: Host) -> None:
        if problems := list(self.problems(host)):
            raise Failure("; ".join(problems))

    def problems(self, host: Host) -> Iterator[str]:
        if not host.by_ssh and (self.ssh or self.commands):
            yield 'this needs ssh, and the config has gate = "remote-config"'
            return
        if problem := config_problem(host):
            yield problem
        if not host.by_ssh:
            return
        yield from misnamed_daemons(host.survey().knobs)
        for name in self.commands if self.on in (None, host.name) else ():
            if (command := host.command(name)) and (problem := host.shell.cannot_run(host.machine, command)):
                yield f"the {name} command cannot run: {problem}"


def config_problem(host: Host) -> str:
    """Why the host could not be closed, or its daemons not be started again."""
    try:
        if host.by_ssh:
            require_sound_config(host)
        with suppress(Fault):  # A master that does not answer is reported as such.
            require_closable(host)
    except Failure as failure:
        return str(failure)
    return ""


def is_known_to_be_down(host: Host) -> bool:
    """By its process table, or else since the collector has forgotten it and no schedd has a job there."""
    with suppress(Trouble):
        if host.by_ssh:
            return not host.shell.runs_daemons(host.machine)
    with suppress(Fault):
        is_listed = host.ads("MASTER") or host.ads("STARTD")
        return not is_listed and not any(host.name in job.machines for job in host.told_jobs().values())
    return False


def misnamed_daemons(knobs: dict[str, Knob]) -> Iterator[str]:
    """A master tells only its daemons' names. Jobs under any other name would go unseen, and be killed."""
    listed = daemon_list(knobs["DAEMON_LIST"].value) if "DAEMON_LIST" in knobs else set()
    for name in sorted(listed & knobs.keys()):
        kind = knobs[name].value.strip().rpartition("/condor_")[2].upper()
        if kind in ("STARTD", "SCHEDD") and kind not in name:
            yield (
                f"its {kind.lower()} {name}, at {knobs[name].source}, needs {kind} in its name "
                f"for poolkeeper to see its jobs. Call it {kind}_{name}"
            )
        elif kind == "SCHEDD" and kind not in listed:
            yield f"it runs {name} and no SCHEDD, so it is not known as an access point. Call one SCHEDD"


class LeftOut(Rehearsed, frozen=True):
    """The host is left out."""

    why: str

    def check(self, host: Host) -> Verdict:
        return Leave("absent", self.why)


def attempt(host: Host, name: str) -> Outcome:
    if not (command := host.command(name)):
        raise Failure(f"the config has no command named {name}")
    return host.shell.attempt(host.machine, command)


def complaint(outcome: Outcome) -> str:
    return f"exit status {outcome.status}" + (f": {outcome.output}" if outcome.output else "")


class Needs(Rehearsed, frozen=True):
    """The --if command picks the host."""

    command: str

    def check(self, host: Host) -> Verdict:
        if host.is_held or host.lane.was_changed or attempt(host, self.command).status == 0:
            return Done()
        host.remark(f"Passed over, since {self.command} is false.")
        return Leave("done", "")


class ConditionCleared(Step, frozen=True):
    """The --if command has become false."""

    command: str

    def check(self, host: Host) -> Verdict:
        if attempt(host, self.command).status == 0:
            raise Failure(f"{self.command} is still true afterwards")
        return Done()


class Healthy(Step, frozen=True):
    """The site's health command passes, if there is one.

    No more of its slots may be broken than were before the run changed it.
    """

    def patience(self, host: Host) -> float:
        return host.config.timeouts.health

    def check(self, host: Host) -> Verdict:
        is_asked_for = host.command("health") or host.notes.has_health_command
        if is_asked_for and (outcome := attempt(host, "health")).status != 0:
            return Waiting(f"the health command to pass ({complaint(outcome)})")
        if (before := host.notes.broken_slots) is not None:
            broken = [slot for startd in host.startds().values() for slot in startd.broken]
            if len(broken) > before:
                raise Failure(f"{broken[0].name} is broken: {broken[0].broken}")
        return Done()


class NotHeldBack(Step, frozen=True):
    """The site's hold_back command lets the run go on."""

    def patience(self, host: Host) -> None:
        return None

    def check(self, host: Host) -> Verdict:
        if command := host.config.rolling.hold_back:
            outcome = host.batch.shared("hold back", lambda: host.shell.attempt(None, command))
            if outcome.status != 0:
                return Waiting(f"the site's hold_back command to pass ({complaint(outcome)})")
        return Done()


class OtherCollectorsUp(Step, frozen=True):
    """The other central managers are up."""

    others: list[str]
    last_look: bool = False

    @property
    def reserves_host(self) -> bool:
        """So that no other run takes another central manager down after this has looked."""
        return self.last_look

    def patience(self, host: Host) -> None:
        return None

    def check(self, host: Host) -> Verdict:
        others = host.pool.ledger.machines(name for name in self.others if name != host.name).values()
        if sick := [other.name for other in others if not self.healthy(host, other)]:
            return Waiting(f"the other central manager, {', '.join(sick)}, to be healthy")
        return Done()

    def healthy(self, host: Host, other: Machine) -> bool:
        try:
            daemons = host.peer(other).running()
        except Trouble:
            return False
        needed = "COLLECTOR" if "COLLECTOR" in other.roles else "NEGOTIATOR"
        return needed in daemons and daemons[needed].alive
