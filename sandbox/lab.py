"""A pool made by `condor-lab`, and ways to judge it that do not go through poolkeeper."""

import json
import os
import re
import secrets
import shlex
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from sandbox.polling import until

SCRIPT = Path(__file__).resolve().with_name("condor-lab")
HOME = Path(os.environ.get("POOLKEEPER_SANDBOX", "/var/tmp/poolkeeper-sandbox"))
ADMIN_ADDRESS = "10.77.0.1"
INSTALLS = {"copy-binaries": "copy-binaries", "dpkg": "dpkg -i /opt/debs/new.deb"}
# Each startd and each job would otherwise spend a second of CPU on trying three plugins for cloud drives.
FEWER_PLUGINS = "FILETRANSFER_PLUGINS = $(LIBEXEC)/curl_plugin, $(LIBEXEC)/data_plugin\n"
CHEAP_LOGINS = "  KexAlgorithms curve25519-sha256\n"
# A third of a boot goes on these, and no host needs them. An empty file masks a unit or a generator.
_UNITS = """
    dev-hugepages.mount dev-mqueue.mount sys-fs-fuse-connections.mount sys-kernel-config.mount
    sys-kernel-debug.mount sys-kernel-tracing.mount systemd-journal-flush.service systemd-remount-fs.service
    systemd-sysusers.service systemd-tmpfiles-setup-dev-early.service systemd-tmpfiles-setup-dev.service
    systemd-update-done.service
"""
_GENERATORS = "debug fstab getty gpt-auto hibernate-resume rc-local run ssh system-update sysv tpm2"
QUICK_BOOT = {f"/etc/systemd/system/{unit}": "" for unit in _UNITS.split()} | {
    f"/etc/systemd/system-generators/systemd-{name}-generator": "" for name in _GENERATORS.split()
}

type Version = Literal["23", "25", "23-25"]

_LOGS = {
    "master": "MasterLog",
    "collector": "CollectorLog",
    "negotiator": "NegotiatorLog",
    "schedd": "SchedLog",
    "startd": "StartLog",
}
_BUILD = re.compile(r"\$CondorVersion: .*? \$")


class LabError(Exception):
    """A command in the sandbox failed."""


@dataclass(frozen=True)
class Host:
    """A host to add or change.

    `role` is central, collector, access, execute, master or spare; commas join them.
    `files` has texts by their full paths, to be there at the first boot. Scripts are made executable.
    """

    role: str
    config: str = ""
    files: Mapping[str, str] = field(default_factory=dict)


def flocking_pools() -> dict[str, Host]:
    """Hosts for a second pool (cm2, ap2, far001) that flocks with the first, both ways."""
    second = "CONDOR_HOST = cm2.$(UID_DOMAIN)\n"
    return {
        "ap": Host("access", "FLOCK_TO = cm2.$(UID_DOMAIN)"),
        "cm2": Host("central", second),
        "ap2": Host("access", second + "FLOCK_TO = cm.$(UID_DOMAIN)"),
        "far001": Host("execute", second),
    }


