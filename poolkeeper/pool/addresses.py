"""The addresses file, which lets a pool be started with neither its collector nor the ledger.

A line is a master's address, then optionally its host and the daemons to turn on ("-" for none).
"""

import os
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from poolkeeper.errors import Refused
from poolkeeper.pool.machine import ADDRESS, HOST_NAME

GAP = r"[\s,;]+"
LINE = re.compile(
    rf"""["']?(?P<address>{ADDRESS.pattern})["']?"""
    rf"({GAP}(?P<host>{HOST_NAME.pattern})\.?({GAP}(?P<daemons>\w+({GAP}\w+)*|-))?)?({GAP}(#.*)?)?",
    re.ASCII | re.IGNORECASE,
)


class AddressLine(Struct, frozen=True):
    address: str
    host: str = ""
    daemons: list[str] | None = None

    def __str__(self) -> str:
        daemons = "" if self.daemons is None else ",".join(self.daemons) or "-"
        return f"{self.address} {self.host} {daemons}".rstrip()


def parse(text: str) -> list[AddressLine]:
    entries = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        if not (found := LINE.fullmatch(line)):
            example = "<192.0.2.7:9618> wn001.example.org STARTD"
            raise Refused(f"Line {number} is not a master's address, host and daemons, such as {example}")
        alias = re.search(r"[?&]alias=([\w.-]+)", found["address"])
        host = found["host"] or (alias[1] if alias else "")
        daemons = found["daemons"] and re.findall(r"\w+", found["daemons"].upper())
        entries.append(AddressLine(found["address"], host.lower().rstrip("."), daemons))  # type: ignore[arg-type]
    if not entries:
        raise Refused("The addresses file has no address in it.")
    return entries


def write(path: Path, entries: Iterable[AddressLine]) -> None:
    """The old file stays until the new one is whole."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        file.writelines(f"{entry}\n" for entry in entries)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)
