from contextlib import suppress
from typing import Literal

from poolkeeper.engine.planner import Planner
from poolkeeper.engine.workflow import FileText, Hosts, workflow
from poolkeeper.errors import Fault, Refused
from poolkeeper.pool.condor.edits import Edit
from poolkeeper.pool.machine import Machine
from poolkeeper.pool.ssh.settings import checked_names
from poolkeeper.steps.reconfig import PutBack, Reconfigured, Vetted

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
) -> None:
    """Have hosts reread their config, after a change if one is given. A bad config kills no job.

    set: KEY=VALUE, in HTCondor's config language.
    unset: Take this setting out of the file.
    file: Replace the file's contents with this local file's.
    into: The config file to change, such as one that hosts share. By default each host has its own.
    jobs: keep refuses a policy that would evict a job which is running now; evict allows it.
    """
    edit = checked_edit(set_, unset, file)
    if into is not None and not (edit and into.startswith("/") and into.isprintable()):
        raise Refused("--into takes a config file's full path, and needs --set, --unset or --file.")

    may_evict = jobs == "evict"

    # A file that hosts may share is changed only if it is good for every one of them.
    plan.each("Check the config on each host", hosts, Vetted(edit, into, may_evict), vital=into is not None)
    step = Reconfigured(edit, into, may_evict)
    plan.each("Reconfigure", least_at_stake_first(plan, hosts), step, first_alone=True)
    plan.each("Put the old file back", hosts if edit else [], PutBack(edit, into), phase="undo")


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
