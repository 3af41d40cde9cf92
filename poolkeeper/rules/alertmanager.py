"""Alertmanager's API, and the shape of what it sends."""

from datetime import UTC, datetime
from urllib.parse import quote
lazy import urllib.request
lazy from http.client import HTTPException

import msgspec
from msgspec import Struct

from poolkeeper import sections
from poolkeeper.errors import Fault
from poolkeeper.values import read_secret

TIMEOUT = 5
NEVER = datetime.min.replace(tzinfo=UTC)


class ListedState(Struct):
    state: str


class Alert(Struct, rename="camel"):
    """A notification gives `status` as "firing" or "resolved". A listing has only firing alerts."""

    labels: dict[str, str]
    annotations: dict[str, str] | None = None
    status: str | ListedState = "firing"
    starts_at: datetime = NEVER


class Notification(Struct, rename="camel"):
    alerts: list[Alert]
    truncated_alerts: int = 0


class Matcher(Struct, rename="camel"):
    name: str
    value: str
    is_regex: bool = True
    is_equal: bool = True


class Silence(Struct, rename="camel"):
    matchers: list[Matcher]
    starts_at: datetime
    ends_at: datetime
    created_by: str
    comment: str
    id: str = ""
    status: ListedState | msgspec.UnsetType = msgspec.UNSET


class Process(Struct):
    uptime: datetime  # When it started, despite the name.


class Alertmanager:
    def __init__(self, settings: sections.Alertmanager) -> None:
        self.settings = settings

    def started(self) -> float:
        return self._get("status", Process).uptime.timestamp()

    def alerts(self) -> list[Alert]:
        """Silenced and inhibited ones too."""
        return self._get("alerts", list[Alert])

    def silences(self) -> list[Silence]:
        listed = self._get("silences", list[Silence])
        return [each for each in listed if each.status != ListedState("expired")]

    def put_silence(self, silence: Silence) -> None:
        """One with an id is extended."""
        self._call("POST", "silences", msgspec.json.encode(silence))

    def end_silence(self, silence: Silence) -> None:
        self._call("DELETE", f"silence/{quote(silence.id, safe='')}")

    def _get[T](self, path: str, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(self._call("GET", path), type=kind)
        except msgspec.DecodeError as error:
            raise Fault(f"Alertmanager's answer cannot be read: {error}") from None

    def _call(self, method: str, path: str, body: bytes | None = None) -> bytes:
        url = f"{(self.settings.url or '').rstrip('/')}/api/v2/{path}"
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"}, method=method)
        if token_file := self.settings.token_file:
            request.add_unredirected_header("Authorization", f"Bearer {read_secret(token_file)}")
        try:
            with urllib.request.urlopen(request, timeout=TIMEOUT) as response:
                return bytes(response.read())
        except (OSError, HTTPException) as error:
            raise Fault(f"Alertmanager does not answer: {error}") from None
        except ValueError:
            raise Fault("the url or the token under [alertmanager] is malformed") from None
