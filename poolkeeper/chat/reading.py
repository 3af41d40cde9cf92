"""Chat commands that only read."""

from collections import Counter, defaultdict
from itertools import islice
from typing import Any, get_args

import click

from poolkeeper.chat.messages import Message, about_run, table
from poolkeeper.chat.requesting import Visit
from poolkeeper.engine.queues import JobFilter
from poolkeeper.pool.condor.queued import JobState
from poolkeeper.pool.selection import excepting, folded
from poolkeeper.requests import agenda, inspection, rights, views
from poolkeeper.requests import doctor as diagnosing
from poolkeeper.requests import jobs as job_reads
from poolkeeper.requests import status as reads
from poolkeeper.requests.except_option import HostsCommand, except_option
from poolkeeper.values import Time, clock

group = click.Group()
limit_option = click.option("--limit", default=20, type=click.IntRange(1, 100), help="How many to list.")


@group.command(cls=HostsCommand)
@click.argument("hosts", nargs=-1)
@except_option
@click.option("--constraint", metavar="EXPR", help="Only the hosts that meet this ClassAd expression.")
@click.pass_obj
def status(
    visit: Visit, hosts: tuple[str, ...], unwanted: tuple[str, ...], constraint: str | None
) -> Message:
    """Show the hosts' states, jobs and holds."""
    named = excepting(hosts or ["all"], unwanted) if unwanted else list(hosts)
    found, alike = visit.handler.ask(reads.status, named, constraint), defaultdict(list)
    for host in found.hosts:
        remarks = [*(f"{hold.reason} ({hold.owner})" for hold in host.holds), host.problem]
        alike[host.state, "; ".join(filter(None, remarks))].append(host)
    rows = (
        (folded(host.name for host in same), state, sum(host.running_jobs for host in same), holds)
        for (state, holds), same in sorted(alike.items())
    )
    # First, since a long table is cut.
    tally = ", ".join(
        f"{count} {state}" for state, count in Counter(h.state for h in found.hosts).most_common()
    )
    return Message(
        [*found.warnings, tally, *found.staleness(), *table([("HOSTS", "STATE", "JOBS", "HOLDS"), *rows])]
    )


@group.command()
@limit_option
@click.pass_obj
def runs(visit: Visit, limit: int) -> Message:
    """List runs, newest first."""
    found = islice((run for run in visit.handlers.ledger.runs() if visit.pool in (None, run.pool)), limit)
    rows = ((run.id, run.state, run.request.by, run.title) for run in found)
    return Message(table([("RUN", "STATE", "BY", "WHAT"), *rows]))


@group.command()
@click.argument("number", metavar="RUN", type=int)
@click.pass_obj
def show(visit: Visit, number: int) -> Message:
    """Show where each host of a run stands."""
    return about_run(visit.handlers.ledger, visit.handlers.ledger.run(number))


@group.command()
@click.argument("host")
@limit_option
@click.pass_obj
def history(visit: Visit, host: str, limit: int) -> Message:
    """List what was done to a host, by whom and why."""
    events = islice(views.history(visit.handler.ledger, host), limit)
    rows = (
        (event.time and clock(Time.parse(event.time)), event.run or "", event.by, event.text)
        for event in events
    )
    return Message(table([("TIME", "RUN", "BY", "WHAT"), *rows]))


@group.command()
@click.option("--from", "start", metavar="TIME", help="Where the span starts.")
@click.option("--to", "end", metavar="TIME", help="Where it ends.")
@click.pass_obj
def windows(visit: Visit, start: str | None, end: str | None) -> Message:
    """List the openings of maintenance windows and freezes."""
    config = visit.handlers.config
    rows = agenda.rows(agenda.listing(config, start, end, visit.pool))
    freezes = {ledger.pool: ledger.freeze() for ledger in visit.handlers.ledgers(visit.pool)}
    return Message([*agenda.problems(config), *agenda.freeze_lines(freezes), *table(rows)])


@group.command()
@click.argument("host")
@click.pass_obj
def inspect(visit: Visit, host: str) -> Message:
    """Show a host's version, folders, daemons and slots."""
    return Message(table(visit.handler.ask(inspection.inspect, host, []).rows()))


@group.command()
@click.argument("hosts", nargs=-1)
@click.pass_obj
def doctor(visit: Visit, hosts: tuple[str, ...]) -> Message:
    """Say whether the pool can be maintained safely."""
    rights.check_admin(visit.caller, "run doctor")
    found = visit.handler.ask(diagnosing.doctor, list(hosts))
    return Message([found.verdict(), *table(found.rows())])


@group.command()
@click.argument("named", metavar="[JOBS|HOSTS]...", nargs=-1)
@click.option("--owner", metavar="USER", help="Only this user's jobs.")
@click.option("--state", type=click.Choice(get_args(JobState)), help="Only the jobs in this state.")
@click.option("--where", "--constraint", metavar="EXPR", help="Only those that meet this ClassAd expression.")
@click.pass_obj
def jobs(visit: Visit, /, named: tuple[str, ...], **only: Any) -> Message:
    """List jobs."""
    found = visit.handler.ask(job_reads.jobs, list(named), JobFilter(**only))
    return Message([*found.warnings, *table(found.rows())])


@group.command()
@click.argument("job")
@click.pass_obj
def why(visit: Visit, job: str) -> Message:
    """Say why a job is not running."""
    return Message(list(visit.handler.ask(job_reads.why, job).lines()))
