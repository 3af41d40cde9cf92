"""What `doctor` looks for on one host. It reads the host's own files, so it does not depend on the ledger."""

import re
import shlex
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Literal

from msgspec import Struct

from poolkeeper.engine.host import Host
from poolkeeper.errors import Denied, Failure, Refused, Trouble
from poolkeeper.pool.condor.dropins import path_of
from poolkeeper.pool.condor.facts import short_build
from poolkeeper.pool.ssh.settings import ConfigFiles, ConfigOnDisk
from poolkeeper.steps.checks import config_problem, misnamed_daemons
from poolkeeper.steps.enforcing import behind
from poolkeeper.steps.rescue import stranded_by
from poolkeeper.values import span

Level = Literal["problem", "warning"]
MOST_SKEW = 30
WATCHED = r"HOST(ALLOW|DENY)|^START_DAEMONS$"
DROPIN = re.compile(r"zz-poolkeeper-(?P<site>[0-9a-f]+)-(?P<kind>[a-z]+)-(?P<host>.+)\.config")


class Finding(Struct):
    """In a host's own finding, HOSTS in `fix` stands for all the hosts that share it."""

    level: Level
    subject: str
    text: str
    fix: str
    hosts: list[str] = []


def examine(host: Host) -> list[Finding]:
    findings, disk, build = list[Finding](), None, ""
    if host.by_ssh:
        try:
            disk, findings = read_files(host)
        except Trouble as trouble:
            fix = "If it is up, let the worker's account log in with a key, as root or with [ssh] sudo."
            findings.append(Finding("problem", "ssh", f"Its shell cannot be used: {trouble}", fix))
    try:
        build = host.running_build()
        findings += gate_findings(host)
    except Denied as denial:
        fix = "If you change ALLOW_ADMINISTRATOR, run condor_reconfig on the host itself."
        findings.append(Finding("problem", "authorization", f"{denial}.", fix))
    except Trouble:
        findings.append(silent_master(disk))
    if disk and build and disk.build != build:
        text = (
            f"It runs {short_build(build)}, but {short_build(disk.build)} is installed. "
            "Its master may restart by itself, which evicts its jobs."
        )
        findings.append(Finding("warning", "build", text, "Run: poolkeeper restart HOSTS"))
    findings += ended_runs(host)
    for finding in findings:
        finding.hosts = [host.name]
    return findings


def read_files(host: Host) -> tuple[ConfigOnDisk, list[Finding]]:
    asked = time.time()
    disk = ConfigFiles(host.shell, host.machine).read(["MASTER"], WATCHED)
    findings = []
    if (skew := max(disk.clock - time.time(), asked - disk.clock)) > MOST_SKEW:
        text = f"Its clock is {span(skew)} {'ahead of' if disk.clock > asked else 'behind'} the worker's."
        findings.append(
            Finding("problem", "clock", text, "Run NTP on both. Deadlines and tokens depend on it.")
        )
    return disk, [*findings, *config_findings(host, disk), *leftover_files(host)]


def config_findings(host: Host, disk: ConfigOnDisk) -> Iterator[Finding]:
    if problem := config_problem(host):
        subject = "gate" if "gate" in problem.partition(":")[0] else "config"
        yield Finding(
            "problem", subject, f"A run would refuse it: {problem}.", "Mend that, and run doctor again."
        )
    if disk.error:
        return
    for problem in misnamed_daemons(host.survey().knobs):
        yield Finding("problem", "config", f"A run would refuse it: {problem}.", "Rename it in DAEMON_LIST.")
    for name, setting in disk.by_daemon["MASTER"].items():
        if setting.file and setting.value and re.search("HOST(ALLOW|DENY)", name):
            text = f"{name} no longer has any effect, at {setting.source}."
            yield Finding("warning", "config", text, f"Use {name.replace('HOST', '', 1)} in its place.")


