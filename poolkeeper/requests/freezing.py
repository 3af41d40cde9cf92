"""A freeze that a person declares, as in an incident. Unlike those in the config, it stops all rules too."""

import time

from poolkeeper.engine.model.records import Freeze
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.engine.workflow import LONGEST_REASON
from poolkeeper.errors import Refused
from poolkeeper.requests.rights import Caller, check_admin
from poolkeeper.rules.casebook import wake
from poolkeeper.values import Time, printable


def freeze(ledgers: list[Ledger], caller: Caller, reason: str, until: str | None) -> list[str]:
    """Returns a line for each pool."""
    check_admin(caller, "freeze a pool")
    if not 0 < len(reason.strip()) <= LONGEST_REASON:
        raise Refused(f"freeze needs a --reason of at most {LONGEST_REASON} characters, for your colleagues.")
    try:
        end = None if until is None else float(Time.parse(until))
    except ValueError as error:
        raise Refused(f"--until: {error}.") from None
    if end is not None and end <= time.time():
        raise Refused(f"--until {until} has passed.")
    declared = Freeze(caller.name, printable(reason.strip()), end)
    return [put(ledger, caller, declared, f"Pool {ledger.pool} is {declared}.") for ledger in ledgers]


def thaw(ledgers: list[Ledger], caller: Caller) -> list[str]:
    check_admin(caller, "end a freeze")
    return [
        put(ledger, caller, None, f"Pool {ledger.pool} is no longer frozen.")
        if ledger.freeze()
        else f"Pool {ledger.pool} was not frozen by `poolkeeper freeze`."
        for ledger in ledgers
    ]


def put(ledger: Ledger, caller: Caller, declared: Freeze | None, text: str) -> str:
    change = ledger.change()
    change.put_freeze(declared)
    change.record("freeze" if declared else "thaw", text, by=caller.name)
    change.tell_loop()
    change.commit()
    wake(ledger)
    return text
