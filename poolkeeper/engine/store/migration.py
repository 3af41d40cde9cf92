"""Raises a ledger's format in place. It may be cut short anywhere, or run in several processes at once."""

import json
import time
from typing import Any, get_args

from msgspec import convert

from poolkeeper.engine.model.records import Ticket
from poolkeeper.engine.model.run import Phase
from poolkeeper.engine.store import format_1
from poolkeeper.engine.store.keys import FORMAT, key
from poolkeeper.engine.store.transaction import Transaction, encode
from poolkeeper.errors import Refused

LONGEST_WAIT = 30


def migrate(redis: Any) -> None:
    # The new number comes first, since that makes the old release's workers stop.
    begin = Transaction(redis)
    begin.expect("GET", key("format"), gives="1")
    begin.write("SET", key("format"), str(FORMAT))
    begin.write("SET", key("converting"), "1")
    begin.commit()

    runs = {number: json.loads(text) for number, text in redis.hgetall(key("runs")).items()}
    pools = {run["pool"] for run in runs.values()}
    await_old_workers(redis, pools)
    machines = {pool: records(redis, key(pool, "machines")) for pool in pools}
    for number in redis.hkeys(key("runs")):
        while redis.exists(key("converting")) and not redis.sismember(key("converted"), number):
            convert_run(redis, number, machines)
    redis.delete(key("converting"), key("converted"))


def await_old_workers(redis: Any, pools: set[str]) -> None:
    """One that went on would write the old format."""
    deadline = time.monotonic() + LONGEST_WAIT
    for pool in pools:
        for name in redis.smembers(key(pool, "workers")):
            while json.loads(redis.get(key(pool, "worker", name)) or '{"format": 0}').get("format") is None:
                if time.monotonic() > deadline:
                    raise Refused(f"The worker {name} still runs an older release of poolkeeper. Stop it.")
                time.sleep(0.1)
        redis.delete(key(pool, "term"))  # In case a frozen one wakes, and takes itself for the leader.


def records(redis: Any, name: str) -> dict[str, Any]:
    return {field: json.loads(text) for field, text in redis.hgetall(name).items()}


def convert_run(redis: Any, number: str, machines: dict[str, dict[str, Any]]) -> None:
    text, plan_text = redis.hget(key("runs"), number), redis.get(key("run", number, "plan"))
    lanes = {phase: records(redis, key("run", number, phase)) for phase in get_args(Phase)}
    change = Transaction(redis)
    change.expect("GET", key("converting"), gives="1")
    change.expect("SISMEMBER", key("converted"), number, gives="0")
    change.expect("HGET", key("runs"), number, gives=text)
    change.write("SADD", key("converted"), number)
    # Looked at again, since another process may have converted it before those reads.
    if redis.sismember(key("converted"), number) or not redis.exists(key("converting")):
        return
    if text:
        old = json.loads(text)
        run, tickets = format_1.run(old), key(old["pool"], "tickets")
        plan = format_1.plan(json.loads(plan_text), run, machines.get(run["pool"], {}))
        change.write_fields(key("runs"), {number: run})
        change.write("SET", key("run", number, "plan"), encode(plan))
        for phase, stored in lanes.items():
            converted = {host: format_1.lane(lane, plan) for host, lane in stored.items()}
            change.write_fields(key("run", number, phase), dict(converted))
        own = {id: ticket for id, ticket in records(redis, tickets).items() if ticket["run"] == run["id"]}
        # Through the class, since a ticket is compared as the text that this gives.
        change.write_fields(tickets, {id: convert(format_1.ticket(each), Ticket) for id, each in own.items()})
    change.commit()
