from poolkeeper.engine.planner import Planner
from poolkeeper.engine.workflow import Hosts, workflow
from poolkeeper.errors import Refused
from poolkeeper.steps.checks import Fit
from poolkeeper.steps.daemons import Off, On, Saved
from poolkeeper.steps.dependent import dependent_jobs_first
from poolkeeper.steps.emptying import Empty, QueueQuiet
from poolkeeper.steps.eviction import WAIT, Eviction
from poolkeeper.steps.gate import Closed
from poolkeeper.steps.membership import SERVICE_STOPPED, Cleared, Forgotten


@workflow(changes_hosts=False)
def remove_host(plan: Planner, hosts: Hosts, *, gone: bool = False, eviction: Eviction = WAIT) -> None:
    """Empty hosts, stop HTCondor on them for good, and forget them.

    gone: The hosts are dead or scrapped. Only forget them.
    """
    if gone:
        plan.each("Forget", hosts, Forgotten())
        return
    central = [host for host in plan.all_hosts if host.central]
    if central and all(host in hosts for host in central):
        raise Refused("That would leave the pool with no central manager.")
    if any(host.access_point for host in hosts):
        plan.note("An access point's idle and held jobs stay in its queue, and will not run.")
    eviction.forecast(plan, plan.jobs_on(hosts), elsewhere=plan.jobs_from(hosts))
    plan.check(hosts, Fit(ssh=True))
    first = dependent_jobs_first(plan, plan.jobs_from(hosts), eviction, for_long=True)
    plan.wait_first("Let the jobs that need an open queue end", [h for h in hosts if h.access_point], *first)
    quiet = QueueQuiet(eviction, for_good=True, gives_back=bool(first))
    emptied = Saved(), Closed(stops_queue=True), Empty(eviction), quiet
    plan.each("Remove", hosts, *emptied, Off(), SERVICE_STOPPED, Cleared(), Forgotten(), turns=1)
    plan.on_cancel("Turn the daemons on again", hosts, On())
