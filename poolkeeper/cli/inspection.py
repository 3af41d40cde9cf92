"""Commands that look closely at hosts."""

import sys

import click
lazy from redis import RedisError

from poolkeeper.cli.output import print_json, print_table, say
from poolkeeper.cli.session import Session, json_option, pass_session
from poolkeeper.errors import Refused
from poolkeeper.requests import doctor as diagnosing
from poolkeeper.requests import inspection
from poolkeeper.requests.examination import Finding


@click.command()
@click.argument("host")
@click.argument("settings", nargs=-1)
@click.option("--setting", "more", multiple=True, hidden=True)  # As `status` spells it.
@json_option
@pass_session
def inspect(
    session: Session, host: str, settings: tuple[str, ...], more: tuple[str, ...], as_json: bool
) -> None:
    """Show a host's version, folders, daemons and slots, and where settings are defined."""
    found = session.handler.ask(inspection.inspect, host, [*settings, *more])
    print_json(found) if as_json else print_table(found.rows())
    sys.exit(bool(found.problems))


@click.command()
@click.argument("hosts", nargs=-1)
@json_option
@pass_session
def doctor(session: Session, hosts: tuple[str, ...], as_json: bool) -> None:
    """Say whether the pool can be maintained safely, and how to fix what is wrong."""
    session.pool  # noqa: B018  A bad config is a refusal, and not a finding about Redis.
    try:
        session.follow_site_workflows()
        handler = session.handler
    except (RedisError, Refused) as error:
        fix = "Start Redis, or check redis_url and its password in the config."
        found = diagnosing.Diagnosis.of([Finding("problem", "redis", f"Redis does not work: {error}", fix)])
    else:
        found = handler.ask(diagnosing.doctor, list(hosts))
    if as_json:
        print_json(found)
    else:
        print_table(found.rows())
        say(found.verdict())
    sys.exit(0 if found.healthy else 1)