def leftover_files(host: Host) -> Iterator[Finding]:
    wanted = host.desired.dropins(host.config.jobs).files(
        host.shell.folder(host.machine), host.site, host.name
    )
    for path in host.survey().dropins:
        found = DROPIN.fullmatch(path.rpartition("/")[2])
        if not found or found["host"] != host.name or found["kind"] == "term" or wanted.get(path):
            continue
        unknown = "unknown to this ledger (another poolkeeper's, or from before Redis lost its data)"
        remove = f"If nobody needs it, run there: rm {shlex.quote(path)}"
        if found["kind"] == "gate":
            reason = re.search(
                r"^PoolkeeperReason = (.*)", ConfigFiles(host.shell, host.machine).text(path), re.M
            )
            text = f"It has a hold, {reason[1][:600] if reason else 'with no reason'}, {unknown}: {path}"
            daemons = (role.lower() for role in host.machine.roles if role in ("STARTD", "SCHEDD"))
            # The startd remembers its gate, so the term that depends on it has to go too.
            term = shlex.quote(path_of("term", path.rpartition("/")[0], found["site"], host.name))
            fix = f"{remove}; rm -f {term}" + "".join(
                f"; condor_reconfig -daemon {daemon}" for daemon in daemons
            )
            if is_drained_by(host, found["site"]):
                fix += f"; condor_drain -cancel {host.name}"
        elif found["kind"] == "queue":
            text = f"It refuses submissions, by a setting {unknown}: {path}"
            fix = f"{remove}; condor_reconfig -daemon schedd"
        elif found["kind"] != "swap":
            text, fix = f"It has a {found['kind']} setting, {unknown}: {path}", remove
        else:
            text = f"It has the swap setting that holds daemons off, {unknown}: {path}"
            fix = f"{remove}. Then run: poolkeeper start"
        yield Finding("problem", "leftover", text, fix)


def is_drained_by(host: Host, site: str) -> bool:
    try:
        return any(
            host.condor.startd(each.address, site).drained_by_us for each in host.running("STARTD").values()
        )
    except Trouble:
        return False


def gate_findings(host: Host) -> Iterator[Finding]:
    if not host.by_ssh and (problem := config_problem(host)):
        yield Finding(
            "problem", "gate", f"A run would refuse it: {problem}.", "Mend that, and run doctor again."
        )
        return
    try:
        late = behind(host, host.running())
    except Failure as failure:
        yield Finding("problem", "gate", f"It is held, but {failure}.", "Mend that, and run doctor again.")
        return
    if late and host.desired.holds:
        yield Finding("problem", "gate", "Its hold is not in force.", "The worker's log says why.")
    elif late:
        fix = "Remove its file, if it has one. Otherwise run `offline`, then `online`, on HOSTS."
        yield Finding("problem", "leftover", "It obeys a hold that this ledger does not know.", fix)


def silent_master(disk: ConfigOnDisk | None) -> Finding:
    if disk and (cause := stranded_by(disk)):
        text = f"Its master is stranded: START_DAEMONS is false, at {cause.source}, so it has no shared port."
        return Finding("problem", "master", text, "Run: poolkeeper rescue HOSTS")
    if disk and "master" in disk.processes:
        return Finding("problem", "master", "Its master runs, but does not answer.", "Read its MasterLog.")
    fix = "Start HTCondor there. If the host is gone for good, run: poolkeeper remove-host --gone HOSTS"
    return Finding("problem", "master", "Its master is dead." if disk else "Its master does not answer.", fix)


def ended_runs(host: Host) -> Iterator[Finding]:
    for number in filter(None, (hold.run for hold in host.desired.holds)):
        choices = "retry it, or run: poolkeeper online --force HOSTS"
        with suppress(Refused):
            run = host.batch.shared(f"run {number}", partial(host.pool.ledger.run, number))
            if not run.settled:
                continue
            if not run.ended:  # Only the run turns on again what it has turned off.
                choices = "retry it, skip a host, or cancel it."
        fix = f"See `poolkeeper show {number}`. Then {choices}"
        yield Finding("warning", "leftover", f"Still held by run {number}, which has stopped.", fix)
