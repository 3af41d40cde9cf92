"""What the chat platforms have in common."""

import hashlib
import threading
import time
import urllib.error
import urllib.request
from abc import ABC, abstractmethod
from http.client import HTTPException
from typing import Any

import msgspec
from fastapi import Request, Response
from msgspec import Struct, field

from poolkeeper.chat.messages import Message

TIMEOUT = 10
USUAL_PAUSE, LONGEST_PAUSE = 5, 3600
REPLIES, REPLY_LIFETIME = 5, 1800


class Place(Struct):
    """Where a command was given. Both platforms let its `reply_url` be used five times in 30 minutes."""

    channel: str
    reply_url: str
    since: float = field(default_factory=time.time)
    replies: int = 1  # One is kept for an answer that is too slow for the acknowledgement.

    @property
    def replies_left(self) -> int:
        return REPLIES - self.replies if self.reply_url and time.time() < self.since + REPLY_LIFETIME else 0


class IncomingCommand(Struct):
    """A command, typed or behind a button. `user` is the platform's id, which nobody can choose."""

    platform: str
    user: str
    text: str
    trigger: str
    place: Place

    @property
    def digest(self) -> str:
        """The same when it is delivered again."""
        said = self.platform, self.user, self.text, self.trigger, self.place.reply_url
        return hashlib.sha256(repr(said).encode()).hexdigest()[:32]


class Undelivered(Exception):
    """It may be sent again after `pause` seconds. With None the platform has refused it for good."""

    def __init__(self, why: str, pause: float | None) -> None:
        super().__init__(why)
        self.pause = pause

    @classmethod
    def of(cls, status: int, retry_after: str | None, why: str = "") -> Undelivered:
        asked = float(retry_after) if retry_after and retry_after.isdecimal() else USUAL_PAUSE
        may_pass = status in (408, 429) or status >= 500
        return cls(why or f"HTTP {status}", min(LONGEST_PAUSE, asked) if may_pass else None)

    @classmethod
    def unanswered(cls, error: Exception) -> Undelivered:
        return cls(str(getattr(error, "reason", type(error).__name__)), USUAL_PAUSE)


class Platform(ABC):
    """Every method that sends raises `Undelivered`."""

    name: str

    @abstractmethod
    async def receive(self, request: Request) -> Response: ...

    @abstractmethod
    def reply(self, message: Message, public: bool) -> dict[str, Any]:
        """The body of an answer to a slash command, at once or through its reply URL."""

    @abstractmethod
    def post(self, channel: str, message: Message) -> str | None:
        """As the bot. Returns the new message's id, or None if there is no bot."""

    @abstractmethod
    def edit(self, channel: str, posted: str, message: Message) -> None: ...

    def stay_connected(self, stopped: threading.Event) -> None:  # noqa: B027
        """For a platform that is called, rather than calling."""


def send(url: str, body: dict[str, Any], method: str = "POST", token: str | None = None) -> bytes:
    """No error quotes the URL, since a reply URL lets anyone post."""
    if not url.startswith(("https://", "http://")):
        raise Undelivered("there is no URL to reply to", None)
    try:
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(url, msgspec.json.encode(body), headers, method=method)
        if token:
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        with urllib.request.urlopen(request, timeout=TIMEOUT) as response:
            return bytes(response.read())
    except urllib.error.HTTPError as error:
        raise Undelivered.of(error.code, error.headers["Retry-After"]) from None
    except (OSError, HTTPException) as error:
        raise Undelivered.unanswered(error) from None
    except ValueError:
        raise Undelivered("the URL is malformed", None) from None
