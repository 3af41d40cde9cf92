"""Commands for the HTTP server and its tokens."""

import sys
import threading
import time
from contextlib import suppress

import click

from poolkeeper.cli.output import print_table, say
from poolkeeper.cli.session import Session, pass_session
from poolkeeper.errors import Refused, suggestion
from poolkeeper.values import Duration, clock, counted
lazy from poolkeeper.requests import tokens
lazy from poolkeeper.requests.rights import Caller
lazy from poolkeeper.web.server import listen, require_safe, run

SERVICE_CHECKED_EVERY = 2


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="[default: the config's, or 8765]")
@pass_session
def serve(session: Session, port: int | None) -> None:
    """Serve the API, the page, chat and metrics, until stopped."""
    settings = session.config.current().server
    listener = listen(settings.listen, settings.port if port is None else port)
    require_safe(settings, listener)
    session.ensure_service()
    threading.Thread(target=keep_service_running, args=[session], daemon=True).start()
    with suppress(KeyboardInterrupt):
        run(session.config, session.handler_of, listener)


def keep_service_running(session: Session) -> None:
    """Every other command starts the private service anew, but this one is given only once."""
    while session.service:
        time.sleep(SERVICE_CHECKED_EVERY)
        with suppress(Refused, OSError):
            session.ensure_service()


@click.command()
@click.argument("person")
@click.option("--calendar", is_flag=True, help="Make one that opens only the calendar feed.")
@click.option("--expires", metavar="DURATION|never", help="How long a new token lasts. [default: 90d]")
@click.option("--list", "listing", is_flag=True, help="List the person's tokens instead.")
@click.option(
    "--revoke", is_flag=False, flag_value="all", metavar="[ID]", help="Revoke one of them, or all, instead."
)
@pass_session
def token(
    session: Session, person: str, calendar: bool, expires: str | None, listing: bool, revoke: str | None
) -> None:
    """Print a new API token for a person in the config."""
    by, people = Caller.at_terminal().name, session.config.current().people
    if (calendar or expires is not None) + listing + (revoke is not None) > 1:
        raise Refused("--list and --revoke each go with no other option.")
    if listing:
        held = sorted(tokens.held_by(session.any_ledger, person).values(), key=lambda each: each.created)
        rows = [
            (
                each.id,
                clock(each.created),
                clock(each.expires) if each.expires else "never",
                "calendar" if each.calendar_only else "all",
            )
            for each in held
        ]
        print_table([("ID", "ISSUED", "EXPIRES", "OPENS"), *rows])
    elif revoke is not None:
        if not (gone := tokens.revoke(session.any_ledger, person, by, None if revoke == "all" else revoke)):
            raise Refused(f"{person} has no such token. `poolkeeper token {person} --list` lists them.")
        say(f"Revoked {counted(len(gone), 'token')} of {person}.")
    elif person not in people:
        raise Refused(f"The config has no [people.{person}].{suggestion(person, people)}")
    else:
        lifetime = tokens.LIFETIME if expires is None else lifetime_of(expires)
        say(tokens.issue(session.any_ledger, person, by, calendar, lifetime))
        if lifetime and sys.stderr.isatty():
            say(f"It expires at {clock(time.time() + lifetime)}.", err=True)


def lifetime_of(typed: str) -> Duration | None:
    if typed.lower() == "never":
        return None
    try:
        if lifetime := Duration.parse(typed):
            return lifetime
    except ValueError as error:
        raise Refused(f"--expires: {error}, or never.") from None
    raise Refused("--expires 0 would never work. For a token that lasts, give --expires never.")
