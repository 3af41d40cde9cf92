"""Local stand-ins for Slack, Mattermost and a webhook, written from the platforms' published protocols."""

import hashlib
import hmac
import json
import queue
import secrets
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import httpx
from slack_sdk.errors import SlackObjectFormationError
from slack_sdk.models.blocks import Block
from websockets import ConnectionClosed
from websockets.sync.server import serve

from sandbox import until

PATIENCE = 90


class Endpoint:
    """Records what it is sent. `trouble` holds answers to give first, as (status, headers, body).

    `reply_trouble` is the same for reply URLs.
    """

    def __init__(self):
        self.calls, self.trouble, self.reply_trouble = [], [], []
        endpoint = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                body = json.loads(raw) if raw.startswith(b"{") else {}
                status, headers, answer = endpoint.take(self.path, body, self.headers.get("Authorization"))
                self.send_response(status)
                for name, value in {"Content-Type": "application/json", **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

            do_PUT = do_POST

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.05], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def take(self, path, body, authorization):
        trouble = self.reply_trouble if path.startswith("/reply/") else self.trouble
        answer = trouble.pop(0) if trouble else self.answer(path, body, authorization)
        self.calls.append((time.monotonic(), path, answer[0], body))
        return answer

    def answer(self, path, body, authorization):
        return 200, {}, {}


class Chat(Endpoint):
    """`channel` holds what everyone sees, as it now stands. `poolkeeper` is the URL of the server."""

    def __init__(self):
        super().__init__()
        self.secret, self.bot_token = secrets.token_hex(16), "xoxb-" + secrets.token_hex(16)
        self.channel, self.replies, self.poolkeeper = {}, {}, ""
        self.slowest = 0.0  # The longest wait for an acknowledgement.
        self.client = httpx.Client(timeout=PATIENCE, trust_env=False, headers={"Connection": "close"})

    def reply_url(self):
        self.replies[path := f"/reply/{secrets.token_hex(8)}"] = []
        return self.url + path

    def answer(self, path, body, authorization):
        if path not in self.replies:
            return self.api(path, body, authorization)
        if len(self.replies[path]) == 5:
            return 404, {}, "used_url"
        if fault := self.fault_in(body):
            return 400, {}, fault
        self.replies[path].append(body)
        if body.get("response_type") == "in_channel":
            self.channel[secrets.token_hex(8)] = body
        return 200, {}, {}

    def command(self, user, text):
        fields = {
            "command": "/poolkeeper",
            "user_id": user,
            "user_name": "ada",
            "channel_id": "C1",
            "team_id": "T1",
        }
        return fields | {"text": text, "trigger_id": secrets.token_hex(8), "response_url": self.reply_url()}

    def say(self, user, text):
        """Give a slash command, and return the private answer, however it comes."""
        command, began = self.command(user, text), time.monotonic()
        answer = self.deliver(command)
        self.slowest = max(self.slowest, time.monotonic() - began)
        assert not self.fault_in(answer), self.fault_in(answer)
        return self.later_answer(command) if "Working on it" in self.text(answer) else answer

    def later_answer(self, delivery):
        replies = self.replies[delivery["response_url"].removeprefix(self.url)]
        return until(
            lambda: [r for r in replies if r["response_type"] == "ephemeral"], PATIENCE, "an answer"
        )[0]

    def shown(self, *words):
        """Wait for a message in the channel that has all these words."""

        def found():
            return [m for m in list(self.channel.values()) if all(word in self.text(m) for word in words)]

        return until(found, PATIENCE, f"a message with {words}")[-1]

    def deliver(self, payload):
        response = self.send(payload).raise_for_status()
        return response.json() if response.content else {}

    def post(self, path, **request):
        return self.client.post(self.poolkeeper + path, **request)


