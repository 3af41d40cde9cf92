"""Where the ledger keeps what. Every key starts with `poolkeeper:`, and values are JSON.

format, site, last-run        the format's version, this installation's id, the last run's number
converting, converted         while its format is raised: the old format, and the set of runs that are done
runs                          hash: run -> Run
run:ID:plan                   Plan
run:ID:PHASE                  hash: host -> Lane
events                        stream of Event: the audit trail
once:KEY                      the run that an idempotency key made
once-body:KEY                 what was asked with that key
tokens                        hash: SHA-256 -> Token
POOL:open                     set of the runs that the loop looks after
POOL:to-undo                  set of those whose undo is yet to be requested
POOL:machines                 hash: host -> Machine
POOL:partial                  that those came from a young collector, which may have missed some
POOL:collectors               Binding: the collectors of the pool that goes by this name
POOL:marks, POOL:applied      hashes: host -> DesiredState, and the serial last put on the host
POOL:shutdown                 PoolShutdown: the run that left the pool off
POOL:freeze                   Freeze: the one that a person has declared
POOL:reopening                hash: host -> Reopening
POOL:cores                    hash: host -> its cores, when the collector last listed it
POOL:holder-changes           list of HolderChange: those that the meter has yet to read
POOL:meter, POOL:idle         the last Reading of idle time, and a sorted set: IdlePeriod -> its end
POOL:glideins                 sorted set: glidein -> when it was last seen
POOL:flocks-to:OTHER          that one pool's jobs flock to another
flock:POOL:POOL               the run that may take down a central manager of two pools that flock

Windows, rules, notifications and chat keep keys of their own beside these. The keys that only living
processes have a use for follow, as patterns, since a backup leaves them out.
"""

import re
from collections.abc import Iterable

FORMAT = 2

OF_PROCESSES = (
    "restoring",  # While a backup is put in the ledger's place.
    "POOL:workers",  # Set of workers.
    "POOL:worker:*",  # Each one's Presence, which expires.
    "POOL:loop",  # The loop's lease.
    "POOL:lease:*",  # That calls made under a ticket's claim may be under way. It expires.
    "answer:*",  # List: the answer that a front door waits for.
    "chat:*:turn",  # Which server updates a platform's cards.
)
IN_TRANSIT = (
    "POOL:term",  # The id of the loop's newest Leadership.
    "POOL:tickets",  # Hash: id -> Ticket.
    "POOL:changes",  # Stream that tells the loop which runs and lanes to read again.
    "POOL:questions",  # List: reads that run on a worker.
    "POOL:rules-wake",  # That the rules have something new to look at.
    "POOL:queue*",  # Celery's queue.
    "_kombu.*",  # Celery's record of its queues.
    "unacked*",  # Celery's messages that are with a worker.
    "chat:proposal:*",  # A request that awaits confirmation.
)
TRANSIENT = OF_PROCESSES + IN_TRANSIT


def key(*parts: object) -> str:
    return ":".join(("poolkeeper", *map(str, parts)))


def matching(patterns: Iterable[str]) -> re.Pattern[str]:
    """For whole keys. `POOL` stands for any pool's name, and `*` for anything."""
    either = "|".join(re.escape(key(each)) for each in patterns)
    return re.compile(either.replace("POOL", "[^:]+").replace(r"\*", ".*"), re.DOTALL)
