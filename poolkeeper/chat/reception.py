"""Takes each delivery once, finds who sent it, and answers before the platform gives up."""

import time
from concurrent.futures import Future, ThreadPoolExecutor, wait

import structlog
from redis import RedisError

from poolkeeper.chat import commands
from poolkeeper.chat.messages import Message
from poolkeeper.chat.platform import IncomingCommand, Place, Platform, Undelivered, send
from poolkeeper.chat.requesting import Visit
from poolkeeper.engine.store.keys import key
from poolkeeper.errors import Forbidden, Trouble
from poolkeeper.requests.handlers import RequestHandlers
from poolkeeper.requests.rights import Caller

PATIENCE = 1.5  # Of the platforms' three seconds.
CLERKS = 200  # So many that reads which wait on a silent pool cannot hold up a cancel.
TRIES, LONGEST_PAUSE = 3, 30
REMEMBERED = 40 * 86400

log = structlog.get_logger()


class Reception:
    def __init__(self, handlers: RequestHandlers) -> None:
        self.handlers = handlers
        self.clerks = ThreadPoolExecutor(CLERKS, "chat")
        self.in_hand: set[Future[Message | None]] = set()

    def take(
        self, platform: Platform, delivery: IncomingCommand, patience: float = PATIENCE
    ) -> Message | None:
        """The answer, or a word that it will follow by the reply URL. None for a repeated delivery."""
        answering = self.clerks.submit(self.answer, delivery)
        self.in_hand.add(answering)
        answering.add_done_callback(self.in_hand.discard)
        # The more threads are at work, the longer the acknowledgement takes to get out.
        if patience and wait([answering], patience / max(1, len(self.in_hand))).done:
            return answering.result()
        answering.add_done_callback(
            lambda answered: self.clerks.submit(follow_up, platform, delivery.place, answered.result())
        )
        return Message(["Working on it…"])

    def answer(self, delivery: IncomingCommand) -> Message | None:
        try:
            caller, digest = self.identify(delivery), delivery.digest
            if not self.handlers.ledger.redis.set(key("chat", "seen", digest), 1, nx=True, ex=REMEMBERED):
                return None
            return commands.obey(Visit(self.handlers, delivery, caller, once=f"chat:{digest}"))
        except Trouble as trouble:
            return Message([str(trouble)])
        except RedisError as error:
            log.warning("Redis does not work", error=str(error))
            return Message(["Redis does not work just now. Look at `runs` before you try again."])
        except Exception:
            log.exception("a chat command crashed", platform=delivery.platform)
            return Message(["That went wrong. The server's log says why."])

    def identify(self, delivery: IncomingCommand) -> Caller:
        config, platform, user = self.handlers.config, delivery.platform, delivery.user
        names = [name for name, person in config.people.items() if user and getattr(person, platform) == user]
        if len(names) != 1:
            log.warning("a chat command from a stranger was refused", platform=platform, user=user)
            whose = "several people" if names else "nobody"
            raise Forbidden(f"Your {platform} id, {user}, belongs to {whose} in poolkeeper's config.")
        return Caller.person(config, names[0], platform)


def follow_up(platform: Platform, place: Place, answer: Message | None) -> None:
    if answer is None:
        return
    for tries_left in reversed(range(TRIES)):
        try:
            send(place.reply_url, platform.reply(answer, public=False))
            return
        except Undelivered as error:
            if error.pause is None or not tries_left:
                log.warning("an answer was not delivered", platform=platform.name, why=str(error))
                return
            time.sleep(min(LONGEST_PAUSE, error.pause))
