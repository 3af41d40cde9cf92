"""Ends the holds whose --until has come. If `online` has hooks, a run does so, in order to run them."""

import time
from collections import defaultdict
from itertools import count

from poolkeeper.engine.model.run import Request, Run
from poolkeeper.engine.pool import Pool
from poolkeeper.requests.handler import RequestHandler
from poolkeeper.requests.hooks import EXPIRY, hooks_of
from poolkeeper.requests.planning import write_plan
from poolkeeper.requests.rights import Caller
from poolkeeper.steps.hooks import drop_expired

CALLER = Caller("its --until", "admin", EXPIRY)
LONGEST_DELAY = 60  # That a hook, or a run that is held up, can keep a hold past its time.


def end_expired_holds(pool: Pool, hosts: list[str]) -> None:
    if hooks_of(pool.config, "online"):
        hosts = not_ended_by_runs(pool, hosts)
    pool.ledger.change_desired(hosts, lambda _, desired: drop_expired(desired), by=CALLER.name)


def not_ended_by_runs(pool: Pool, hosts: list[str]) -> list[str]:
    """Sees that every expired hold has a run. Returns the hosts that their run has failed to release."""
    now, due = time.time(), defaultdict[float, set[str]](set)
    for host, desired in pool.ledger.desired(hosts).items():
        for hold in desired.holds:
            if hold.until is not None and hold.until <= now:
                due[hold.until].add(host)
    overdue = set[str]()
    for until, left in due.items():
        # The keys make each run once, whoever crashes. A hold that was taken late needs a further run.
        for number in count():
            once = f"until:{pool.name}:{until}:{number}"
            run = pool.ledger.run_made_by(once) or release(pool, sorted(left), once)
            if run.settled or abs(now - run.created) > LONGEST_DELAY:
                overdue |= left.intersection(run.request.arguments["hosts"])
            if not (left := left.difference(run.request.arguments["hosts"])):
                break
    return sorted(overdue)


def release(pool: Pool, hosts: list[str], once: str) -> Run:
    request = Request("online", {"hosts": hosts}, CALLER.name, CALLER.via)
    return RequestHandler(pool.config_file, pool.ledger).submit(
        request, write_plan(pool, request), CALLER, once
    )
