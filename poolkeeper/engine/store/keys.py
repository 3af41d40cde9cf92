"""Where the ledger keeps what. Every key starts with `poolkeeper:`, and values are JSON.

format, site, last-run        the format's version, this installation's id, the last run's number
converting, converted         while its format is raised: the old format, and the set of runs that are done
restoring                     while a backup is put in its place
runs                          hash: run -> Run
run:ID:plan                   Plan
run:ID:PHASE                  hash: host -> Lane
events                        stream of Event: the audit trail
once:KEY                      the run that an idempotency key made
once-body:KEY                 what was asked with that key
tokens                        hash: SHA-256 -> Token
POOL:open                     set of the runs that the loop looks after
POOL:to-undo                  set of those whose undo is yet to be requested
POOL:changes                  stream that tells the loop which runs and lanes to read again
POOL:tickets                  hash: id -> Ticket
POOL:lease:CLAIM              that calls made under a ticket's claim may be under way; it expires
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
POOL:loop, POOL:term          the loop's lease, and the id of its newest Leadership
POOL:workers, POOL:worker:ID  set of workers, and each one's Presence, which expires
POOL:queue                    Celery's queue
_kombu.*                      Celery's record of its queues
POOL:questions, answer:ID     lists: reads that run on a worker
POOL:glideins                 sorted set: glidein -> when it was last seen
POOL:flocks-to:OTHER          that one pool's jobs flock to another
flock:POOL:POOL               the run that may take down a central manager of two pools that flock

Windows, rules, notifications and chat keep keys of their own beside these.
"""

FORMAT = 2


def key(*parts: object) -> str:
    return ":".join(("poolkeeper", *map(str, parts)))
