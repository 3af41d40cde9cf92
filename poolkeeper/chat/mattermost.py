"""Mattermost, by slash command. Editing a message takes a bot account, and buttons take a public URL."""

import hmac
from typing import Any
from urllib.parse import parse_qsl, quote

import msgspec
from fastapi import Request, Response
from fastapi.responses import JSONResponse
from msgspec import Struct
from starlette.concurrency import run_in_threadpool

from poolkeeper import sections
from poolkeeper.chat.messages import Message
from poolkeeper.chat.platform import IncomingCommand, Place, Platform, Undelivered, send
from poolkeeper.chat.reception import Reception
from poolkeeper.values import read_secret


class Context(Struct):
    """Mattermost sends no token with a press. It does keep a button's context from the people who see it."""

    command: str
    signature: str


class Press(Struct):
    user_id: str
    context: Context
    channel_id: str = ""
    trigger_id: str = ""


class Posted(Struct):
    id: str


class Mattermost(Platform):
    name = "mattermost"

    def __init__(self, settings: sections.Mattermost, public_url: str | None, reception: Reception) -> None:
        self.reception, self.token = reception, read_secret(settings.token_file)
        self.bot_token = read_secret(settings.bot_token_file) if settings.bot_token_file else None
        self.posts = settings.url and f"{settings.url.rstrip('/')}/api/v4/posts"
        self.own_url = public_url and f"{public_url.rstrip('/')}/chat/{self.name}"

    async def receive(self, request: Request) -> Response:
        pressed = request.headers.get("content-type", "").startswith("application/json")
        answer = await run_in_threadpool(self.on_button if pressed else self.on_command, await request.body())
        return Response(status_code=401) if answer is None else JSONResponse(answer)

    def on_command(self, body: bytes) -> dict[str, Any] | None:
        form = dict(parse_qsl(body.decode(errors="replace")))
        if not hmac.compare_digest(form.get("token", "").encode(), self.token.encode()):
            return None
        user, text, trigger, channel, url = (
            form.get(name, "") for name in ("user_id", "text", "trigger_id", "channel_id", "response_url")
        )
        answer = self.reception.take(
            self, IncomingCommand(self.name, user, text, trigger, Place(channel, url))
        )
        return self.reply(answer, public=False) if answer else {}

    def on_button(self, body: bytes) -> dict[str, Any] | None:
        try:
            press = msgspec.json.decode(body, type=Press)
        except ValueError, RecursionError:
            return None
        command = press.context.command
        if not hmac.compare_digest(press.context.signature.encode(), self.sign(command).encode()):
            return None
        # A press has no reply URL, so its answer is waited for. Buttons only steer, which is quick.
        answer = self.reception.answer(
            IncomingCommand(self.name, press.user_id, command, press.trigger_id, Place(press.channel_id, ""))
        )
        return {"ephemeral_text": as_code(answer), "skip_slack_parsing": True} if answer else {}

    def sign(self, command: str) -> str:
        return hmac.new(self.token.encode(), command.encode(), "sha256").hexdigest()

    def attachments(self, message: Message) -> list[dict[str, Any]]:
        actions = [
            {
                "id": command.split()[0],
                "type": "button",
                "name": label,
                "integration": {"url": self.own_url, "context": Context(command, self.sign(command))},
            }
            for label, command in message.buttons
        ]
        return [msgspec.to_builtins({"actions": actions})] if actions and self.own_url else []

    def text(self, message: Message) -> str:
        typed = " | ".join(button.command for button in message.buttons)
        return as_code(message) + (f"\nTo answer: `{typed}`" if typed and not self.own_url else "")

    def reply(self, message: Message, public: bool) -> dict[str, Any]:
        return {
            "response_type": "in_channel" if public else "ephemeral",
            "text": self.text(message),
            "attachments": self.attachments(message),
            "skip_slack_parsing": True,  # It would turn <!channel> into a mention.
        }

    def content(self, message: Message) -> dict[str, Any]:
        return {"message": self.text(message), "props": {"attachments": self.attachments(message)}}

    def post(self, channel: str, message: Message) -> str | None:
        if not self.posts:
            return None
        answer = send(self.posts, self.content(message) | {"channel_id": channel}, token=self.bot_token)
        try:
            return msgspec.json.decode(answer, type=Posted).id
        except ValueError:
            raise Undelivered("chat.mattermost.url does not answer as Mattermost does", None) from None

    def edit(self, channel: str, posted: str, message: Message) -> None:
        send(f"{self.posts}/{quote(posted, safe='')}/patch", self.content(message), "PUT", self.bot_token)


def as_code(message: Message) -> str:
    return "\n".join(["```", *message.safe_lines(), "```"])
