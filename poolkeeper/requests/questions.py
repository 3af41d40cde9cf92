"""Reads that need the pool's credentials. They run on a worker, so that a front door needs none."""

import inspect
import time
import uuid
from collections.abc import Callable
from typing import Any, Concatenate, get_type_hints

import msgspec
from msgspec import Raw, Struct

from poolkeeper import errors
from poolkeeper.engine.pool import Pool
from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import Fault, Refused, Trouble
from poolkeeper.values import span

PATIENCE = 180

QUESTIONS: dict[str, Callable[..., Any]] = {}


class Question(Struct):
    id: str
    name: str
    arguments: dict[str, Raw]


class Answer(Struct):
    value: Raw = Raw(b"null")
    trouble: str | None = None
    kind: str = Fault.__name__  # The class of the trouble, among those in `errors`.


def question[**P, T](function: Callable[Concatenate[Pool, P], T]) -> Callable[Concatenate[Pool, P], T]:
    """Offer a function whose arguments and result are JSON-shaped. It must change nothing on any host."""
    QUESTIONS[function.__name__] = function
    return function


def ask_worker[**P, T](
    ledger: Ledger, function: Callable[Concatenate[Pool, P], T], *args: P.args, **kwargs: P.kwargs
) -> T:
    bound = list(inspect.signature(function).bind(None, *args, **kwargs).arguments.items())[1:]
    asked = Question(uuid.uuid4().hex, function.__name__, {k: Raw(msgspec.json.encode(v)) for k, v in bound})
    deadline, workers = time.monotonic() + PATIENCE, None
    while time.monotonic() < deadline:
        # Ask again whenever a worker has come or gone, since it may have died with the question.
        if workers != (workers := [worker.name for worker in ledger.workers() if not worker.problem]):
            ledger.redis.rpush(key(ledger.pool, "questions"), msgspec.json.encode(asked))
        if reply := ledger.redis.blpop([key("answer", asked.id)], 2):
            answer = msgspec.json.decode(reply[1], type=Answer)
            if answer.trouble is not None:
                raise getattr(errors, answer.kind)(answer.trouble)
            value: T = msgspec.json.decode(answer.value, type=get_type_hints(function)["return"])
            return value
        if not workers:
            raise Refused(f"No worker for pool {ledger.pool} answered. Is one running?")
    raise Refused(f"Pool {ledger.pool} gave no answer in {span(PATIENCE)}. Ask about fewer hosts.")


def answer(pool: Pool, text: str) -> None:
    asked = msgspec.json.decode(text, type=Question)
    reply = Answer(trouble="The worker could not answer. Its log says why.")
    try:
        function = QUESTIONS[asked.name]
        types = get_type_hints(function)
        arguments = {
            name: msgspec.json.decode(raw, type=types[name]) for name, raw in asked.arguments.items()
        }
        reply = Answer(Raw(msgspec.json.encode(function(pool, **arguments))))
    except Trouble as trouble:
        kind = next(each for each in type(trouble).__mro__ if each.__module__ == errors.__name__)
        reply = Answer(trouble=str(trouble), kind=kind.__name__)
    finally:
        name = key("answer", asked.id)
        pool.ledger.redis.pipeline().rpush(name, msgspec.json.encode(reply)).expire(name, 60).execute()
