from contextlib import suppress
from typing import Literal

from msgspec.structs import asdict

from poolkeeper.engine.planner import Planner
from poolkeeper.engine.step import Step
from poolkeeper.engine.workflow import FileText, Hosts, workflow
from poolkeeper.errors import Fault, Refused
from poolkeeper.pool.condor.edits import Edit
from poolkeeper.pool.machine import Machine
from poolkeeper.pool.ssh.settings import checked_names
from poolkeeper.steps.gate import Reopened
from poolkeeper.steps.proof import TestJobAdmitted, TestJobFits
from poolkeeper.steps.reconfig import ConfigProved, PutBack, Reconfigured, Vetted
from poolkeeper.values import Duration, Waves
from poolkeeper.workflows.proving import require_test_jobs
from poolkeeper.workflows.waves import USUAL_WAVES, add_soak, one_of_each_kind, split

LONGEST_EDIT = 256_000


@workflow(asks_first=False)
def reconfig(
    plan: Planner,
    hosts: Hosts,
    *,
    set_: list[str] = [],  # noqa: B006
    unset: list[str] = [],  # noqa: B006
    file: FileText = None,
    into: str | None = None,
    jobs: Literal["keep", "evict"] = "keep",
    waves: Waves | None = None,
    soak: Duration | None = None,
) -> None:
    """Have hosts reread their config, after a change if one is given. A bad config kills no job.

    set: KEY=VALUE, in HTCondor's config language.
    unset: Take this setting out of the file.
    file: Replace the file's contents with this local file's.
    into: The config file to change, such as one that hosts share. By default each host has its own.
    jobs: keep refuses a policy that would evict a job which is running now; evict allows it.
    waves: Go in waves, such as 1,10%,100%. The first has one host of each kind.
    soak: Between waves, compare users' jobs on changed and unchanged hosts for this long.
    """
    edit = checked_edit(set_, unset, file)
    if into is not None and not (edit and into.startswith("/") and into.isprintable()):
        raise Refused("--into takes a config file's full path, and needs --set, --unset or --file.")

    change = Reconfigured(edit, into, may_evict=jobs == "evict")
    make_change(
        plan, least_at_stake_first(plan, hosts), change, waves or (USUAL_WAVES if soak else None), soak
    )


def make_change(
    plan: Planner,
    hosts: list[Machine],
    change: Reconfigured,
    waves: Waves | None = None,
    soak: Duration | None = None,
) -> None:
    samples = one_of_each_kind(plan, hosts) if waves or plan.prove != "none" else []
    proves = bool(samples) and plan.prove != "none"
    checks: list[Step] = [Vetted(**asdict(change)), *([TestJobFits()] if proves else [])]
    # A file that hosts may share is changed only if it is good for every one of them.
    plan.each("Check the config on each host", hosts, *checks, vital=change.into is not None)
    if proves:
        require_test_jobs(plan, [host.name for host in hosts])

    put_back = PutBack(**asdict(change))
    in_waves = split(hosts, waves or Waves("1"), samples) if waves or proves else [hosts]
    for number, wave in enumerate(in_waves, 1):
        # Unless each is to be proved, later waves are only if no host of the first was reached.
        once = plan.prove == "first" or (number > 1 and plan.prove != "each")
        proof = [TestJobAdmitted(), ConfigProved(once, change=put_back), Reopened()] if proves else []
        title = (
            f"Reconfigure wave {number}"
            if waves
            else "Reconfigure"
            if number == 1
            else "Reconfigure the rest"
        )
        on_failure = "stop" if number == 1 < len(in_waves) else "count"
        plan.each(title, wave, change, *proof, first_alone=True, on_failure=on_failure)
        add_soak(plan, number, wave, soak if number < len(in_waves) else None)
    plan.each("Put the old file back", hosts if change.edit else [], put_back, phase="undo")


def checked_edit(assignments: list[str], unset: list[str], text: str | None) -> Edit:
    values = {}
    for assignment in assignments:
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals or not value.replace("\t", " ").isprintable() or value.endswith("\\"):
            raise Refused(
                f"--set {assignment[:80]!r} is not KEY=VALUE on one line. For more lines, use --file."
            )
        values[name] = value
    if both := {*checked_names(values)} & {*checked_names(unset)}:
        raise Refused(f"{both.pop()} is both set and unset.")
    if sum(map(len, [*assignments, *unset, text or ""])) > LONGEST_EDIT:
        raise Refused(f"The change is longer than {LONGEST_EDIT} characters.")
    if "\0" in (text or ""):
        raise Refused("--file is not a text file.")
    return Edit(values, unset, text)


def least_at_stake_first(plan: Planner, hosts: list[Machine]) -> list[Machine]:
    claims = {}
    with suppress(Fault):
        claims = {name: load.claims for name, load in plan.pool.condor.loads("").items()}
    return sorted(hosts, key=lambda host: (host.vital, claims.get(host.name, 0)))
