"""The Celery app. Each kind of step is a named task, and a ticket's steps are one chain."""

import os
import time
import warnings
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import structlog
from celery import Celery, Task, chain
from celery.exceptions import SecurityWarning
from celery.worker import state
from celery.worker.consumer import Consumer
from kombu.exceptions import OperationalError
from redis import RedisError

from poolkeeper.engine.execute.runner import run_step
from poolkeeper.engine.model.plan import Plan
from poolkeeper.engine.model.records import Ticket
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.step import STEPS
from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.ledger import SOCKET_TIMEOUT
from poolkeeper.errors import Refused

TASKS_AT_ONCE = 24
ANY_STEP = "Step"  # Carries a step that was not known at start-up, which Celery would otherwise drop.

log = structlog.get_logger()


class StepTask(Task):  # type: ignore[type-arg]
    """A message carries only a ticket's id and a step's number. The ledger says whether it still counts."""

    pool: Pool
    max_retries = None  # The step decides when to give up.

    def run(self, ticket_id: str, index: int) -> None:
        try:
            self.pool.require_own_hosts()
            ticket = run_step(self.pool, ticket_id, index)
        except Refused as refusal:
            log.error("this worker takes no step", why=str(refusal))
            ticket = None
        except RedisError as error:
            log.warning("Redis failed in mid-step, so the sweeper will hand it out again", error=str(error))
            ticket = None
        if ticket is None:
            self.request.chain = None
        elif ticket.step == index:
            # The message's own routing key will not do: older releases spelled the prefix into it.
            queue = self.app.conf.task_default_queue
            raise self.retry(countdown=max(0, (ticket.not_before or 0) - time.time()), queue=queue)


class FastReconnectConsumer(Consumer):
    """Celery's own waits up to 30 s between tries, so work would resume long after Redis is back."""

    def ensure_connected(self, conn: Any) -> Any:
        self.first_connection_attempt = False
        return conn.ensure_connection(interval_start=0.5, interval_step=0, callback=state.maybe_shutdown)


def task_name(step: str) -> str:
    return f"poolkeeper.{step}"


def make_app(pool: Pool, url: str) -> Celery:
    # Its warning against root is about pickle, and only JSON is accepted.
    warnings.simplefilter("ignore", SecurityWarning)
    for name in ("CELERY_BROKER_URL", "CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL"):
        os.environ.pop(name, None)  # Meant for another program, they would override the config.
    app = Celery("poolkeeper", set_as_current=True)
    app.set_default()
    app.conf.update(
        broker_url=broker_url(url),
        task_default_queue=f"{pool.name}:queue",
        accept_content=["json"],
        task_ignore_result=True,
        # Messages are acknowledged early and never redelivered: the ledger recovers what is lost.
        task_publish_retry=False,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        worker_timer_precision=0.05,
        broker_pool_limit=TASKS_AT_ONCE,
        broker_connection_retry_on_startup=True,
        worker_consumer=f"{__name__}:{FastReconnectConsumer.__name__}",
        broker_transport_options={
            "global_keyprefix": key(""),  # So that a Redis user can be confined to poolkeeper's keys.
            "ack_emulation": False,
            "priority_steps": [0],
            "max_retries": 0,
            "health_check_interval": 5,
            "socket_timeout": SOCKET_TIMEOUT,
            "socket_connect_timeout": SOCKET_TIMEOUT,
        },
    )
    for step in [*STEPS, ANY_STEP]:
        app.register_task(type(step, (StepTask,), {"name": task_name(step), "pool": pool})())
    return app


def broker_url(url: str) -> str:
    parts = urlsplit(url)
    query = dict(parse_qsl(parts.query))
    if parts.scheme == "unix":
        return f"redis+socket://{parts.netloc}{parts.path}?virtual_host={query.get('db', 0)}"
    # Of redis-py's options kombu takes only these, and left to itself it accepts any certificate.
    tls = {"ssl_cert_reqs": "required"} | {name: value for name, value in query.items() if "ssl_" in name}
    path = f"/{query['db']}" if "db" in query else parts.path
    return parts._replace(path=path, query=urlencode(tls) if parts.scheme == "rediss" else "").geturl()


def publish(app: Any, ticket: Ticket, plan: Plan) -> None:
    names = [task_name(step["step"]) for step in plan.stages[ticket.stage].steps]
    tasks = [name if name in app.tasks else task_name(ANY_STEP) for name in names]
    links = [
        app.signature(tasks[index], (ticket.id, index), immutable=True)
        for index in range(ticket.step, ticket.end)
    ]
    try:
        chain(*links, app=app).apply_async()
    except (OperationalError, RedisError, OSError) as error:
        log.warning("a chain was not published, so the sweeper will hand it out again", error=str(error))
