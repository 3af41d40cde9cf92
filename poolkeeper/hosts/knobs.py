"""HTCondor's settings, as `condor_config_val -dump -verbose -info` explains them."""

import re

from msgspec import Struct

POLICY = (
    r"^([^.]+\.)?(SLOT[0-9A-Z_]*_)?"
    r"(START|PREEMPT|KILL|SUSPEND|CONTINUE|RANK|IS_OWNER|WANT_SUSPEND|WANT_VACATE|WANT_HOLD|"
    r"MAXJOBRETIREMENTTIME|MACHINEMAXVACATETIME|CLAIM_WORKLIFE|START_(LOCAL|SCHEDULER|VANILLA)_UNIVERSE)$"
)
"""The knobs whose values are expressions."""

ENTRY = re.compile(r"^([\w.]+) (?:= ?(.*)|@=(\w+)\n((?s:.*?))\n *@\3)\n+((?: #.*\n)+)", re.MULTILINE)


class Knob(Struct, frozen=True):
    """`expects` is HTCondor's word on its type, such as "INT from 0 to 100"."""

    value: str
    source: str
    name: str = ""
    raw: str = ""
    expects: str = ""
    needs_restart: bool = False

    @property
    def file(self) -> str:
        """Empty for a value that no file sets."""
        return "" if self.source.startswith("<") else self.source.partition(", line ")[0]

    @property
    def numeric(self) -> bool:
        return self.expects.startswith(("INT", "LONG", "DOUBLE", "BOOL"))


def parse_knobs(dump: str) -> dict[str, Knob]:
    """By upper-case name."""
    knobs = {}
    for name, line, _, block, comments in ENTRY.findall(f"{dump}\n"):
        about = dict(re.findall(r"^ # (at|raw|expected values|restart required) ?: (.*)", comments, re.M))
        knobs[name.upper()] = Knob(
            line or block,
            about.get("at", "<Default>"),
            name,
            about.get("raw", ""),
            about.get("expected values", ""),
            about.get("restart required") == "true",
        )
    return knobs
