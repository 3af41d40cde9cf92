"""ClassAd expressions as text, without the bindings."""

import re
from collections.abc import Mapping
from itertools import pairwise

from poolkeeper.values import printable


def quoted(text: str) -> str:
    """A ClassAd string that survives the config reader, which expands whatever follows a $."""
    # Config files hold old-style ClassAds: a backslash is literal, unless a quote follows it.
    pieces = re.split(r"(?<=\$)", re.sub(r"\\$", r"\\ ", printable(text)).replace('"', '\\"'))
    literals = ", ".join(f'"{piece}"' for piece in pieces)
    return f"strcat({literals})" if len(pieces) > 1 else literals


def conjuncts(expression: str) -> list[str]:
    """The terms that must all be true for the expression to be, however they are bracketed."""
    expression, depth, outline = expression.strip(), 0, ""
    for character in re.sub(r'"(\\.|[^"\\])*"', lambda string: "_" * len(string[0]), expression):
        depth -= character in ")]}"
        outline += character if depth == 0 else " "
        depth += character in "([{"
    if re.fullmatch(r"\( *\)", outline):
        return conjuncts(expression[1:-1])
    if "||" in outline or "?" in outline.replace("=?=", ""):
        return [f"({expression})"]
    cuts = [-2, *(cut.start() for cut in re.finditer("&&", outline)), len(expression)]
    if len(cuts) == 2:
        return [expression]
    return [term for start, end in pairwise(cuts) for term in conjuncts(expression[start + 2 : end])]


def requires(ad: Mapping[str, str], attribute: str, of: str = "requirements") -> bool:
    """Whether one of an ad's expressions can be true only if the attribute is. Names are in lower case."""
    others = {name: text for name, text in ad.items() if name != of}
    terms = [term.lower() for term in conjuncts(ad.get(of, ""))]
    return any(
        term in (attribute.lower(), "false") or (term in others and requires(others, attribute, of=term))
        for term in terms
    )
