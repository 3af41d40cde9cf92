"""One worker process for one pool."""

import gc
import os
import secrets
import socket
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from time import sleep

import structlog
from celery.worker import state
from redis import RedisError, ResponseError

from poolkeeper import logs
from poolkeeper.config import ConfigFile
from poolkeeper.engine.model.records import Event, Presence
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.store.keys import FORMAT, key
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import Denied, Refused
from poolkeeper.requests import catalogue, questions
from poolkeeper.workers.app import TASKS_AT_ONCE, make_app, publish
from poolkeeper.workers.authority import lack_of_access
from poolkeeper.workers.clock import Clock
from poolkeeper.workers.given_back import AfterHookStarter
from poolkeeper.workers.loop import Loop, forever
from poolkeeper.workers.meter import Meter
from poolkeeper.workers.notifier import Notifier
from poolkeeper.workers.owner_mailer import OwnerMailer
from poolkeeper.workers.rule_keeper import RuleKeeper
from poolkeeper.workers.silencer import Silencer
from poolkeeper.workers.undoing import Undoer

HEARTBEAT = 1.0
PROVE_AGAIN = 60
NEVER = -1

log = structlog.get_logger()


def log_event(event: Event) -> None:
    if event.kind != "confirmed":
        for host in event.hosts or [""]:
            log.info(event.text, kind=event.kind, run=event.run, host=host or None, step=event.step or None)


def serve(config: ConfigFile, name: str, url: str, make_pool: Callable[[ConfigFile, Ledger], Pool]) -> None:
    logs.configure()
    Worker(make_pool(config, Ledger(url, name, on_event=log_event)), url).serve()


class Worker:
    def __init__(self, pool: Pool, url: str) -> None:
        self.pool, self.url, self.ledger = pool, url, pool.ledger
        config = pool.config
        self.presence = Presence(
            name=f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(2)}",
            machine=socket.getfqdn().lower(),
            starts_at_boot=config.worker_starts_at_boot and config.redis_url is not None,
            format=FORMAT,
        )
        self.answering = ThreadPoolExecutor(8)

    def serve(self) -> None:
        catalogue.load(self.pool.config)
        self.await_access()
        app = make_app(self.pool, self.url)
        # Before any thread starts, since Celery's late imports can deadlock between two of them.
        # Threads, since steps wait on other processes. The bindings run in children of their own.
        celery_worker = app.Worker(
            hostname=self.presence.name.replace(":", "-"),
            pool_cls="threads",
            concurrency=TASKS_AT_ONCE,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
            quiet=True,
        )
        forever("heartbeat", self.beat)
        forever("questions", self.take_question)
        forever("authority", self.stay_authorized)
        forever("ledger", self.stay_with_ledger)
        forever("redis file", self.renew_redis_file)
        Loop(self.pool, self.presence.name, partial(publish, app)).start()
        self.start_duties()
        gc.freeze()  # What is loaded by now stays, so it need not be searched for garbage.
        log.info("working", pool=self.pool.name, worker=self.presence.name)
        celery_worker.start()
        with suppress(RedisError):
            self.ledger.withdraw(self.presence.name)
        os._exit(0)  # Its other threads hold nothing that the ledger would not recover.

    def start_duties(self) -> None:
        """Each falls to the holder of the loop's lease."""
        notifier = Notifier(self.pool, self.presence.name)
        forever("clock", Clock(self.pool, self.presence.name).tick)
        forever("given back", AfterHookStarter(self.pool, self.presence.name).tick)
        forever("undoer", Undoer(self.pool, self.presence.name).tick)
        forever("rules", RuleKeeper(self.pool, self.presence.name).tick)
        forever("silencer", Silencer(self.pool, self.presence.name).tick)
        forever("notifier", notifier.tick)
        forever("tokens", notifier.look_for_expiring_tokens)
        forever("long waits", notifier.look_for_long_waits)
        forever("owner mailer", OwnerMailer(self.pool, self.presence.name).tick)
        forever("meter", Meter(self.pool, self.presence.name).tick)

    def await_access(self) -> None:
        while True:
            try:
                self.ledger.site  # noqa: B018
                if (trouble := lack_of_access(self.pool)) is None:
                    self.presence.problem, self.presence.denied = "", False
                    return
                if str(trouble) != self.presence.problem:
                    log.error("this worker takes no work", pool=self.pool.name, why=str(trouble))
                self.presence.problem, self.presence.denied = str(trouble), isinstance(trouble, Denied)
                self.beat()
            except RedisError as error:
                log.warning("Redis does not answer", error=str(error))
            sleep(HEARTBEAT)

    def stay_authorized(self) -> None:
        sleep(PROVE_AGAIN)
        if isinstance(denial := lack_of_access(self.pool), Denied):
            self.start_afresh(f"it has lost its access: {denial}")

    def stay_with_ledger(self) -> float:
        """Run numbers start again in a ledger that was lost, and a newer release may convert one."""
        try:
            if self.ledger.stored_site() != self.ledger.site:
                self.start_afresh("the ledger is not the one that it began with")
            self.pool.require_own_hosts()  # Its config may have been edited.
        except Refused as refusal:
            self.start_afresh(str(refusal))
        return HEARTBEAT

    def renew_redis_file(self) -> float:
        """Once after each start of Redis, which may have loaded a file that was torn in mid-transaction.

        It leaves that transaction open, and its next start would apply half of it, or drop later writes.
        """
        with suppress(ResponseError):  # It is being rewritten already, or this Redis does not allow it.
            facts = self.ledger.redis.info("persistence")
            if facts.get("aof_enabled") and facts.get("aof_last_rewrite_time_sec") == NEVER:
                self.ledger.redis.bgrewriteaof()
        return HEARTBEAT

    def start_afresh(self, why: str) -> None:
        log.error("this worker starts afresh", why=why)
        self.ledger.withdraw(self.presence.name)
        os.execv(sys.executable, sys.orig_argv)

    def beat(self) -> float:
        # Not the retries that wait for their time: a stepped clock can put that hours off.
        in_hand = (each for each in list(state.requests.values()) if each in state.reserved_requests)
        self.presence.tickets = [request.args[0] for request in in_hand]
        self.presence.beats += 1
        self.ledger.announce(self.presence)
        return HEARTBEAT

    def take_question(self) -> None:
        if asked := self.ledger.redis.blpop([key(self.pool.name, "questions")], 2):
            self.answering.submit(self.answer, asked[1])

    def answer(self, text: str) -> None:
        try:
            questions.answer(self.pool, text)
        except Exception:
            log.exception("a question could not be answered")
