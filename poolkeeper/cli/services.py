"""Commands that run poolkeeper's own processes."""

import socket
import sys

import click

from poolkeeper.cli.output import print_json, print_table, say
from poolkeeper.cli.session import Session, json_option, pass_session
from poolkeeper.errors import Refused
from poolkeeper.service import Service, prepare_state_dir, redis_url
lazy from poolkeeper.engine.pool import Pool
lazy from poolkeeper.workers.worker import serve


@click.command()
@click.option("--check", is_flag=True, help="Only say, by the exit status, whether one is at work here.")
@pass_session
def worker(session: Session, check: bool) -> None:
    """Run a worker for the pool, until it is stopped."""
    if check:
        here = socket.getfqdn().lower()
        problems = [
            each.problem for each in session.ledger_of(session.pool).workers() if each.machine == here
        ]
        if "" not in problems:
            say(problems[0] if problems else "No worker runs on this machine.", err=True)
            sys.exit(1)
        return

    prepare_state_dir(session.config.current())
    if session.service:
        session.service.ensure_redis()
    serve(session.config, session.pool, redis_url(session.config.current()), Pool.real)


@click.group()
def service() -> None:
    """Look after the private Redis and worker."""


def private(session: Session) -> Service:
    if session.service is None:
        raise Refused("The config has a redis_url, so there is no private service.")
    return session.service


@service.command()
@json_option
@pass_session
def status(session: Session, as_json: bool) -> None:
    """Show which parts are running."""
    parts = private(session).parts()
    if as_json:
        print_json({"running": bool(parts), "processes": parts})
    elif parts:
        print_table((name, "running", f"process {pid}") for name, pid in parts.items())
    else:
        say("The private service is not running. The next command starts it.")


@service.command()
@pass_session
def stop(session: Session) -> None:
    """Stop the service. Unfinished runs go on when the next command starts it again."""
    if session.service:
        session.service.stop()
        say("The private service is stopped. The next command starts it.", err=True)


@service.command(hidden=True)
@pass_session
def mind(session: Session) -> None:
    private(session).mind()
