"""Values that people type, in the config and at every front door, and how they are shown."""

import math
import re
import time
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec

from poolkeeper.errors import Refused
lazy from poolkeeper import time_words

Count = Annotated[int, msgspec.Meta(ge=1)]
UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
TERM = r"(\d+(?:\.\d+)?) *([wdhms])"
LONGEST = 10 * 366 * UNITS["d"]


class Duration(float):
    """Seconds, typed as 90s, 10m or 1h30m."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if not re.fullmatch(rf"({TERM}\s*)+|0", text.strip(), re.IGNORECASE | re.ASCII):
            raise ValueError(f"{text!r} is not a duration such as 90s, 10m, 1h30m or 2d")
        terms = re.findall(TERM, text.lower())
        units = "".join(unit for _, unit in terms)
        if units != "".join(unit for unit in UNITS if unit in units):
            raise ValueError(f"{text!r} must give each unit once, the largest first, as in 1h30m")
        if "M" in text and not {"h", "s"} & set(units):
            raise ValueError(f"{text!r} could be months or minutes: write 30d for a month, or m for minutes")
        seconds = sum(float(number) * UNITS[unit] for number, unit in terms)
        if seconds > LONGEST:
            raise ValueError(f"{text!r} is longer than ten years")
        return cls(seconds)

    def __str__(self) -> str:
        unit = next((unit for unit, size in UNITS.items() if self >= size and self % size == 0), "s")
        return f"{self / UNITS[unit]:f}".rstrip("0").rstrip(".") + unit


def clocks_change_at(moment: datetime) -> bool:
    """Whether a time with no zone is one that this machine's clocks skip or repeat."""
    return moment.timestamp() != moment.replace(fold=1).timestamp()


class Time(float):
    """A moment, typed as 2027-03-05T18:00, with or without an offset, as friday 17:00, or as a duration."""

    @classmethod
    def parse(cls, text: str, back: bool = False) -> Self:
        """With `back`, a duration or a weekday counts back from now."""
        text = text.strip()
        if re.fullmatch(r"\+?([\d.][\d. ]*[wdhms] *)+", text, re.IGNORECASE):
            sign = -1 if back and not text.startswith("+") else 1
            return cls(time.time() + sign * Duration.parse(text.lstrip("+")))
        moment: datetime | None
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = time_words.read(text, back)
        # Python would take the offset in 2027-03-05+01:00 for a time of day.
        if not moment or not 1970 < moment.year < 3000 or re.match(r"\d{4}-\d\d-\d\d[+-]", text):
            raise ValueError(f"{text!r} is not a time such as 2027-03-05T18:00+01:00, friday 17:00, or 4h")
        if clocks_change_at(moment):
            raise ValueError(f"the clocks change at {text}: add an offset, such as +01:00")
        return cls(moment.timestamp())

    @classmethod
    def looking_back(cls, text: str) -> Self:
        """For commands that read the past."""
        return cls.parse(text, back=True)

    def __str__(self) -> str:
        return datetime.fromtimestamp(self).astimezone().isoformat(timespec="seconds")


class Share(str):
    """A number of hosts or cores, typed as 4 or 10%."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if not re.fullmatch(r"\d{1,9}|(100|\d{1,2}(\.\d+)?)%", text.strip()):
            raise ValueError(f"{text!r} is not a whole number, such as 4, or a share, such as 10%")
        return cls(text.strip())

    def of(self, total: int) -> int:
        """Shares are rounded up."""
        return math.ceil(float(self[:-1]) * total / 100) if self.endswith("%") else int(self)


class Waves(str):
    """How many hosts are done after each wave, typed as 1,10%,100%."""

    @classmethod
    def parse(cls, text: str) -> Self:
        waves = cls(",".join(Share.parse(part) for part in text.split(",")))
        if not all(share.of(1) for share in waves.shares):
            raise ValueError(f"{text!r} has a wave with no hosts")
        for kind in (True, False):
            sizes = [share.of(10**6) for share in waves.shares if share.endswith("%") == kind]
            if sizes != sorted(set(sizes)):
                raise ValueError(f"{text!r} must grow: each wave counts the hosts of those before it")
        return waves

    @property
    def shares(self) -> list[Share]:
        return list(map(Share, self.split(",")))


def convert[T](given: Any, kind: type[T], folder: Path = Path()) -> T:
    """Turn what a person typed into `kind`. Relative paths start at `folder`."""

    def parse(wanted: Any, value: Any) -> Any:
        return folder / Path(value).expanduser() if wanted is Path else wanted.parse(str(value))

    return msgspec.convert(given, kind, strict=False, dec_hook=parse)


def as_typed(value: Any) -> Any:
    """The inverse of `convert`."""
    return msgspec.to_builtins(value, enc_hook=lambda custom: f"{custom!s}"[:])


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Refused(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_secret(path: Path) -> str:
    secret = read_text(path).strip()
    if not (secret.isascii() and secret.isprintable() and len(secret.split()) == 1):
        raise Refused(f"{path} must hold the secret, and nothing else.")
    return secret


def printable(text: str) -> str:
    """One line, with nothing that a terminal would obey."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def span(seconds: float) -> str:
    """A duration to the nearest two units, such as 3h 20m."""
    left, parts = max(0, round(seconds)), list[str]()
    for unit in "dhms":
        number, left = divmod(left, UNITS[unit])
        if number or parts:
            parts.append(f"{number}{unit}")
    return " ".join(part for part in parts[:2] if part[0] != "0") or "0s"


def iso(moment: float | None) -> str | None:
    return None if moment is None else str(Time(moment))


def clock(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(moment))


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def some(things: Iterable[str], most: int = 5) -> str:
    listed = list(things)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")
