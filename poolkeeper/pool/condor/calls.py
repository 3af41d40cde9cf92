"""Every use of the bindings. These run only in children (see `children`), since they can block for good."""

import os
import re
import socket
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import classad2
import htcondor2
from htcondor2 import AdType
from htcondor2.htcondor2_impl import _send_generic_payload_command

from poolkeeper.errors import Denied, Fault, Refused, Unreachable
from poolkeeper.pool.condor.facts import Ad, Command
from poolkeeper.pool.condor.job import Job

IDLE, RUNNING, TRANSFERRING, SUSPENDED = 1, 2, 6, 7
SCHEDULER_UNIVERSE, GRID_UNIVERSE, LOCAL_UNIVERSE = 7, 9, 12
ON_A_HOST = f"member(JobStatus, {{{RUNNING}, {TRANSFERRING}, {SUSPENDED}}}) && JobUniverse != {GRID_UNIVERSE}"
MACHINE_OF_JOB = "splitSlotName(splitSlotName(RemoteHost)[1])[1]"  # A slot may be slot1@startd@host.
ROLES = ("STARTD", "SCHEDD", "COLLECTOR", "NEGOTIATOR")
FREE_STATES = ("Unclaimed", "Owner", "Drained", "Backfill")
CLIENT_METHODS = "SEC_CLIENT_AUTHENTICATION_METHODS"
STRANGER = re.compile(r"^(unauthenticated|anonymous|CONDOR_ANONYMOUS_USER)\b|@unmapped", re.IGNORECASE)


def call(name: str, arguments: Sequence[Any]) -> Any:
    """`name` is a function of this module, or module.function for another in this package."""
    module, _, name = name.rpartition(".")
    function = getattr(import_module(f"{__package__}.{module or 'calls'}"), name)
    choose_port_for_replies()
    offer_methods_for(arguments[0] if arguments else None)
    try:
        return function(*arguments)
    except htcondor2.HTCondorException:
        pass  # The first call after a daemon restarts fails on the cached session.
    try:
        return function(*arguments)
    except htcondor2.HTCondorException as error:
        kind = Unreachable if "connect" in str(error) else Fault
        raise kind(str(error).strip().rstrip(".")) from None


def choose_port_for_replies() -> None:
    """A daemon behind CCB connects back to us. HTCondor would expect it on a shared port that may not run."""
    shares = configured_sharing()
    runs = Path(htcondor2.param.get("SHARED_PORT_DAEMON_AD_FILE", "")).is_file()
    htcondor2.param["USE_SHARED_PORT"] = shares if runs else "False"


@cache
def configured_sharing() -> str:
    return str(htcondor2.param.get("USE_SHARED_PORT", True))


def offer_methods_for(target: object) -> None:
    """Use a token before FS, where the daemon takes it for an administrator's.

    A daemon on this machine would choose FS, by which the worker is only its Unix account. The daemon's
    order of methods wins, so FS must not be offered at all.
    """
    methods = configured_methods()
    address = target.schedd if isinstance(target, Job) else target
    if "FS" in methods and "TOKEN" in methods and isinstance(address, str) and is_local(address):
        htcondor2.param[CLIENT_METHODS] = "TOKEN"
        for _ in range(2):  # The first try after a restart fails on the cached session.
            with suppress(htcondor2.HTCondorException):
                reply = htcondor2.ping(address, "ADMINISTRATOR")
                if "TOKEN" in value(reply, "AuthMethods", "") and identity_in(reply):
                    return
    htcondor2.param[CLIENT_METHODS] = ",".join(methods)


@cache
def configured_methods() -> list[str]:
    text = htcondor2.param.get(CLIENT_METHODS) or htcondor2.param.get("SEC_DEFAULT_AUTHENTICATION_METHODS")
    return [re.sub(r"^(ID)?TOKENS?$", "TOKEN", word) for word in re.findall(r"\w+", (text or "").upper())]


def is_local(address: str) -> bool:
    if found := re.match(r"<\[?([\da-fA-F.:]+)\]?:\d+", address):
        with (
            suppress(OSError),
            socket.socket(socket.AF_INET6 if ":" in found[1] else socket.AF_INET) as probe,
        ):
            probe.bind((found[1], 0))
            return True
    return False


def require_access(address: str, level: str) -> Any:
    """A daemon's answer to a ping. A command that it denies would return as usual."""
    for _ in range(2):  # The first try after a restart fails on the cached session.
        try:
            return htcondor2.ping(address, level)
        except htcondor2.HTCondorException:
            # A stale address and a denial read the same, but a stale address cannot be read either.
            identity = identity_in(htcondor2.ping(address, "READ"))
    if not identity:  # Most pools ask no name of a reader.
        with suppress(htcondor2.HTCondorException):
            identity = identity_in(htcondor2.ping(address, "WRITE"))
    if identity:
        raise Denied(f"{identity} lacks {level} access. Add it to ALLOW_{level}")
    raise Denied(
        f"this worker lacks {level} access. "
        f"Give it a token, from condor_token_create, for an identity in ALLOW_{level}"
    )


def identity_in(ping: Any) -> str:
    """Empty for the names that strangers get. Whoever allowed one of those would allow anyone."""
    name = value(ping, "MyRemoteUserName", "")
    return "" if STRANGER.search(name) else name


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


def youngest_collector(collectors: list[str]) -> tuple[str, int, int] | None:
    """Its address, when it started, and the time now, by the pool's clock. It has no DaemonStartTime."""
    projection = ["MyAddress", "MonitorSelfTime", "MonitorSelfAge", "StatsLastUpdateTime"]
    if not (found := query(collectors, AdType.Collector, "true", projection)):
        return None
    started, address = max(
        (value(ad, "MonitorSelfTime", 0) - value(ad, "MonitorSelfAge", 0), value(ad, "MyAddress", ""))
        for ad in found
    )
    # The one that answers brings its own statistics up to date first.
    return address, started, max(value(ad, "StatsLastUpdateTime", 0) for ad in found) or int(time.time())


def matching(collectors: list[str], constraint: str) -> set[str]:
    wanted = parsed(constraint)
    found = (
        ad for kind in (AdType.Startd, AdType.Master) for ad in query(collectors, kind, wanted, ["Machine"])
    )
    return {value(ad, "Machine", "").lower() for ad in found}


def build(address: str) -> str:
    """The running build, which a daemon tells only with its word that we are an administrator."""
    return value(require_access(address, "ADMINISTRATOR"), "RemoteVersion", "")


def send(address: str, commands: list[tuple[Command, str | None]]) -> None:
    for command, target in commands:
        htcondor2.send_command(located(address), int(command), target)


def settings(address: str, names: list[str]) -> dict[str, str]:
    return dict(each_setting(htcondor2.RemoteParam(located(address)), names))


def each_setting(remote: Any, names: list[str]) -> Iterator[tuple[str, str]]:
    """What a daemon is running with. A setting that it lacks is empty, as it is to HTCondor."""
    spelled = {key.upper(): key for key in remote}
    for name in names:
        text = remote[spelled[name.upper()]] if name.upper() in spelled else ""
        yield name, "" if text == "Not defined" else text


def reschedule(schedd: str) -> None:
    htcondor2.Schedd(located(schedd)).reschedule()
