"""From what a person typed to hosts. A word that matches nothing is an error, and never means "all"."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

lazy from ClusterShell.NodeSet import NodeSet, NodeSetException

from poolkeeper.errors import Refused, suggestion
from poolkeeper.pool.machine import Machine
from poolkeeper.values import printable, read_text, some

MOST_HOSTS = 100_000
NUMBER = re.compile(r"(?<!\d)(\d{1,12})(?!\d)")
LISTED = re.compile(r"!?(@[\w.-]+|(?!-)([\w.-]|\[\d[\d,-]*\])+)")
ABOUT_A_WORD = re.compile(r"(?:The pool has no host named |The config has no group )?(\S+?)\.?(?: |$)")


def words(typed: Iterable[str]) -> Iterator[str]:
    """Split at spaces, commas and semicolons outside brackets, and before the ! of an exclusion."""
    for text in typed:
        for word in re.findall(r"(?:\[[^\[\]]*\]|[^\s,;])+", text):
            yield from re.split(r"(?<=.)(?=!)", re.sub(r"\s", "", word).strip("\"'"))


def is_set(word: str) -> bool:
    return word.lower() == "all" or word.startswith("@")


def groups_in(typed: Iterable[str]) -> set[str]:
    return {word.partition("@")[2] for word in words(typed) if word.startswith(("@", "!@"))}


def wanted_and_not(typed: Iterable[str]) -> tuple[list[str], list[str]]:
    """The words for the hosts to take, and for those to leave out of them."""
    wanted, unwanted = list[str](), list[str]()
    for word in words(typed):
        if word == "!":
            raise Refused("A ! needs the hosts to leave out right after it, as in all!wn017.")
        if word.startswith("!"):
            unwanted.append(word[1:])
        elif unwanted:
            raise Refused(
                f"{word} comes after !{unwanted[-1]}, so it could be taken or left out. "
                f"Put it first, or write !{word}."
            )
        else:
            wanted.append(word)
    if unwanted and not wanted:
        raise Refused(f"There are no hosts to leave {unwanted[0]} out of. Name them first, or all.")
    return wanted, unwanted


def excepting(typed: Iterable[str], unwanted: Iterable[str]) -> list[str]:
    """HOSTS --except HOSTS as one selection."""
    exclusions = []
    for text in unwanted:
        # An empty shell variable must not spare nothing in silence.
        if not any(named := list(words([text]))) or "!" in text:
            raise Refused(f"--except needs the hosts to leave out, and not {text!r}.")
        exclusions += [f"!{word}" for word in named if word]
    return [*typed, *exclusions]


def from_file(path: Path) -> list[str]:
    if not (listed := [word for _, word in numbered_words(path)]):
        raise Refused(f"{path} lists no hosts.")
    return listed


def numbered_words(path: Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            yield from ((number, word) for word in words_of_line(line.strip()))
        except Refused as refusal:
            raise Refused(f"{path}, line {number}: {refusal}") from None


def words_of_line(line: str) -> list[str]:
    """What other tools put in their files is refused, since it could pass for hosts."""
    if re.fullmatch(r"#include\s+\S+", line):
        raise Refused("pdsh's #include is not followed. Put that file's hosts here.")
    text = "" if line.startswith(";") else line.partition("#")[0]
    if re.search(r"\s;", text):
        raise Refused("The ; could start a comment or part two hosts. Write # or a comma.")
    listed = [word for word in words([text]) if word]
    for word in listed:
        if not LISTED.fullmatch(word):
            raise Refused(f"{printable(word)[:80]} is not a host, a range or a @group.")
        if word.lower() == "all" and sum(not each.startswith("!") for each in listed) > 1:
            raise Refused("`all` would select every host. Remove it, or give it a line of its own.")
        if not is_set(name := word.removeprefix("!")):
            expand(name)
    return listed


@contextmanager
def naming_lines(path: Path | None) -> Iterator[None]:
    """Only a worker knows the pool, and only this process the file. So the line is added to its refusal."""
    try:
        yield
    except Refused as refusal:
        if path and path.is_file() and (found := ABOUT_A_WORD.match(str(refusal))):
            for number, word in numbered_words(path):
                if found[1] in (word := word.removeprefix("!"), *expand(word)):
                    raise Refused(f"{path}, line {number}: {refusal}") from None
        raise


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


def named(typed: Iterable[str]) -> list[str]:
    """The names that are left after the exclusions, whether or not the pool has such hosts."""
    wanted, unwanted = wanted_and_not(typed)
    taken, left_out = dict.fromkeys(names(wanted)), set(names(unwanted))
    if strays := sorted(left_out - taken.keys()):
        raise Refused(f"{some(strays)} cannot be left out: no such name comes before the !.")
    return [name for name in taken if name not in left_out]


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
        raise Refused(f"The pool has no host named {name}.{self.nearest(name)}")

    def nearest(self, name: str) -> str:
        return suggestion(name, self.known if "." in name else self.by_short_name)

    def has(self, name: str) -> bool:
        return name in self.known or name in self.by_short_name


def select(typed: Iterable[str], known: dict[str, Machine], groups: Iterable[str]) -> list[Machine]:
    wanted, unwanted = wanted_and_not(typed)
    for word in dict.fromkeys(filter(is_set, wanted)):
        if not members(word, known, groups):
            raise Refused(f"{word} matches no host.")
    chosen = hosts_in(wanted, known, groups) - hosts_in(unwanted, known, groups)
    return [known[name] for name in sorted(chosen)]


def hosts_in(given: list[str], known: dict[str, Machine], groups: Iterable[str]) -> set[str]:
    found = {name for word in dict.fromkeys(filter(is_set, given)) for name in members(word, known, groups)}
    if ranges := [word for word in given if not is_set(word)]:
        found.update(map(Directory(known).require, names(ranges)))
    return found


def members(word: str, known: dict[str, Machine], groups: Iterable[str]) -> list[str]:
    group = word[1:] if word.startswith("@") else None
    if group is not None and group not in groups:
        raise Refused(f"The config has no group {word}.{suggestion(word, (f'@{name}' for name in groups))}")
    return [h.name for h in known.values() if not h.glidein and (group is None or group in h.groups)]


def without_strangers(typed: Iterable[str], known: dict[str, Machine]) -> list[str]:
    """Drops the exclusions of hosts that the pool does not have, for where those are no sign of a slip."""
    (wanted, unwanted), directory = wanted_and_not(typed), Directory(known)
    kept = [*filter(is_set, unwanted), *filter(directory.has, names(w for w in unwanted if not is_set(w)))]
    return excepting(wanted, kept)
