"""Slack, by signed HTTP or by Socket Mode."""

import html
import re
import threading
from http.client import HTTPException
from typing import Any

import structlog
from fastapi import Request, Response
from slack_bolt import Ack, App
from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_bolt.adapter.starlette.handler import to_bolt_request, to_starlette_response
from slack_bolt.authorization import AuthorizeResult
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.signature import SignatureVerifier
from starlette.concurrency import run_in_threadpool

from poolkeeper import sections
from poolkeeper.chat.messages import Message
from poolkeeper.chat.platform import TIMEOUT, IncomingCommand, Place, Platform, Undelivered
from poolkeeper.chat.reception import Reception
from poolkeeper.values import read_secret

LONGEST_BLOCK = 2900
RECONNECT_AFTER = 10
ANY = re.compile("")
# Slack's own trouble, which it reports inside a 200.
PASSING_ERRORS = {
    "external_channel_migrating",
    "fatal_error",
    "internal_error",
    "org_login_required",
    "ratelimited",
    "request_timeout",
    "service_unavailable",
    "team_added_to_org",
    "update_failed",
}

log = structlog.get_logger()


class Slack(Platform):
    name = "slack"

    def __init__(self, settings: sections.Slack, reception: Reception) -> None:
        self.reception, api = reception, settings.api_url.rstrip("/") + "/"
        self.bot = WebClient(read_secret(settings.bot_token_file), api, TIMEOUT, retry_handlers=[])
        self.app_token = settings.app_token_file and read_secret(settings.app_token_file)
        secret = settings.signing_secret_file and read_secret(settings.signing_secret_file)
        self.verifier = SignatureVerifier(secret) if secret else None
        self.app = App(
            name="poolkeeper",
            client=WebClient(base_url=api, timeout=TIMEOUT),
            # Left to itself, Bolt would ask Slack about the bot before it acknowledged a command.
            authorize=lambda: AuthorizeResult(enterprise_id=None, team_id=None),
            request_verification_enabled=False,  # `receive` does it, before the body is parsed.
            ignoring_self_events_enabled=False,
            process_before_response=True,
        )
        self.app.command(ANY)(self.on_command)
        self.app.block_action(ANY)(self.on_button)

    async def receive(self, request: Request) -> Response:
        body = await request.body()
        if self.verifier and b"ssl_check=1" in body.split(b"&"):
            return Response()  # Slack tries the certificate now and then, and does not sign that.
        if not (self.verifier and self.verifier.is_valid_request(body, request.headers)):
            return Response(status_code=401)
        return to_starlette_response(
            await run_in_threadpool(self.app.dispatch, to_bolt_request(request, body))
        )

    def stay_connected(self, stopped: threading.Event) -> None:
        if not self.app_token:
            return
        handler = SocketModeHandler(self.app, self.app_token, concurrency=40)
        while not stopped.is_set():
            try:
                handler.connect()  # type: ignore[no-untyped-call]
                stopped.wait()  # Once connected, it reconnects by itself.
            except (SlackClientError, OSError, HTTPException) as error:
                log.warning("Socket Mode cannot connect to Slack", why=str(undelivered(error)))
                stopped.wait(RECONNECT_AFTER)
        handler.close()  # type: ignore[no-untyped-call]

    def on_command(self, ack: Ack, body: dict[str, Any]) -> None:
        text = re.sub("&(amp|lt|gt);", lambda entity: html.unescape(entity[0]), body.get("text", ""))
        answer = self.reception.take(self, self.delivery(body, body["user_id"], body["channel_id"], text))
        ack(self.reply(answer, public=False) if answer else "")

    def on_button(self, ack: Ack, body: dict[str, Any], action: dict[str, Any]) -> None:
        """Slack shows nothing of a button's acknowledgement, so the answer always follows."""
        channel = (body.get("channel") or {}).get("id", "")
        self.reception.take(
            self, self.delivery(body, body["user"]["id"], channel, action["value"]), patience=0
        )
        ack()

    def delivery(self, body: dict[str, Any], user: str, channel: str, text: str) -> IncomingCommand:
        return IncomingCommand(
            self.name, user, text, body.get("trigger_id", ""), Place(channel, body.get("response_url", ""))
        )

    def reply(self, message: Message, public: bool) -> dict[str, Any]:
        return content(message) | {
            "response_type": "in_channel" if public else "ephemeral",
            "replace_original": False,
        }

    def post(self, channel: str, message: Message) -> str:
        return self.call("chat.postMessage", message, channel=channel, unfurl_links=False, unfurl_media=False)

    def edit(self, channel: str, posted: str, message: Message) -> None:
        self.call("chat.update", message, channel=channel, ts=posted)

    def call(self, method: str, message: Message, **where: object) -> str:
        try:
            return str(self.bot.api_call(method, json=content(message) | where).get("ts", ""))
        except (SlackClientError, OSError, HTTPException) as error:
            raise undelivered(error) from None


def undelivered(error: Exception) -> Undelivered:
    if not isinstance(error, SlackApiError):
        return Undelivered.unanswered(error)
    response, why = error.response, str(error.response.get("error", ""))[:100]
    headers = {name.lower(): value for name, value in response.headers.items()}
    return Undelivered.of(
        503 if why in PASSING_ERRORS else response.status_code, headers.get("retry-after"), why
    )


def content(message: Message) -> dict[str, Any]:
    lines, parts = message.safe_lines(lambda line: html.escape(line, quote=False)), [""]
    for line in lines:
        if len(parts[-1]) + len(line) > LONGEST_BLOCK:
            parts.append("")
        parts[-1] += f"{line}\n"
    blocks: list[dict[str, Any]] = [
        {"type": "section", "text": {"type": "mrkdwn", "text": f"```\n{part}```", "verbatim": True}}
        for part in parts
    ]
    buttons = [
        {
            "type": "button",
            "action_id": command.split()[0],
            "text": {"type": "plain_text", "text": label},
            "value": command,
        }
        for label, command in message.buttons
    ]
    if buttons:
        blocks.append({"type": "actions", "elements": buttons})
    return {"text": f"`{lines[0]}`", "blocks": blocks, "parse": "none"}
