"""From what a person typed to hosts. A word that matches nothing is an error, and never means "all"."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from poolkeeper.errors import Refused, suggestion
from poolkeeper.hosts.machine import Machine
from poolkeeper.values import read_text, some

MOST_HOSTS = 100_000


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
    """The inverse of `expand`, on short names, for people to read."""
    listed = list(names)
    short = [name.partition(".")[0] for name in listed]
    shown = short if len(set(short)) == len(short) else listed
    if len(shown) < 3:
        return ",".join(shown)
    from ClusterShell.NodeSet import NodeSet

    return str(NodeSet.fromlist(shown))


def select(typed: Iterable[str], known: dict[str, Machine], groups: Iterable[str]) -> list[Machine]:
    by_short_name = defaultdict(list)
    for name in known:
        by_short_name[name.partition(".")[0]].append(name)
    chosen: set[str] = set()
    named = 0
    for word in dict.fromkeys(words(typed)):
        if word.lower() == "all" or word.startswith("@"):
            chosen.update(members(word, known, groups))
            continue
        names = expand(word)
        if (named := named + len(names)) > MOST_HOSTS:
            raise Refused(f"More than {MOST_HOSTS} hosts are named.")
        for name in names:
            matches = [name] if name in known else by_short_name.get(name, [])
            if not matches:
                nearest = suggestion(name, known if "." in name else by_short_name)
                raise Refused(f"The pool has no host named {name}.{nearest}")
            if len(matches) > 1:
                raise Refused(f"{name} could be {some(matches)}. Give the full name.")
            chosen.add(matches[0])
    return [known[name] for name in sorted(chosen)]


def members(word: str, known: dict[str, Machine], groups: Iterable[str]) -> list[str]:
    group = word[1:] if word.startswith("@") else None
    if group is not None and group not in groups:
        raise Refused(f"The config has no group {word}.{suggestion(word, (f'@{name}' for name in groups))}")
    found = [h.name for h in known.values() if not h.glidein and (group is None or group in h.groups)]
    if not found:
        raise Refused(f"{word} matches no host.")
    return found
