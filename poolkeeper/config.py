"""Finding and reading the config file. Its shape is in `sections`."""

import os
import re
import stat
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from poolkeeper.errors import Refused, suggestion
from poolkeeper.sections import Config
from poolkeeper.values import convert, read_text

SYSTEMS_FILE = Path("/etc/poolkeeper/poolkeeper.toml")


class ConfigFile:
    """The config as it stands on disk now, so that an edit and a `retry` need no restart."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = find(path)
        self._stamp = self._modified()
        self._config = load(self.path) if self.path else Config()

    def _modified(self) -> int:
        with suppress(OSError):
            return self.path.stat().st_mtime_ns if self.path else 0
        return 0

    def current(self) -> Config:
        """A file that is broken in mid-run leaves the last good config in force."""
        if self.path and (stamp := self._modified()) != self._stamp:
            with suppress(Refused):
                self._config, self._stamp = load(self.path), stamp
        return self._config


def find(given: Path | None) -> Path | None:
    if named := given or os.environ.get("POOLKEEPER_CONFIG"):
        return Path(named).absolute()
    return next((path for path in (users_file(), SYSTEMS_FILE) if path.exists()), None)


def users_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "poolkeeper/poolkeeper.toml")


def refuse_if_others_can_write(path: Path) -> None:
    """Whoever writes such a file runs commands as root on the whole pool."""
    status = path.stat()
    group_is_shared = status.st_gid != os.getegid()
    if status.st_mode & 0o002 or (status.st_mode & 0o020 and group_is_shared):
        raise Refused(f"Others can write {path}. Run: chmod go-w {path}")
    trusted = 0, os.geteuid(), int(os.environ.get("SUDO_UID", 0))
    # A container gets its config read-only, and under the id that its owner has outside.
    if status.st_uid not in trusted and not os.statvfs(path).f_flag & os.ST_RDONLY:
        raise Refused(f"{path} belongs to another user, who can write it. Run: chown root {path}")


def load(path: Path) -> Config:
    text = read_text(path)
    refuse_if_others_can_write(path)
    if not (folder := path.resolve().parent).stat().st_mode & stat.S_ISVTX:
        refuse_if_others_can_write(folder)
    if (at := text.find("\N{NO-BREAK SPACE}")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise Refused(f"{path}, line {line}: a no-break space was pasted in. Type a plain space there.")
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Refused(f"{path}: {error}.") from None
    if isinstance(groups := document.get("groups"), dict):
        document["groups"] = {k: v if isinstance(v, dict) else {"hosts": v} for k, v in groups.items()}
    try:
        return convert(document, Config, path.parent)
    except msgspec.ValidationError as error:
        raise Refused(f"{path}{explain(error, text)}") from None


def explain(error: msgspec.ValidationError, text: str) -> str:
    problem, _, place = str(error).partition(" - at `")
    keys = re.findall(r"\.(\w+)", place)
    if unknown := re.search(r"unknown field `(.*)`", problem):
        section: Any = msgspec.inspect.type_info(Config)
        for key in keys:
            section = next(each.type for each in section.fields if each.encode_name == key)
            section = getattr(section, "value_type", None) or getattr(section, "types", [section])[0]
        known = [each.encode_name for each in section.fields]
        keys.append(unknown[1])
        problem = f"there is no such key.{suggestion(unknown[1], known)}"
    key_line = re.compile(rf"^[^#]*\b{re.escape(keys[-1])}\b *[=.\]]" if keys else "$.")
    lines = [number for number, line in enumerate(text.splitlines(), 1) if key_line.search(line)]
    line = f", line {lines[0]}" if len(lines) == 1 else ""
    return f"{line}: {'.'.join(keys)}: {problem}" if keys else f": {problem}"
