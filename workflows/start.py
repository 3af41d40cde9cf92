from poolkeeper.engine.planner import Planner
from poolkeeper.engine.workflow import FileText, workflow
from poolkeeper.errors import Fault
from poolkeeper.pool.addresses import parse
from poolkeeper.steps.collector import Advertised
from poolkeeper.steps.daemons import On
from poolkeeper.steps.matching import Matching
from poolkeeper.values import read_text


@workflow("pool", asks_first=False, changes_hosts=False)
def start(plan: Planner, *, addresses: FileText = None) -> None:
    """Turn on what a shutdown turned off. This needs no collector, and no ssh while the addresses hold.

    A whole-pool run that has stopped halfway is cancelled first.

    addresses: The masters' addresses, one a line, in place of the saved ones.
    """
    pool = plan.pool
    if addresses is not None:
        entries = parse(addresses)
        hosts = plan.written.machines = list({host.name: host for host in pool.identify(entries)}.values())
    else:
        hosts = plan.all_hosts
        ledger_is_lost = not pool.ledger.desired() and pool.addresses_file.exists()
        entries = parse(read_text(pool.addresses_file)) if ledger_is_lost else []
    listed = {entry.host: entry.daemons for entry in entries if entry.daemons is not None}
    # In a pool that is up, whatever else is off was turned off by a person, who has a reason.
    on = On(listed=listed, owed_only=addresses is None and is_up(plan))

    plan.written.turns_pool = "on"
    plan.each("Turn on the central manager", [host for host in hosts if host.central], on)
    plan.each("Turn on the other hosts", [host for host in hosts if not host.central], on)
    plan.each("Wait for the startds and schedds", hosts, Advertised())
    plan.once("Wait for the pool to match jobs", Matching())


def is_up(plan: Planner) -> bool:
    try:
        plan.pool.condor.ads("COLLECTOR")
    except Fault:
        return False
    return True