class Lab:
    """A central manager `cm`, an access point `ap`, execute hosts from `wn001`, and any `extra` hosts.

    `config` is added to every host's HTCondor configuration. Methods take short or full host names.
    With `htcondor` as "23-25", hosts boot on 23 and upgrade to 25. With none, they run 23, or the builds
    that POOLKEEPER_SANDBOX_HTCONDOR names. Benchmarks ask for `stock_costs`: all of HTCondor's plugins,
    ssh's usual key exchange, and the whole boot.
    """

    def __init__(
        self,
        name: str | None = None,
        workers: int = 3,
        config: str = "",
        extra: Mapping[str, Host] | None = None,
        htcondor: Version | None = None,
        stock_costs: bool = False,
    ) -> None:
        self.name = name or f"p{secrets.token_hex(4)}"
        self.folder = HOME / "pools" / self.name
        self.shared = self.folder / "shared"  # /shared on every host
        self.workers = [f"wn{number:03}" for number in range(1, workers + 1)]
        self._config = config if stock_costs else FEWER_PLUGINS + config
        self._ssh_config = "" if stock_costs else CHEAP_LOGINS
        self._files = {} if stock_costs else QUICK_BOOT
        self._htcondor = htcondor
        self._extra = dict(extra or {})
        self.hosts = list(dict.fromkeys(["cm", "ap", *self.workers, *self._extra]))

    def __enter__(self) -> Self:
        self.up()
        return self

    def __exit__(self, *_: object) -> None:
        self.down()

    def up(self) -> None:
        """Boot the hosts and wait until their masters, schedds and slots have registered."""
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "all.config").write_text(self._config + "\n")
            options = ["--config", f"{folder}/all.config"]
            if self._files:
                _write_files(Path(folder, "all.files"), self._files)
                options += ["--files", f"{folder}/all.files"]
            if self._htcondor:
                options += ["--htcondor", self._htcondor]
            for name, host in self._extra.items():
                Path(folder, name).write_text(host.config + "\n")
                options += ["--host", f"{name}={host.role}", "--host-config", f"{name}={folder}/{name}"]
                if host.files:
                    _write_files(Path(folder, f"{name}.disk"), host.files)
                    options += ["--host-files", f"{name}={folder}/{name}.disk"]
            _run(self._argv("up", str(len(self.workers)), *options), timeout=None)
        with (self.folder / "admin/ssh_config").open("a") as ssh_config:
            ssh_config.write(self._ssh_config)

    def down(self) -> None:
        _run(self._argv("down"))

    def fqdn(self, host: str) -> str:
        return f"{_short(host)}.{self.name}.test"

    def on(self, host: str, command: str, check: bool = True, stdin: str = "", timeout: float = 120) -> str:
        """Run a shell command as root on a host, even one that is cut off, and return its output."""
        argv = self._argv("on", _short(host), "bash", "-c", command)
        try:
            return _run(argv, check, stdin, timeout).strip()
        except LabError as error:
            # Now and then a busy daemon drops a tool in the handshake, before it has taken the command.
            if not re.search("deadline during authentication|SECMAN:2007", str(error)):
                raise
        return _run(argv, check, stdin, timeout).strip()

    def write(self, host: str, path: str, text: str, mode: int = 0o644) -> None:
        self.on(host, f"install -D -m {mode:o} <(cat) {shlex.quote(path)}", stdin=text)

    def admin(self, *argv: str | Path) -> list[str]:
        """The command line that runs one of this machine's programs on the admin host."""
        return self._argv("admin", *map(str, argv))

    def on_admin(self, *argv: str | Path, check: bool = True, timeout: float = 120) -> str:
        return _run(self.admin(*argv), check, timeout=timeout).strip()

    def cut(self, host: str) -> None:
        """Drop the host's traffic silently."""
        _run(self._argv("cut", _short(host)))

    def mend(self, host: str) -> None:
        _run(self._argv("mend", _short(host)))

    def firewall(self, host: str, port: int, source: str = "all") -> None:
        """Leave connections to the port unanswered, but for the host's own. It can still connect out."""
        _run(self._argv("firewall", _short(host), str(port), source))

    def power_off(self, host: str) -> None:
        """Pull the plug: nothing shuts down, and no peer is told."""
        _run(self._argv("power-off", _short(host)))

    def power_on(self, host: str) -> None:
        """Boot the host, and wait until it takes commands. HTCondor may still be starting."""
        _run(self._argv("power-on", _short(host)))
        until(lambda: self.on(host, "pgrep -x sshd", check=False), 60, f"{host} to boot")

    def freeze(self, host: str) -> None:
        """Suspend every process. The host still accepts connections, and never answers."""
        _run(self._argv("freeze", _short(host)))

    def thaw(self, host: str) -> None:
        _run(self._argv("thaw", _short(host)))

    def boot_id(self, host: str) -> str:
        return self.on(host, "cat /proc/sys/kernel/random/boot_id")

    def daemons(self, host: str) -> set[str]:
        """Which of master, collector, negotiator, schedd and startd are in the host's process table."""
        return set(re.findall(r"^(?:\S*/)?condor_(\w+)", self.on(host, "ps -eo args="), re.M)) & _LOGS.keys()

    def builds(self, host: str) -> dict[str, str]:
        """The build that each running daemon logged as it started. A collector's ads could be stale."""
        builds = {}
        for daemon in self.daemons(host):
            log = f"/var/log/condor/{_LOGS[daemon]}"
            banners = _BUILD.findall(self.on(host, f"grep -hsF '** $CondorVersion' {log}.old {log}; true"))
            builds[daemon] = banners[-1] if banners else "unknown"
        return builds

    def installed_build(self, host: str) -> str:
        return self.on(host, "condor_version").splitlines()[0]

    @property
    def old_build(self) -> str:
        return (self.folder / "image/opt/debs/old.version").read_text().strip()

    @property
    def new_build(self) -> str:
        return (self.folder / "image/opt/debs/new.version").read_text().strip()

    @property
    def major(self) -> int:
        """The major version that hosts boot on."""
        return int(self.old_build.split()[1].partition(".")[0])

    def slots(self, host: str | None = None, collector: str = "cm") -> list[dict[str, Any]]:
        """Slot ads as a collector has them, about a second behind the hosts."""
        only = f"-constraint 'Machine == \"{self.fqdn(host)}\"'" if host else ""
        found = self.on(collector, f"condor_status -pool {self.fqdn(collector)} -json {only}")
        return list(json.loads(found or "[]"))

    def drop_ins(self, host: str) -> set[str]:
        """The files in the host's config.d, to compare before and after a run. The standing term stays."""
        return {name for name in self.on(host, "ls -A /etc/condor/config.d").split() if "-term-" not in name}

    def _argv(self, verb: str, *arguments: str) -> list[str]:
        return [str(SCRIPT), verb, self.name, *arguments]


def _short(host: str) -> str:
    return host.partition(".")[0]


def _write_files(disk: Path, files: Mapping[str, str]) -> None:
    for path, text in files.items():
        file = disk / path.removeprefix("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(0o755 if text.startswith("#!") else 0o644)
    for folder, _, _ in disk.walk():
        folder.chmod(0o755)


def _run(argv: Sequence[str], check: bool = True, stdin: str = "", timeout: float | None = 120) -> str:
    done = subprocess.run(argv, input=stdin, capture_output=True, text=True, timeout=timeout, check=False)
    if check and done.returncode:
        raise LabError(f"{shlex.join(argv[1:])} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout
