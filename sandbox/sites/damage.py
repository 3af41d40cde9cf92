"""Slips of the hand in a config file. A seed picks the line, the slip and its place."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass

type Slip = Callable[[str, random.Random], str]

CHARACTER, TOKEN = r"\S", r"\w+|[^\w\s]+"


def replacing(pattern: str, *replacements: str) -> Slip:
    """One match of the pattern, by one of the replacements."""

    def slip(line: str, dice: random.Random) -> str:
        if not (matches := list(re.finditer(pattern, line))):
            return line
        match = dice.choice(matches)
        return line[: match.start()] + match.expand(dice.choice(replacements)) + line[match.end() :]

    return slip


SLIPS: dict[str, Slip] = {
    "character dropped": replacing(CHARACTER, ""),
    "character doubled": replacing(CHARACTER, r"\g<0>\g<0>"),
    "characters swapped": replacing(r"(\S)(\S)", r"\2\1"),
    "token dropped": replacing(TOKEN, ""),
    "token doubled": replacing(TOKEN, r"\g<0> \g<0>"),
    "tokens swapped": replacing(r"(\w+)(\W+)(\w+)", r"\3\2\1"),
    "line cut short": lambda line, dice: line[: dice.randrange(len(line))],
    "unit added": replacing(r"\b\d+\b", r"\g<0>s", r"\g<0> minutes", r"\g<0>G"),
    "comment added": replacing(r"$", "  # changed on Monday"),
    "backslash added": replacing(r"$", r" \\"),
    "macro left bare": replacing(r"\$\((\w+)\)", r"\1"),
    "value quoted": replacing(r"(?<== ).+", r'"\g<0>"'),
    "truth reversed": lambda line, dice: re.sub(
        "True|False", lambda found: str(found[0] == "False"), line, count=1
    ),
    "comparison reversed": lambda line, dice: line.translate(str.maketrans("<>", "><")),
}


@dataclass(frozen=True)
class Damage:
    slip: str
    line: str
    text: str


def damaged(config: str, seed: int) -> Damage:
    dice, lines = random.Random(seed), config.splitlines()
    name = dice.choice(list(SLIPS))
    settings = [number for number, line in enumerate(lines) if line and not line.startswith("#")]
    while True:
        number = dice.choice(settings)
        if (line := SLIPS[name](lines[number], dice)) != lines[number]:
            return Damage(name, line, "\n".join([*lines[:number], line, *lines[number + 1 :], ""]))
