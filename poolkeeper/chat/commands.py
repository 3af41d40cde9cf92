"""From the text of a slash command to its answer, by the command line's grammar."""

import re

import click

from poolkeeper.chat import reading, reports, requesting, rules
from poolkeeper.chat.messages import Message, table
from poolkeeper.chat.requesting import Visit
from poolkeeper.engine.workflow import WORKFLOWS
from poolkeeper.errors import Refused, suggestion
from poolkeeper.requests import grammar
from poolkeeper.requests.handler import FOR_A_HOST, VERBS

LONGEST_COMMAND = 4000
POOL_OPTION = click.Option(["--pool"], metavar="NAME")


def obey(visit: Visit) -> Message:
    if len(visit.delivery.text) > LONGEST_COMMAND:
        raise Refused(f"A command in chat has at most {LONGEST_COMMAND} characters.")
    try:
        front = click.Group(params=[POOL_OPTION], add_help_option=False)
        options, words, _ = front.make_parser(click.Context(front)).parse_args(words_of(visit.delivery.text))
        if isinstance(pool := options.get("pool"), str):
            visit.pool = visit.handlers.config.choose_pool(pool)
        name, *arguments = words or ["help"]
        if name == "help":
            return help_on(arguments[0]) if arguments else overview()
        if arguments[-1:] in (["--help"], ["-h"]):
            return help_on(name)
        command = named(name)
        answer: Message = command.invoke(
            command.make_context(name, arguments, obj=visit, help_option_names=[])
        )
    except click.ClickException as error:
        raise Refused(f"{error.format_message()} Try: help") from None
    return answer


def words_of(text: str) -> list[str]:
    """Keyboards curl quotes, and join two hyphens into a dash."""
    text = re.sub("[\u201c\u201d\u201e]", '"', text.replace("\xa0", " "))
    text = re.sub("\u2018(.*?)\u2019(?!\\w)", r"'\1'", text)
    return [re.sub("^[\u2013\u2014](?=[a-z])", "--", word) for word in grammar.split(text)]


def steering(verb: str) -> click.Command:
    @click.command(verb, help=f"{verb.capitalize()} {'a host in ' * (verb == 'skip')}a run.")
    @click.argument("number", metavar="RUN", type=int)
    @click.option("--plan", type=int, hidden=True)
    @click.pass_obj
    def steer(visit: Visit, number: int, plan: int | None, host: str | None = None) -> Message:
        handler = visit.handlers.handler(visit.handlers.ledger.run(number).pool)
        run = handler.command(verb, number, visit.caller, host, plan_version=plan)
        return Message(
            [f"Run {number} is {'being cancelled' if run.cancelled_by and not run.ended else run.state}."]
        )

    return click.argument("host", required=verb == "skip")(steer) if verb in FOR_A_HOST else steer


@click.command(params=grammar.amendments())
@click.argument("number", metavar="RUN", type=int)
@click.pass_obj
def amend(visit: Visit, /, number: int, **values: str | None) -> Message:
    """Change an open run's terms."""
    handler = visit.handlers.handler(visit.handlers.ledger.run(number).pool)
    run = handler.amend(number, grammar.given(click.get_current_context(), values), visit.caller)
    return Message([f"Run {number} is now: {run.title}"])


def offered() -> dict[str, click.Command]:
    workflows = map(requesting.workflow_command, WORKFLOWS.values())
    every = [*workflows, requesting.confirm, requesting.discard, *map(steering, VERBS), amend]
    every += [each for module in (reading, reports, rules) for each in module.group.commands.values()]
    return {str(command.name): command for command in every}


def named(name: str) -> click.Command:
    if name not in (commands := offered()):
        raise Refused(f"Chat has no command {name}.{suggestion(name, commands)} Try: help")
    return commands[name]


def overview() -> Message:
    rows = ((name, command.get_short_help_str(70)) for name, command in offered().items())
    return Message(["[--pool NAME] COMMAND, as on the command line. For more: help COMMAND", *table(rows)])


def help_on(name: str) -> Message:
    command = named(name)
    context = click.Context(command, info_name=name, terminal_width=90, help_option_names=[])
    return Message(command.get_help(context).splitlines())
