"""A backup file, in JSON Lines: a heading, the ledger as Redis commands, and a checksum of both."""

import hashlib
import os
import tempfile
import time
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec import DecodeError, Struct
from msgspec.json import decode, encode

from poolkeeper.engine.store import dump
from poolkeeper.engine.store.keys import FORMAT, key
from poolkeeper.errors import Refused

OPENING = b'{"poolkeeper_backup_made":'


class Heading(Struct):
    poolkeeper_backup_made: float


class Backup(Struct):
    made: float
    commands: list[dump.Command]

    def value(self, name: str) -> str:
        return next((each[2] for each in self.commands if each[:2] == ["SET", name]), "")

    def records[T](self, kind: type[T], name: str) -> dict[str, T]:
        return {each[2]: decode(each[3], type=kind) for each in self.commands if each[:2] == ["HSET", name]}


def write(redis: Any, path: Path) -> None:
    """Whole or not at all, and for its owner alone, since it has the tokens' hashes."""
    try:
        require_replaceable(path)
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.") as draft:
            checksum = hashlib.sha256()
            for entry in chain([Heading(time.time())], dump.commands(redis)):
                draft.write(line := encode(entry) + b"\n")
                checksum.update(line)
            draft.write(last_line(checksum.hexdigest()))
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(path)
        os.fsync(folder := os.open(path.parent, os.O_RDONLY))
        os.close(folder)
    except OSError as error:
        raise Refused(f"Cannot write {path}: {error.strerror}.") from None


def require_replaceable(path: Path) -> None:
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(OPENING)) in (OPENING, b""):
                return
    raise Refused(f"{path} exists, and is not a backup. Name a new file, or an earlier backup.")


def read(path: Path) -> Backup:
    try:
        lines = path.read_bytes().splitlines(keepends=True)
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}.") from None
    if not lines or not lines[0].startswith(OPENING):
        raise Refused(f"{path} is not a file from `poolkeeper backup`.")
    damaged = Refused(f"{path} is damaged or cut short, so nothing was restored. Take another backup file.")
    if lines.pop() != last_line(hashlib.sha256(b"".join(lines)).hexdigest()):
        raise damaged
    try:
        made = decode(lines[0], type=Heading).poolkeeper_backup_made
        backup = Backup(made, [decode(line, type=list[str]) for line in lines[1:]])
    except DecodeError:
        raise damaged from None
    version = backup.value(key("format"))
    if not (version.isdigit() and backup.value(key("site")) and all(map(is_ours, backup.commands))):
        raise damaged
    if int(version) > FORMAT:
        raise Refused(f"{path} has format {version}, and this release reads {FORMAT}. Upgrade poolkeeper.")
    return backup


def site_of(path: Path) -> str | None:
    """The id of the ledger that it is a backup of, if it is one."""
    with suppress(Refused):
        return read(path).value(key("site")) if path.is_file() else None
    return None


def last_line(checksum: str) -> bytes:
    return encode({"sha256": checksum}) + b"\n"


def is_ours(command: dump.Command) -> bool:
    """Others may keep keys in the same Redis."""
    return len(command) > 2 and command[0] in dump.VERBS and command[1].startswith(key(""))
