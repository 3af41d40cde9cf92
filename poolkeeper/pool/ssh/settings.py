"""A host's HTCondor config as it is on disk, and changes to its files. `settings.sh` is the other end."""

import re
from collections.abc import Iterable, Mapping
from importlib.resources import files

from msgspec import Struct

from poolkeeper.errors import Failure, Refused
from poolkeeper.pool.condor.dropins import ASIDE
from poolkeeper.pool.machine import Machine
from poolkeeper.pool.ssh.connection import call, parse_reply
from poolkeeper.pool.ssh.knobs import Knob, parse_knobs
from poolkeeper.pool.ssh.shell import Shell, with_files
from poolkeeper.values import printable

FUNCTIONS = files(__package__).joinpath("settings.sh").read_text()
COPIES = "/var/lib/poolkeeper/configs"
NAME = re.compile(r"[A-Za-z_][\w.]{0,199}", re.ASCII)


class ConfigOnDisk(Struct, frozen=True):
    """`by_daemon` has each kind of daemon's settings, by upper-case name. `error` is why they are missing."""

    clock: float
    build: str
    platform: str
    binary_time: int
    sources: list[str]
    processes: list[str]
    master_pid: int
    by_daemon: dict[str, dict[str, Knob]]
    error: str = ""
    untried: bool = False


class ConfigFiles:
    def __init__(self, shell: Shell, machine: Machine) -> None:
        self._shell, self._machine = shell, machine

    def read(
        self,
        daemons: Iterable[str],
        pattern: str = ".",
        as_if: Mapping[str, str] = {},
        with_terms: bool = False,
    ) -> ConfigOnDisk:
        """`as_if` has texts for files to hold. The policy is the site's own, unless `with_terms`."""
        aside = "" if with_terms else f"export {ASIDE}=yes\n"
        script = f"{FUNCTIONS}\n{aside}{call('settings', pattern, *daemons)}"
        return parse_disk(self._shell.script(self._machine, with_files(as_if, script)))

    def text(self, path: str) -> str:
        text = self._run(f"{call('test', '!', '-e', path)} || {call('cat', path)}")
        if "\N{REPLACEMENT CHARACTER}" in text:
            raise Failure(f"{path} is not UTF-8 text, and a change would damage it")
        return text

    def kept(self, key: str) -> str | None:
        """The old text that `replace` kept, which is empty if there was no such file."""
        mark, _, text = self._run(call("kept", f"{COPIES}/{key}")).partition("\n")
        return text if mark else None

    def replace(self, path: str, text: str, key: str) -> None:
        """The host keeps the old text under `key`. One of poolkeeper's own files is removed once empty."""
        self._run(call("replace", path, text, f"{COPIES}/{key}"))

    def put_back(self, path: str, key: str) -> bool:
        return "restored" in self._run(call("put_back", path, f"{COPIES}/{key}"))

    def hang_up(self, pids: Iterable[int]) -> None:
        self._run(call("hang_up", *map(str, pids)))

    def keep_loaded(self, text: str, key: str) -> None:
        """The host keeps these settings, which its daemons have now, for `hang_up_with`."""
        self._run(call("keep_loaded", text, f"{COPIES}/{key}"))

    def hang_up_with(self, key: str, path: str, pids: Iterable[int]) -> None:
        """As `hang_up`, with any settings that were kept under `key` at `path` while the daemons read."""
        self._run(call("hang_up_with", f"{COPIES}/{key}", path, *map(str, pids)))

    def _run(self, script: str) -> str:
        return self._shell.script(self._machine, f"{FUNCTIONS}\n{script}")


def checked_names(names: Iterable[str]) -> list[str]:
    for name in (listed := list(names)):
        if not NAME.fullmatch(name):
            raise Refused(f"{name[:80]!r} is not the name of an HTCondor setting.")
    return [name.upper() for name in listed]


def exactly(names: Iterable[str]) -> str:
    return f"^({'|'.join(map(re.escape, names))})$"


def parse_disk(reply: str) -> ConfigOnDisk:
    facts, text = parse_reply(reply)
    sections = dict(section.partition("\n")[::2] for section in f"\n{text}".split("\n#subsystem ")[1:])
    complaint, broken, _ = list(sections.values())[-1].rpartition("\n#broken")
    return ConfigOnDisk(
        clock=float(facts["clock"][0]),
        build="".join(facts["build"]),
        platform="".join(facts["platform"]).removeprefix("$CondorPlatform:").strip(" $"),
        binary_time=int("".join(facts["binary_time"]) or 0),
        sources=facts["source"],
        processes=facts["process"],
        master_pid=int("".join(facts["master_pid"]) or 0),
        by_daemon={daemon: parse_knobs(section) for daemon, section in sections.items()},
        error=(printable(complaint.strip()[-400:]) or "condor_config_val fails") if broken else "",
        untried=bool(facts["untried"]),
    )
