"""Takes Alertmanager's notifications. They are only stored: the rules decide what follows."""

from msgspec import Struct

from poolkeeper.engine.store.keys import key
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import Forbidden
from poolkeeper.pool.selection import Directory
from poolkeeper.requests.rights import Caller, own_hosts
from poolkeeper.rules import alerts, casebook
from poolkeeper.rules.alertmanager import Notification
from poolkeeper.sections import Config

TELL_AGAIN_AFTER = 86400
CUT_SHORT = (
    "A notification from Alertmanager left out {} alerts, and rules cannot ask for them. "
    "Set url under [alertmanager], or max_alerts to 0 in its webhook."
)


class Receipt(Struct):
    """An alert is ignored if it names no host of the pool, or none of the caller's own."""

    taken: int
    ignored: int


def take(config: Config, ledgers: list[Ledger], caller: Caller, notification: Notification) -> Receipt:
    """An unknown host is no error, or Alertmanager would send the whole group again and again."""
    if caller.role == "viewer":
        raise Forbidden("Viewers can only read.")
    taken = set[str]()
    for ledger in ledgers:
        known = {name: host for name, host in ledger.machines().items() if not host.removed}
        is_limited = caller.role != "admin" and caller.hosts is not None
        allowed = own_hosts(caller.hosts or [], ledger, config) if is_limited else known
        named = alerts.identify(notification.alerts, config.alertmanager.host_label, Directory(known))
        notified = [(digest, alert) for digest, alert in named if alert.host in allowed]
        alerts.take_notified(ledger, notified)
        casebook.wake(ledger, casebook.CUT_SHORT if notification.truncated_alerts else "alerts")
        taken.update(digest for digest, _ in notified)
    is_incomplete = notification.truncated_alerts and not config.alertmanager.url
    if is_incomplete and ledgers[0].redis.set(key("told-of-truncation"), 1, nx=True, ex=TELL_AGAIN_AFTER):
        ledgers[0].record("rule-failed", CUT_SHORT.format(notification.truncated_alerts), by=caller.name)
    return Receipt(len(taken), len(notification.alerts) - len(taken))
