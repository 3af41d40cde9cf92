"""Every use of the bindings. These run only in children (see `children`), since they can block for good."""

import os
import re
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import classad2
import htcondor2
from htcondor2 import AdType
from htcondor2.htcondor2_impl import _send_generic_payload_command

from poolkeeper.condor.facts import PLUMBING, Ad, Command, Daemon
from poolkeeper.errors import Denied, Fault, Refused, Unreachable

QUERY_READY = 60044
RUNNING, TRANSFERRING, SUSPENDED = 2, 6, 7
SCHEDULER_UNIVERSE, GRID_UNIVERSE, LOCAL_UNIVERSE = 7, 9, 12
ON_A_HOST = f"member(JobStatus, {{{RUNNING}, {TRANSFERRING}, {SUSPENDED}}}) && JobUniverse != {GRID_UNIVERSE}"
MACHINE_OF_JOB = "splitSlotName(splitSlotName(RemoteHost)[1])[1]"  # A slot may be slot1@startd@host.
ROLES = ("STARTD", "SCHEDD", "COLLECTOR", "NEGOTIATOR")
FREE_STATES = ("Unclaimed", "Owner", "Drained", "Backfill")


def call(name: str, arguments: Sequence[Any]) -> Any:
    """`name` is a function of this module, or module.function for another in this package."""
    module, _, name = name.rpartition(".")
    function = getattr(import_module(f"{__package__}.{module or 'calls'}"), name)
    try:
        return function(*arguments)
    except htcondor2.HTCondorException:
        pass  # The first call after a daemon restarts fails on the cached session.
    try:
        return function(*arguments)
    except htcondor2.HTCondorException as error:
        kind = Unreachable if "connect" in str(error) else Fault
        raise kind(str(error).strip().rstrip(".")) from None


def value[T](ad: Any, name: str, default: T) -> T:
    """An attribute, if it evaluates to the type of `default`."""
    found = ad.get(name)
    if isinstance(found, classad2.ExprTree):
        found = ad.eval(name)
    numeric = type(default) in (int, float) and type(found) in (int, float)
    kind: Callable[[Any], T] = type(default)
    return kind(found) if numeric or type(found) is kind else default


def located(address: str) -> Any:
    # The bindings want a type and a version, and do not check that they are the daemon's.
    return classad2.ClassAd(
        {"MyType": "DaemonMaster", "MyAddress": address, "CondorVersion": htcondor2.version()}
    )


def one_of(expression: str, texts: Sequence[str] | None) -> str:
    return "true" if texts is None else f"stringListIMember({expression}, {classad2.quote(','.join(texts))})"


def query(collectors: list[str], kind: Any, constraint: str, projection: list[str]) -> list[Any]:
    return list(htcondor2.Collector(collectors or None).query(kind, constraint, projection))


def exchange(address: str, command: int, request: dict[str, Any]) -> Any:
    """Send a daemon a command that takes an ad, and return the ad that it answers with."""
    payload, before = classad2.ClassAd(request), open_sockets()
    try:
        reply, _, problem = _send_generic_payload_command(address, command, payload._handle)
    finally:
        # The bindings forget the socket without closing it. A child has one thread, so any new one is that.
        for descriptor in open_sockets() - before:
            os.close(descriptor)
    if reply is None:
        raise htcondor2.HTCondorException(f"Cannot connect to the daemon: {problem}")
    return reply


def open_sockets() -> set[int]:
    found = set()
    for descriptor in (int(path.name) for path in Path("/dev/fd").iterdir()):
        with suppress(OSError):  # One was the listing's own.
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                found.add(descriptor)
    return found


def own_collectors() -> list[str]:
    return re.findall(r"[^,\s]+", htcondor2.param.get("COLLECTOR_HOST") or "")


def unparsable(expressions: dict[str, str]) -> list[str]:
    def parses(text: str) -> bool:
        try:
            classad2.ExprTree(text)
        except classad2.ClassAdException, ValueError, SyntaxError:
            return False
        return True

    return [name for name, text in expressions.items() if not parses(text)]


def parsed(expression: str) -> str:
    if unparsable({"": expression}):
        raise Refused(f"{expression!r} is not a ClassAd expression.")
    return f"({classad2.ExprTree(expression)})"


def ads(collectors: list[str], daemon: str, machines: list[str] | None) -> list[Ad]:
    projection = ["Machine", "Name", "MyAddress", "CondorVersion", "DaemonStartTime"]
    projection += ["IS_GLIDEIN", "GLIDEIN_ToDie", *(f"{role}_StartTime" for role in ROLES)]
    constraint = one_of("Machine", machines) + (" && DynamicSlot =!= true" if daemon == "STARTD" else "")
    return [
        Ad(
            machine=value(ad, "Machine", "").lower().rstrip("."),
            address=value(ad, "MyAddress", ""),
            build=value(ad, "CondorVersion", ""),
            started=value(ad, "DaemonStartTime", 0),
            name=value(ad, "Name", ""),
            daemons=[role for role in ROLES if f"{role}_StartTime" in ad],
            glidein=value(ad, "IS_GLIDEIN", False),
            ends=value(ad, "GLIDEIN_ToDie", 0) or None,
        )
        for ad in query(collectors, getattr(AdType, daemon.title()), constraint, projection)
    ]


def matching(collectors: list[str], constraint: str) -> set[str]:
    wanted = parsed(constraint)
    found = (
        ad for kind in (AdType.Startd, AdType.Master) for ad in query(collectors, kind, wanted, ["Machine"])
    )
    return {value(ad, "Machine", "").lower() for ad in found}


def daemons(address: str) -> dict[str, Daemon]:
    """What a master is set to run, from the master itself."""
    ad = exchange(address, QUERY_READY, {"WantAddrs": True})
    names = {key.removesuffix("_PID") for key in ad if key.endswith("_PID")} - PLUMBING

    def alive(name: str) -> bool:
        # A site's own script sends no keep-alives, so its master has it starting for ever.
        return value(ad, name, "") in (("Alive",) if name in ROLES else ("Alive", "Startup"))

    return {name: Daemon(ad[f"{name}_PID"], value(ad, f"{name}_Addr", ""), alive(name)) for name in names}


def build(address: str) -> str:
    """The running build, which a daemon tells only with its word that we are an administrator."""
    for _ in range(2):
        try:
            return value(htcondor2.ping(address, "ADMINISTRATOR"), "RemoteVersion", "")
        except htcondor2.HTCondorException:
            # A stale address and a denial read the same, but a stale address cannot be read either.
            identity = value(htcondor2.ping(address, "READ"), "MyRemoteUserName", "this worker")
    raise Denied(f"{identity} lacks ADMINISTRATOR access. Add it to ALLOW_ADMINISTRATOR")


def send(address: str, commands: list[tuple[Command, str | None]]) -> None:
    for command, target in commands:
        htcondor2.send_command(located(address), int(command), target)


def settings(address: str, names: list[str]) -> dict[str, str]:
    """What a daemon is running with. A setting that it lacks is empty, as it is to HTCondor."""
    remote = htcondor2.RemoteParam(located(address))
    spelled = {key.upper(): key for key in remote}
    found = {name: remote[spelled[name.upper()]] if name.upper() in spelled else "" for name in names}
    return {name: "" if text == "Not defined" else text for name, text in found.items()}


def set_settings(address: str, values: dict[str, str]) -> None:
    htcondor2.RemoteParam(located(address)).update(values)


def reschedule(schedd: str) -> None:
    htcondor2.Schedd(located(schedd)).reschedule()
