"""Keeping a host's access rules through an install. A package may take away one of its config files."""

import re

from poolkeeper.engine.host import Host
from poolkeeper.errors import Denied, Fault
from poolkeeper.pool.condor.edits import Edit
from poolkeeper.pool.ssh.knobs import ACCESS
from poolkeeper.pool.ssh.settings import ConfigFiles
from poolkeeper.steps.settings import copy_key, own_file
from poolkeeper.values import some


def note_access(host: Host) -> None:
    rules = {
        name: knob.value
        for name, knob in host.survey().knobs.items()
        if knob.file and re.search(ACCESS, name) and re.search(r"(^|\.)(ALLOW|DENY|SEC)_", name)
    }
    host.notes.access_rules = rules


def entries(text: str) -> list[str]:
    return re.findall(r"[^,\s]+", text)


def lost_rules(host: Host) -> dict[str, str]:
    """Settings that give back what the install took away, and leave what it added."""
    knobs, lost = host.survey().knobs, dict[str, str]()
    for name, old in (host.notes.access_rules or {}).items():
        new = knobs.get(name)
        if "SEC_" in name:
            lost |= {name: old} if new is None or (not new.file and new.value != old) else {}
        elif missing := [each for each in entries(old) if each not in entries(new.value if new else "")]:
            lost[name] = f"$({name}) {', '.join(missing)}"
    return lost


def keep_access(host: Host) -> None:
    files, path = ConfigFiles(host.shell, host.machine), own_file(host, "access")
    if not host.survey().config_error and (lost := lost_rules(host)):
        files.replace(path, Edit(lost).own_file(files.text(path), host.name), copy_key(host, "access"))
        host.forget_disk()
        host.notes.access_kept = True
        host.remark(
            f"The install took away {some(lost)}, which could lock the pool out. They are kept in "
            f"{path.replace(host.name, 'HOST')}: move them to your own config."
        )
    if host.notes.access_kept:
        try:
            host.running_build()
        except Denied, Fault:  # The package has restarted it without them. A signal needs no access.
            files.hang_up([files.read(["MASTER"], "^LOG$").master_pid])
            raise Fault("its master has yet to read the access rules that were kept") from None
