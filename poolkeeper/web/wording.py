"""Refusals are written for the command line. Here they name the API's fields instead of its flags."""

import re

from poolkeeper.engine.workflow import WORKFLOWS

# What someone typed, and commands to be typed, stay as they are.
VERBATIM = r"(?<!\w)'[^']*'(?!\w)|`[^`]*`|\bpoolkeeper [a-z-][^.,]*"
FLAG = r"(?<![\w-])--([a-z][a-z-]*)"
POSITIONAL = r"(?:^|(?<= needs ))([A-Z]+)(?=[:.])"


def in_api_terms(text: str) -> str:
    fields = {"pool"}.union(*(workflow.options for workflow in WORKFLOWS.values()))

    def reworded(found: re.Match[str]) -> str:
        name = (found[1] or found[2] or "").lower().replace("-", "_")
        return f"`{name}`" if name in fields else found[0]

    return re.sub(f"{VERBATIM}|{FLAG}|{POSITIONAL}", reworded, text)
