import re
from collections import defaultdict

from poolkeeper import sections
from poolkeeper.engine.planner import Planner
from poolkeeper.engine.workflow import workflow
from poolkeeper.errors import Refused
from poolkeeper.pool.condor.dropins import Quiet, QuietHours
from poolkeeper.pool.machine import Machine
from poolkeeper.steps.checks import Fit
from poolkeeper.steps.collector import Advertised
from poolkeeper.steps.daemons import Off, On, Saved
from poolkeeper.steps.emptying import Empty
from poolkeeper.steps.eviction import Eviction
from poolkeeper.steps.gate import Closed, Reopened
from poolkeeper.steps.quiet import Quieted

DAY = 86400


@workflow(changes_hosts=False)
def quiet(plan: Planner, *, eviction: Eviction = Eviction()) -> None:
    """Put the config's [quiet] rules on the hosts, and remove those that are gone.

    --jobs is for hosts that become always quiet, which are emptied and turned off.
    """
    wanted, desired = rules_by_host(plan), plan.pool.ledger.desired()
    hosts = [
        host
        for host in plan.all_hosts
        if host.name in wanted or (host.name in desired and desired[host.name].quiet)
    ]
    plan.check(hosts, Fit(ssh=True))

    silenced = [host for host in hosts if host.name in wanted and wanted[host.name].always]
    woken = [
        host for host in hosts if host not in silenced and host.name in desired and desired[host.name].dormant
    ]
    alike: defaultdict[str, list[Machine]] = defaultdict(list)
    for host in hosts:
        if host not in silenced:
            alike[wanted[host.name].stamp if host.name in wanted else ""].append(host)
    for stamp, group in alike.items():
        plan.each(
            "Set quiet hours" if stamp else "Remove quiet rules", group, Quieted(wanted.get(group[0].name))
        )
    plan.each("Turn on the hosts that are no longer always quiet", woken, On(), Advertised())

    if silenced:
        eviction.forecast(plan, plan.jobs_on(silenced))
    steps = Saved(), Closed(), Empty(eviction), Off(), Quieted(Quiet(always=True)), Reopened()
    plan.each("Turn off the hosts that are always quiet", silenced, *steps, turns=1)


def rules_by_host(plan: Planner) -> dict[str, Quiet]:
    rules: dict[str, Quiet] = {}
    for name, rule in plan.config.quiet.items():
        hours = hours_of(name, rule)
        for host in plan.own_hosts(sections.listed(rule.hosts)):
            if hours is None and host.vital:
                raise Refused(f"[quiet.{name}] would turn off {host.name}, which the pool needs.")
            earlier = rules.get(host.name, Quiet())
            rules[host.name] = (
                Quiet([*earlier.hours, hours]) if hours and not earlier.always else Quiet(always=True)
            )
    return rules


def hours_of(name: str, rule: sections.Quiet) -> QuietHours | None:
    if rule.from_ is None and rule.to is None:
        return None
    start, end = (seconds_after_midnight(name, time) for time in (rule.from_, rule.to))
    if start == end:
        raise Refused(f"[quiet.{name}] starts when it ends. For a host that is always quiet, give no times.")
    return QuietHours(start, end, vacates=rule.jobs == "vacate")


def seconds_after_midnight(name: str, time: str | int | None) -> int:
    if time is None:
        raise Refused(f"[quiet.{name}] needs both `from` and `to`, or neither.")
    if clock := re.fullmatch(r"(\d\d?):([0-5]\d)(?::([0-5]\d))?", str(time)):
        time = int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3] or 0)
    if not re.fullmatch(r"\d{1,5}", str(time)) or int(time) > DAY:
        raise Refused(f"[quiet.{name}] has a time that is neither like 09:30 nor seconds after midnight.")
    return int(time) % DAY
