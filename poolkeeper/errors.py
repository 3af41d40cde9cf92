"""The kinds of trouble, told apart by what should happen next."""

from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches


class Trouble(Exception):
    """Something that is reported to a person in one message, with no traceback."""


class Refused(Trouble):
    """The request is wrong or not allowed, and nothing was changed."""


class Forbidden(Refused):
    """The caller lacks the right."""


class NotFound(Refused):
    """No such run."""


class Fault(Trouble):
    """It may pass by itself, so the step is tried again."""


class Unreachable(Fault):
    """Nothing answered."""


class Failure(Trouble):
    """It will not pass by itself, so the host fails at once."""


class Denied(Failure):
    """A daemon answered, and does not accept this identity as an administrator."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """Nothing if two are as near: a guess between wn001 and wn002 could send someone to the wrong host."""
    nearest = get_close_matches(word, set(known), n=2)
    likeness = {SequenceMatcher(None, each, word).ratio() for each in nearest}
    return f" Did you mean {nearest[0]}?" if nearest and len(likeness) == len(nearest) else ""