class Slack(Chat):
    def __init__(self):
        super().__init__()
        self.app_token, self.socket_mode = "xapp-" + secrets.token_hex(16), False
        self.connections, self.acknowledgements = [], queue.Queue()
        self.sockets = serve(self.converse, "127.0.0.1", 0)
        threading.Thread(target=self.sockets.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.sockets.shutdown()
        super().__exit__()

    def config(self, folder):
        name, secret = ("app_token", self.app_token) if self.socket_mode else ("signing_secret", self.secret)
        (folder / "slack.secret").write_text(f"{secret}\n")
        (folder / "slack.token").write_text(f"\ufeff{self.bot_token}\r\n")
        files = f'{name}_file = "slack.secret"\nbot_token_file = "slack.token"\n'
        return f'[chat.slack]\n{files}api_url = "{self.url}"\n'

    def converse(self, connection):
        connection.send(json.dumps({"type": "hello"}))
        self.connections.append(connection)
        with suppress(ConnectionClosed):
            for message in connection:
                self.acknowledgements.put(json.loads(message))

    def api(self, path, body, authorization):
        opening = path == "/apps.connections.open"
        if authorization != f"Bearer {self.app_token if opening else self.bot_token}":
            return 200, {}, {"ok": False, "error": "invalid_auth"}
        if opening:
            return (
                200,
                {},
                {"ok": True, "url": f"ws://127.0.0.1:{self.sockets.socket.getsockname()[1]}/link?t=1"},
            )
        if fault := self.fault_in(body):
            return 200, {}, {"ok": False, "error": fault}
        if path != "/chat.postMessage" and (path != "/chat.update" or body["ts"] not in self.channel):
            return 200, {}, {"ok": False, "error": "message_not_found"}
        self.channel[stamp := body.get("ts", f"{time.time():.6f}")] = body
        return 200, {}, {"ok": True, "channel": body["channel"], "ts": stamp}

    @staticmethod
    def fault_in(message):
        """The limits on text and on all blocks together are not in Slack's docs, but in its bug trackers."""
        blocks = message["blocks"]
        ids = [each["action_id"] for block in blocks for each in block.get("elements", [])]
        try:
            for block in Block.parse_all(blocks):
                block.to_dict()
        except SlackObjectFormationError:
            return "invalid_blocks"
        if len(blocks) > 50 or len(set(ids)) < len(ids):
            return "invalid_blocks"
        if len(json.dumps(blocks, ensure_ascii=False).encode()) > 12_000:
            return "msg_blocks_too_long"
        return "msg_too_long" * (len(message["text"]) > 4000)

    def send(self, payload, secret=None, age=0):
        body = urlencode(payload if "command" in payload else {"payload": json.dumps(payload)})
        stamp = str(int(time.time() - age))
        signed = hmac.new((secret or self.secret).encode(), f"v0:{stamp}:{body}".encode(), hashlib.sha256)
        headers = {
            "Content-Type": "application/x-www-form-urlencoded",
            "X-Slack-Request-Timestamp": stamp,
            "X-Slack-Signature": f"v0={signed.hexdigest()}",
        }
        return self.post("/chat/slack", content=body, headers=headers)

    def deliver(self, payload):
        if not self.socket_mode:
            return super().deliver(payload)
        kind, envelope = "slash_commands" if "command" in payload else "interactive", secrets.token_hex(8)
        connection = until(lambda: self.connections, PATIENCE, "Socket Mode to connect")[-1]
        connection.send(json.dumps({"type": kind, "envelope_id": envelope, "payload": payload}))
        acknowledgement = self.acknowledgements.get(timeout=PATIENCE)
        assert acknowledgement["envelope_id"] == envelope
        return acknowledgement.get("payload", {})

    def command(self, user, text):
        return super().command(user, text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;"))

    def text(self, message):
        return "".join(block["text"]["text"] for block in message.get("blocks", []) if "text" in block)

    def buttons(self, message):
        return {
            each["text"]["text"]: each for block in message["blocks"] for each in block.get("elements", [])
        }

    def press(self, user, message, label):
        press = {
            "type": "block_actions",
            "user": {"id": user},
            "team": {"id": "T1"},
            "channel": {"id": "C1"},
            "trigger_id": secrets.token_hex(8),
            "response_url": self.reply_url(),
            "actions": [self.buttons(message)[label] | {"block_id": "b"}],
        }
        self.deliver(press)
        return self.later_answer(press)


class Mattermost(Chat):
    has_bot = allows_edits = True

    def config(self, folder):
        (folder / "mattermost.token").write_text(self.secret)
        (folder / "mattermost.bot").write_text(self.bot_token)
        bot = f'url = "{self.url}"\nbot_token_file = "mattermost.bot"\n'
        buttons = '[server]\npublic_url = "https://poolkeeper.test"\n'
        return '[chat.mattermost]\ntoken_file = "mattermost.token"\n' + (bot + buttons) * self.has_bot

    def api(self, path, body, authorization):
        if authorization != f"Bearer {self.bot_token}":
            return 401, {}, {}
        if fault := self.fault_in(body):
            return 400, {}, {"id": fault}
        if path == "/api/v4/posts" and body["channel_id"]:
            self.channel[post := secrets.token_hex(13)] = body
            return 201, {}, {"id": post}
        if (post := path.removeprefix("/api/v4/posts/").removesuffix("/patch")) not in self.channel:
            return 404, {}, {}
        if not self.allows_edits:
            return 400, {}, {"id": "api.post.update_post.permissions_time_limit.app_error"}
        self.channel[post] = body
        return 200, {}, {"id": post}

    def fault_in(self, message):
        """Stricter than the server for now, which only warns of some buttons that it calls invalid."""
        for button in self.buttons(message).values():
            if not (
                button.get("type") == "button" and button["id"].isalnum() and button["integration"]["url"]
            ):
                return "invalid action"
        return "message too long" * (len(self.text(message)) > 16383)

    def send(self, payload, secret=None):
        token = secret or self.secret
        if "context" in payload:
            return self.post("/chat/mattermost", json=payload)
        return self.post(
            "/chat/mattermost", data=payload | {"token": token}, headers={"Authorization": f"Token {token}"}
        )

    def text(self, message):
        return message.get("text") or message.get("message") or message.get("ephemeral_text") or ""

    def buttons(self, message):
        attachments = message.get("props", message)["attachments"]
        return {action["name"]: action for each in attachments for action in each["actions"]}

    def press(self, user, message, label):
        button = self.buttons(message)[label]
        assert button["integration"]["url"] == "https://poolkeeper.test/chat/mattermost"
        context = button["integration"]["context"]
        return self.deliver(
            {"user_id": user, "channel_id": "C1", "trigger_id": secrets.token_hex(8), "context": context}
        )


def told(endpoint, text):
    def lines():
        bodies = [body["message"] for _, _, status, body in endpoint.calls if status == 200]
        return [line for body in bodies for line in body.splitlines() if text in line]

    return until(lines, PATIENCE, f"a notification that says {text}")
