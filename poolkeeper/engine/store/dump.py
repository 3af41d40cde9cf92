"""A ledger as the Redis commands that would make it again."""

from collections.abc import Iterable, Iterator
from itertools import batched, chain
from typing import Any

from poolkeeper.engine.store.keys import TRANSIENT, key, matching

type Command = list[str]
type Kinds = dict[str, str]

VERBS = {"SET", "HSET", "SADD", "RPUSH", "ZADD", "XADD", "PEXPIREAT"}
PAGE = 1000


def commands(redis: Any, left_out: Iterable[str] = TRANSIENT) -> Iterator[Command]:
    """The ledger at one moment, while workers go on. History is read afterwards, so that they never wait."""
    ended = ended_runs(redis)
    while True:
        present, history = keys_apart(redis, ended, left_out)
        moment = redis.pipeline()
        moment.xrevrange(key("events"), count=1)
        for name, kind in present.items():
            read(moment, name, kind)
        last_event, *stored = moment.execute()
        # A key that was made meanwhile is not among those read, though the others may count on it.
        if keys_apart(redis, ended, left_out)[0] == present:
            break
    yield from to_make(present, stored)
    for page in batched(history.items(), 20, strict=False):
        pipeline = redis.pipeline(transaction=False)
        for name, kind in page:
            read(pipeline, name, kind)
        yield from to_make(dict(page), pipeline.execute())
    if last_event:
        yield from events_up_to(redis, last_event[0][0])


def load(redis: Any, dumped: Iterable[Command]) -> None:
    for page in batched(dumped, PAGE, strict=False):
        pipeline = redis.pipeline(transaction=False)
        for command in page:
            pipeline.execute_command(*command)
        pipeline.execute()


def names(redis: Any) -> list[str]:
    return sorted(set(redis.scan_iter(key("*"), count=PAGE)))


def ended_runs(redis: Any) -> set[str]:
    unended = (redis.smembers(name) for name in redis.scan_iter(key("*", "open"), count=PAGE, _type="set"))
    return set(redis.hkeys(key("runs"))).difference(*unended)


def keys_apart(redis: Any, ended: set[str], left_out: Iterable[str]) -> tuple[Kinds, Kinds]:
    """The type of each key: those that may be changing, and those of the runs that have ended."""
    unwanted = matching([*left_out, "events"])
    wanted = [name for name in names(redis) if not unwanted.fullmatch(name)]
    pipeline = redis.pipeline(transaction=False)
    for name in wanted:
        pipeline.type(name)
    present, history = {}, {}
    for name, kind in zip(wanted, pipeline.execute(), strict=True):
        if name.startswith(key("run", "")) and name.split(":")[2] in ended:
            history[name] = kind
        else:
            present[name] = kind
    return present, history


def read(pipeline: Any, name: str, kind: str) -> None:
    match kind:
        case "hash":
            pipeline.hgetall(name)
        case "set":
            pipeline.smembers(name)
        case "list":
            pipeline.lrange(name, 0, -1)
        case "zset":
            pipeline.zrange(name, 0, -1, withscores=True)
        case "stream":
            pipeline.xrange(name)
        case _:
            pipeline.get(name)
    pipeline.pttl(name)
    pipeline.time()


def to_make(kinds: Kinds, replies: list[Any]) -> Iterator[Command]:
    """`replies` are those to `read`, for each key in turn."""
    for name, (stored, lives, (now, _)) in zip(kinds, batched(replies, 3, strict=True), strict=True):
        if not stored:
            continue
        match kinds[name]:
            case "hash":
                yield from (["HSET", name, field, value] for field, value in stored.items())
            case "set":
                yield ["SADD", name, *sorted(stored)]
            case "list":
                yield ["RPUSH", name, *stored]
            case "zset":
                yield from (["ZADD", name, repr(score), member] for member, score in stored)
            case "stream":
                yield from entries(name, stored)
            case _:
                yield ["SET", name, stored]
        if lives > 0:
            yield ["PEXPIREAT", name, str(1000 * now + lives)]


def events_up_to(redis: Any, last: str) -> Iterator[Command]:
    first = "-"
    while page := redis.xrange(key("events"), first, last, count=PAGE):
        yield from entries(key("events"), page)
        first = f"({page[-1][0]}"


def entries(stream: str, stored: list[tuple[str, dict[str, str]]]) -> Iterator[Command]:
    return (["XADD", stream, at, *chain(*entry.items())] for at, entry in stored)
