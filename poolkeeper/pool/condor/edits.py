"""Changes to the text of an HTCondor config file."""

import re
from collections.abc import Iterator

from msgspec import Struct

# A block of several lines, or a line with its continuations.
STATEMENT = re.compile(r"[ \t]*[\w.]+[ \t]*@=(\w+)(?s:.*?)\n[ \t]*@\1\b.*\n|(?:.*\\[ \t\r]*\n)*.*\n")
DEFINITION = re.compile(r"\s*([\w.]+)\s*@?=")
HEADER_LINES = 3
OPENING = "if $INT(POOLKEEPER_HERE)\n"


class Edit(Struct, frozen=True, omit_defaults=True):
    """`text` replaces all that the file holds. Then the names in `unset` go, and `values` are set."""

    values: dict[str, str] = {}
    unset: list[str] = []
    text: str | None = None

    def __bool__(self) -> bool:
        return bool(self.values or self.unset) or self.text is not None

    @property
    def names(self) -> list[str]:
        """Of the settings that it speaks of, in upper case."""
        in_text = (name for name, _, _ in statements(self.text or "") if name)
        return list(dict.fromkeys(name.upper() for name in (*in_text, *self.unset, *self.values)))

    def applied_to(self, old: str) -> str:
        """Applying it twice changes nothing more."""
        unset = {name.upper() for name in self.unset}
        kept = [each for each in statements(old if self.text is None else self.text) if each[0] not in unset]
        for name, value in self.values.items():
            new = name.upper(), 0, f"{name} = {value}\n"
            last = max((index for index, each in enumerate(kept) if each[0] == new[0]), default=None)
            if f"$({new[0]})" in value.upper():
                kept += [new] * (last is None or kept[last] != new)
            elif last is not None and kept[last][1] == 0:
                kept[last] = new
            else:
                kept.append(new)
        return "".join(text for _, _, text in kept)

    def own_file(self, old: str, host: str) -> str:
        """As `applied_to`, for a file that only one host obeys, since hosts may share a config folder."""
        body = self.applied_to(old.partition(OPENING)[2].removesuffix("endif\n") if OPENING in old else old)
        here = f'"$(FULL_HOSTNAME)" == "{host}"'
        header = f"# Written by `poolkeeper reconfig` for {host} alone.\nPOOLKEEPER_HERE = {here} ? 1 : 0\n"
        return f"{header}{OPENING}{body}endif\n" if body.strip() else ""


def statements(text: str) -> Iterator[tuple[str, int, str]]:
    """The name that each one defines, if any; how deep in `if`s it stands; and its text."""
    depth = 0
    for found in STATEMENT.finditer(text if text.endswith("\n") or not text else f"{text}\n"):
        definition, first_word = DEFINITION.match(found[0]), "".join(found[0].lower().split()[:1])
        depth += 0 if definition else (first_word == "if") - (first_word == "endif")
        yield definition[1].upper() if definition else "", depth, found[0]
