"""ClassAd expressions as text, without the bindings."""

import re

from poolkeeper.values import printable


def quoted(text: str) -> str:
    """A ClassAd string that survives the config reader, which expands whatever follows a $."""
    # Config files hold old-style ClassAds: a backslash is literal, unless a quote follows it.
    pieces = re.split(r"(?<=\$)", re.sub(r"\\$", r"\\ ", printable(text)).replace('"', '\\"'))
    literals = ", ".join(f'"{piece}"' for piece in pieces)
    return f"strcat({literals})" if len(pieces) > 1 else literals


def without_strings(expression: str) -> str:
    return re.sub(r'"(\\.|[^"\\])*"', '""', expression)


def requires(expression: str, attribute: str) -> bool:
    """Whether the expression can be true only if the attribute is: it is a term of the outermost &&."""
    expression = without_strings(expression).strip()
    depth, outline = 0, ""
    for character in expression:
        depth -= character in ")]}"
        outline += character if depth == 0 else " "
        depth += character in "([{"
    if re.fullmatch(r"\( *\)", outline):
        return requires(expression[1:-1], attribute)
    if "||" in outline or "?" in outline.replace("=?=", ""):
        return False
    if (cut := outline.find("&&")) >= 0:
        return requires(expression[:cut], attribute) or requires(expression[cut + 2 :], attribute)
    return expression.lower() == attribute.lower()
