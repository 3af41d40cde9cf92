"""Commands for rules, and the freeze that stops them."""

import sys

import click

from poolkeeper.cli.output import print_json, print_table, say
from poolkeeper.cli.session import Session, json_option, pass_session
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.requests import catalogue, compliance, freezing
from poolkeeper.requests.rights import Caller
lazy from poolkeeper.requests.rule_preview import preview_rules


@click.command()
@click.argument("name", required=False)
@click.option("--dry-run", is_flag=True, help="Look at every host now, and say what each rule would do.")
@json_option
@pass_session
def rules(session: Session, name: str | None, dry_run: bool, as_json: bool) -> None:
    """Show where each rule applies, and what each host waits for."""
    config = session.config.current()
    say(*catalogue.load_workflows(config), err=True)
    if dry_run:
        found = session.handler_without_workers.ask(preview_rules, name)
    else:
        found = compliance.compliance(config, session.ledger_of(session.pool), name)
    say(*found.lines(), err=True)
    if as_json:
        print_json(found)
    elif found.rules:
        print_table(found.rows())
    else:
        say("The config has no [rules].")
    if dry_run and any(rule.problem for rule in found.rules):
        sys.exit(1)


@click.command()
@click.argument("rule")
@click.argument("hosts", nargs=-1)
@pass_session
def rearm(session: Session, rule: str, hosts: tuple[str, ...]) -> None:
    """Have a rule that needs a person start again from its first remedy."""
    ledger = session.ledger_of(session.pool)
    say(compliance.rearm(session.config.current(), ledger, Caller.at_terminal(), rule, list(hosts)))


@click.command()
@click.option("--reason", required=True, metavar="TEXT", help="Why, for the record and for colleagues.")
@click.option("--until", metavar="TIME", help="End the freeze at this time.")
@pass_session
def freeze(session: Session, reason: str, until: str | None) -> None:
    """Stop all rules, windows and disruptive runs, from now."""
    say(*freezing.freeze(ledgers(session), Caller.at_terminal(), reason, until))


@click.command()
@pass_session
def thaw(session: Session) -> None:
    """End the freeze that `freeze` began."""
    say(*freezing.thaw(ledgers(session), Caller.at_terminal()))


def ledgers(session: Session) -> list[Ledger]:
    """Every pool's, unless one was chosen."""
    pools = [session.pool] if session.chosen_pool else session.config.current().pool_names
    return list(map(session.ledger_of, pools))
