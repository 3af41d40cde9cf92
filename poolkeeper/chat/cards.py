"""A card is the one message in a channel that shows a run. Cards outlive the server that made them."""

import hashlib
import threading
import time

import msgspec
import structlog
from msgspec import Struct

from poolkeeper.chat.messages import Message, about_run
from poolkeeper.chat.platform import Place, Platform, Undelivered, send
from poolkeeper.engine.model.run import Run
from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import NotFound
from poolkeeper.requests.handlers import RequestHandlers

SPACING = 1.2  # Slack allows 50 edits a minute.
LONGEST_TURN = 30
POLL = 0.3
REST = 20  # Times the CPU time of a turn, since every card is drawn to see whether it has changed.
RETRIED_WITHIN = 86400

log = structlog.get_logger()


class Card(Struct):
    """`posted` is the bot's message. Where that cannot be kept up, each `milestone` gets one of its own."""

    run: int
    place: Place
    posted: str | None = None
    botless: bool = False
    shown: str = ""
    milestone: str = ""
    tried: float = 0
    uneditable: bool = False

    @property
    def live(self) -> bool:
        return not (self.uneditable or self.botless)

    def fall_back(self) -> None:
        """From edits to new posts, from those to the reply URL, and from that to silence."""
        if self.posted:
            self.uneditable = True
        elif not self.botless:
            self.botless = True
        else:
            self.place.reply_url = ""
        self.posted, self.milestone = None, ""


def add(ledger: Ledger, platform: str, run: int, place: Place) -> None:
    ledger.redis.hsetnx(key("chat", platform, "cards"), run, msgspec.json.encode(Card(run, place)))


def milestone(run: Run) -> str:
    return run.state if run.settled or run.state == "awaiting-approval" else "under way"


class Cards:
    def __init__(self, handlers: RequestHandlers, platform: Platform) -> None:
        self.handlers, self.platform = handlers, platform
        self.key, self.turn = key("chat", platform.name, "cards"), key("chat", platform.name, "turn")

    def keep_current(self, stopped: threading.Event) -> None:
        while not stopped.wait(POLL):
            try:
                self.take_turn()
            except Exception:
                log.exception("chat messages could not be updated", platform=self.platform.name)
                stopped.wait(5)

    def take_turn(self) -> None:
        """One message at most. The turn is in Redis, so that several servers share one rate limit."""
        ledger, pause, began = self.handlers.ledger, SPACING, time.thread_time()
        if not (ledger.redis.exists(self.key) and ledger.redis.set(self.turn, 1, nx=True, ex=LONGEST_TURN)):
            return
        try:
            cards = [msgspec.json.decode(text, type=Card) for text in ledger.redis.hvals(self.key)]
            any(self.refresh(ledger, card) for card in sorted(cards, key=lambda card: card.tried))
        except Undelivered as error:
            log.warning("a chat message must wait", platform=self.platform.name, why=str(error))
            pause = max(pause, error.pause or 0)
        finally:
            pause = max(pause, min(LONGEST_TURN, REST * (time.thread_time() - began)))
            ledger.redis.set(self.turn, 1, px=int(pause * 1000))

    def refresh(self, ledger: Ledger, card: Card) -> bool:
        """Returns whether it called the platform."""
        try:
            run = ledger.run(card.run)
        except NotFound:
            ledger.redis.hdel(self.key, card.run)
            return False
        message = about_run(ledger, run)
        digest = hashlib.sha256(msgspec.json.encode(message)).hexdigest()
        is_news = card.shown != digest if card.live else card.milestone != milestone(run)
        # A run that failed may be retried, and its card then goes on.
        over = run.ended and time.time() > run.ended + RETRIED_WITHIN * (run.state == "failed")
        if (card.botless and not card.place.replies_left) or (over and not is_news):
            ledger.redis.hdel(self.key, card.run)
            return False
        if is_news:
            card.tried = time.time()
            try:
                self.show(card, message, final=run.settled)
                card.shown, card.milestone = digest, milestone(run)
            except Undelivered as error:
                if error.pause is not None:
                    raise
                log.warning("chat refused a message", platform=self.platform.name, run=run.id, why=str(error))
                card.fall_back()
            finally:
                ledger.redis.hset(self.key, card.run, msgspec.json.encode(card))
        return is_news

    def show(self, card: Card, message: Message, final: bool) -> None:
        place, hint = card.place, f"This message is not kept up to date. For news: show {card.run}"
        snapshot = message if final else Message([*message.lines, hint], message.buttons)
        if card.posted:
            self.platform.edit(place.channel, card.posted, message)
        elif not card.botless:
            posted = self.platform.post(place.channel, message if card.live else snapshot)
            card.posted, card.botless = posted if card.live else None, posted is None
        if card.botless and place.replies_left:
            send(place.reply_url, self.platform.reply(snapshot, public=True))
            place.replies += 1
