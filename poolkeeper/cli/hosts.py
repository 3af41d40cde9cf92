"""Commands that read about hosts."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import click

from poolkeeper.cli.output import print_json, print_table, say, short_time
from poolkeeper.cli.session import Session, json_option, pass_session
from poolkeeper.pool import selection
from poolkeeper.requests import status as reads
from poolkeeper.requests import views
from poolkeeper.requests.except_option import HostsCommand, except_option
from poolkeeper.values import span
lazy from poolkeeper.requests.inspection import spread


@click.command(cls=HostsCommand)
@click.argument("hosts", nargs=-1)
@except_option
@click.option("--constraint", metavar="EXPR", help="Only the hosts that meet this ClassAd expression.")
@click.option("--hosts-file", type=Path, metavar="FILE", help="A file that lists hosts.")
@click.option("--versions", is_flag=True, help="Show which hosts run which version.")
@click.option(
    "--setting", "settings", metavar="NAME", multiple=True, help="Show which hosts have which value."
)
@json_option
@pass_session
def status(
    session: Session,
    hosts: tuple[str, ...],
    unwanted: tuple[str, ...],
    constraint: str | None,
    hosts_file: Path | None,
    versions: bool,
    settings: tuple[str, ...],
    as_json: bool,
) -> None:
    """Show each host's state, jobs and holds, or the spread of versions and settings."""
    named = [*hosts, *(selection.from_file(hosts_file) if hosts_file else [])]
    if unwanted:
        named = selection.excepting(named or ["all"], unwanted)
    if versions or settings:
        with selection.naming_lines(hosts_file):
            shares = session.handler.ask(spread, named, list(settings), constraint)
        print_json(shares) if as_json else print_table(shares.rows())
        return
    with selection.naming_lines(hosts_file):
        found = session.handler.ask(reads.status, named, constraint)
    say(*found.warnings, err=True)
    if as_json:
        print_json(found)
    else:
        print_table(status_rows(found))
        say(*found.staleness(), err=True)


def status_rows(found: reads.Status) -> Iterator[tuple[object, ...]]:
    """The column of ages is there only if some host was not itself asked."""
    has_ages = any(host.as_of for host in found.hosts)
    yield "HOST", "STATE", *["AS OF"] * has_ages, "JOBS", "VERSION", "HOLDS"
    for host in found.hosts:
        age = f"{span(found.age_of(host.as_of))} ago" if host.as_of else "now"
        yield host.name, host.state, *[age] * has_ages, host.running_jobs, host.version, remarks(host)


def remarks(host: reads.HostStatus) -> str:
    holds = [
        f"{hold.reason} ({hold.owner}, since {short_time(hold.since)}"
        + (f", until {short_time(hold.until)})" if hold.until else ")")
        for hold in host.holds
    ]
    unlimited = "a job has no declared end" if host.state == "draining" and host.holds else ""
    ends = f"empty by {short_time(host.ends)}" if host.ends else unlimited
    glidein = f"glidein, ends {short_time(host.glidein_ends)}" if host.glidein_ends else ""
    work = f"run {host.run}: {host.maintenance}" if host.run else ""
    return "; ".join(
        filter(None, [work, *holds, host.queue and f"queue: {host.queue}", ends, glidein, host.problem])
    )


@click.command()
@click.argument("host")
@click.option(
    "--limit", default=100, show_default=True, type=click.IntRange(1), help="How many events to list."
)
@json_option
@pass_session
def history(session: Session, host: str, limit: int, as_json: bool) -> None:
    """List what was done to a host, by whom and why."""
    events = list(islice(views.history(session.ledger_of(session.pool), host), limit))[::-1]
    if as_json:
        print_json({"events": events})
    else:
        rows = [(short_time(event.time), event.run or "", event.by, event.text) for event in events]
        print_table([("TIME", "RUN", "BY", "WHAT"), *rows])


@click.command()
@pass_session
def addresses(session: Session) -> None:
    """Print each master's address, even with the collector down."""
    say(*session.handler.ask(reads.addresses))
