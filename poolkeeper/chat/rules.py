"""Chat commands for rules, and the freeze that stops them."""

import click

from poolkeeper.chat.messages import Message, table
from poolkeeper.chat.requesting import Visit
from poolkeeper.requests import compliance, freezing

group = click.Group()


@group.command()
@click.argument("name", required=False)
@click.pass_obj
def rules(visit: Visit, name: str | None) -> Message:
    """Show where each rule applies, and what each host waits for."""
    found = compliance.compliance(visit.handlers.config, visit.handler.ledger, name)
    return Message([*found.lines(), *table(found.rows())])


@group.command()
@click.argument("rule")
@click.argument("hosts", nargs=-1)
@click.pass_obj
def rearm(visit: Visit, rule: str, hosts: tuple[str, ...]) -> Message:
    """Have a rule start again from its first remedy."""
    return Message(
        [compliance.rearm(visit.handlers.config, visit.handler.ledger, visit.caller, rule, list(hosts))]
    )


@group.command()
@click.option("--reason", required=True, metavar="TEXT", help="Why, for the record and for colleagues.")
@click.option("--until", metavar="TIME", help="End the freeze at this time.")
@click.pass_obj
def freeze(visit: Visit, reason: str, until: str | None) -> Message:
    """Stop all rules, windows and disruptive runs, from now."""
    return Message(freezing.freeze(visit.handlers.ledgers(visit.pool), visit.caller, reason, until))


@group.command()
@click.pass_obj
def thaw(visit: Visit) -> Message:
    """End the freeze that `freeze` began."""
    return Message(freezing.thaw(visit.handlers.ledgers(visit.pool), visit.caller))
