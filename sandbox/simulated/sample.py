"""A ledger caught in mid-flight, as a file that later releases must open and finish.

Before raising the ledger's format, keep one more: python -m sandbox.simulated.sample FILE
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

from sandbox.simulated import SimulatedPool, Site

READS = {
    "string": ["GET"],
    "hash": ["HGETALL"],
    "set": ["SMEMBERS"],
    "list": ["LRANGE", "0", "-1"],
    "stream": ["XRANGE", "-", "+"],
}


def commands_to_make(redis: Any, key: str) -> list[list[str]]:
    kind = redis.type(key)
    stored = redis.execute_command(READS[kind][0], key, *READS[kind][1:])
    match kind:
        case "hash":
            return [["HSET", key, *pair] for pair in stored.items()]
        case "stream":
            return [["XADD", key, at, *(x for pair in entry.items() for x in pair)] for at, entry in stored]
        case "string":
            return [["SET", key, stored]]
    return [["SADD" if kind == "set" else "RPUSH", key, *stored]]


def record(path: Path) -> None:
    """Run 1 holds wn003. Run 2, an upgrade, lost its worker in mid-step. Run 3, a reboot, is queued."""
    with Site(SimulatedPool(3)) as site:
        site.start_redis()
        worker, redis = site.start_worker(), site.ledger.redis
        site.run("offline wn003 --reason disk")
        job = site.pool["wn001"].add_job()
        site.await_waiting(site.submit("upgrade"), "wn001", "1 job")
        site.await_status(site.submit("reboot wn002"), "behind")
        site.pool.when("off", worker.kill)
        site.pool["wn001"].end_job(job)
        worker.wait()
        lasting = (
            key for key in sorted(redis.keys("poolkeeper:*")) if not re.search(":(worker|loop|answer)", key)
        )
        path.write_text(
            "".join(f"{json.dumps(c)}\n" for key in lasting for c in commands_to_make(redis, key))
        )


def restore(site: Site, path: Path) -> None:
    """Fill the site's ledger, and close its hosts as they were."""
    for line in path.read_text().splitlines():
        site.ledger.redis.execute_command(*json.loads(line))
    for name, marks in site.ledger.marks().items():
        site.pool[name].dropins[site.ledger.site] = marks.dropins(site.config.current().jobs)
        site.pool[name].read_config()


if __name__ == "__main__":
    record(Path(sys.argv[1]))
