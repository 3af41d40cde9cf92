"""From what a person typed to hosts. A word that matches nothing is an error, and never means "all"."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from poolkeeper.errors import Refused, suggestion
from poolkeeper.pool.machine import Machine
from poolkeeper.values import read_text, some

MOST_HOSTS = 100_000
NUMBER = re.compile(r"(?<!\d)(\d{1,12})(?!\d)")


def words(typed: Iterable[str]) -> Iterator[str]:
    """Split at spaces, commas and semicolons outside brackets."""
    for text in typed:
        for word in re.findall(r"(?:\[[^\[\]]*\]|[^\s,;])+", text):
            yield re.sub(r"\s", "", word).strip("\"'")


def from_file(path: Path) -> list[str]:
    lines = (line.partition("#")[0] for line in read_text(path).splitlines())
    if not (listed := [word for word in words(lines) if word]):
        raise Refused(f"{path} lists no hosts.")
    return listed


def expand(word: str) -> list[str]:
    """The names in `wn[001-040,050]`."""
    word = word.lower().rstrip(".")
    if "[" not in word:
        return [word]
    if not re.fullmatch(r"([\w.-]|\[\d{1,12}(-\d{1,12})?(,\d{1,12}(-\d{1,12})?)*\])+", word):
        raise Refused(f"{word} is not a range such as wn[001-040,050].")
    sizes = (
        sum(abs(int(last or first) - int(first)) + 1 for first, last in re.findall(r"(\d+)-?(\d*)", brackets))
        for brackets in re.findall(r"\[(.*?)\]", word)
    )
    if math.prod(sizes) > MOST_HOSTS:
        raise Refused(f"{word} has more than {MOST_HOSTS} hosts in it.")
    from ClusterShell.NodeSet import NodeSet, NodeSetException

    try:
        return list(NodeSet(word))
    except NodeSetException as error:
        raise Refused(f"{word} is not a range: {error}.") from None


def folded(names: Iterable[str]) -> str:
    """The inverse of `expand`, on short names, for people to read.

    ClusterShell would take minutes over 10,000 names such as ip-10-4-71-9.
    """
    listed = list(names)
    short = [name.partition(".")[0] for name in listed]
    shown = short if len(set(short)) == len(short) else listed
    if len(shown) < 3:
        return ",".join(shown)
    # Text and numbers take turns in a row. Rows that differ in one number merge, from the last to the first.
    rows = [tuple(NUMBER.split(name)) for name in set(shown)]
    for place in range(max(map(len, rows)) - 2, 0, -2):
        alike = defaultdict[tuple[tuple[str, ...], tuple[str, ...]], list[str]](list)
        for row in rows:
            alike[row[:place], row[place + 1 :]] += row[place : place + 1]
        rows = [(*before, as_range(numbers), *after) for (before, after), numbers in alike.items()]
    return ",".join(sorted(map("".join, rows)))


def as_range(numbers: list[str]) -> str:
    if len(numbers) < 2:
        return "".join(numbers)
    first, *rest = sorted(sorted(numbers), key=len)
    spans = [[first, first]]
    for number in rest:
        first, last = spans[-1]
        same_padding = len(number) == len(first) or first == str(int(first))
        if same_padding and number == str(int(last) + 1).zfill(len(first)):
            spans[-1][1] = number
        else:
            spans.append([number, number])
    return "[" + ",".join("-".join(dict.fromkeys(span)) for span in spans) + "]"


def names(ranges: Iterable[str]) -> Iterator[str]:
    count = 0
    for word in dict.fromkeys(ranges):
        expanded = expand(word)
        if (count := count + len(expanded)) > MOST_HOSTS:
            raise Refused(f"More than {MOST_HOSTS} hosts are named.")
        yield from expanded


class Directory:
    """Finds hosts by their full or short names."""

    def __init__(self, known: dict[str, Machine]) -> None:
        self.known, self.by_short_name = known, defaultdict[str, list[str]](list)
        for name in known:
            self.by_short_name[name.partition(".")[0]].append(name)

    def find(self, name: str) -> str | None:
        matches = [name] if name in self.known else self.by_short_name.get(name, [])
        if len(matches) > 1:
            raise Refused(f"{name} could be {some(matches)}. Give the full name.")
        return matches[0] if matches else None

    def require(self, name: str) -> str:
        if found := self.find(name):
            return found
        nearest = suggestion(name, self.known if "." in name else self.by_short_name)
        raise Refused(f"The pool has no host named {name}.{nearest}")


def select(typed: Iterable[str], known: dict[str, Machine], groups: Iterable[str]) -> list[Machine]:
    given = dict.fromkeys(words(typed))
    sets = [word for word in given if word.lower() == "all" or word.startswith("@")]
    chosen = {name for word in sets for name in members(word, known, groups)}
    chosen.update(map(Directory(known).require, names(word for word in given if word not in sets)))
    return [known[name] for name in sorted(chosen)]


def members(word: str, known: dict[str, Machine], groups: Iterable[str]) -> list[str]:
    group = word[1:] if word.startswith("@") else None
    if group is not None and group not in groups:
        raise Refused(f"The config has no group {word}.{suggestion(word, (f'@{name}' for name in groups))}")
    found = [h.name for h in known.values() if not h.glidein and (group is None or group in h.groups)]
    if not found:
        raise Refused(f"{word} matches no host.")
    return found
