"""The command line. Results go to standard output, and progress to standard error."""

import atexit
import gc
import sys
from importlib import import_module
from pathlib import Path

import click
lazy from redis import RedisError

from poolkeeper.cli.output import say
from poolkeeper.cli.session import Session
from poolkeeper.errors import Trouble, suggestion
lazy from poolkeeper.cli.workflows import workflow_command, workflow_names

REFUSED = 2
COMMANDS = {
    "Runs": {
        "runs": ["runs", "show", "watch", "pause", "resume", "cancel", "retry", "skip", "approve", "deny"],
        "amending": ["amend"],
    },
    "The pool": {
        "hosts": ["status", "history", "addresses"],
        "inspection": ["inspect", "doctor"],
        "jobs": ["jobs", "why"],
        "reports": ["notice", "report"],
        "windows": ["windows"],
        "rules": ["rules", "rearm", "freeze", "thaw"],
    },
    "Running poolkeeper": {
        "setup": ["init"],
        "services": ["worker", "service"],
        "serving": ["serve", "token"],
        "audit": ["audit"],
        "backups": ["backup", "restore"],
    },
}
"""By heading, then by module. A module is imported only when one of its commands is wanted."""
KNOWN_ELSEWHERE = {"drain": "offline", "undrain": "online", "help": "--help"}


class Commands(click.Group):
    def sections(self, context: click.Context) -> dict[str, list[str]]:
        own = {
            title: [name for names in modules.values() for name in names]
            for title, modules in COMMANDS.items()
        }
        return {"Workflows": workflow_names(context), **own}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in self.sections(ctx).values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for modules in COMMANDS.values():
            for module, names in modules.items():
                if cmd_name in names:
                    command: click.Command = getattr(import_module(f"{__name__}.{module}"), cmd_name)
                    return command
        if cmd_name not in workflow_names(ctx) and not ctx.resilient_parsing:
            meant = suggestion(KNOWN_ELSEWHERE.get(cmd_name, cmd_name), [*self.list_commands(ctx), "--help"])
            ctx.fail(f"There is no command {cmd_name}.{meant}")
        return workflow_command(cmd_name)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as error:
            if error.option_name in ("--config", "--pool"):
                ctx.fail(f"{error.option_name} goes before the command's name.")
            raise

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in self.sections(ctx).items():
            commands = {name: self.get_command(ctx, name) for name in names}
            with formatter.section(title):
                formatter.write_dl(
                    [(name, each.get_short_help_str(100)) for name, each in commands.items() if each]
                )


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--config",
    type=Path,
    metavar="FILE",
    is_eager=True,
    help="The config file. [default: $POOLKEEPER_CONFIG]",
)
@click.option("--pool", metavar="NAME", help="The pool, if the config has several.")
@click.version_option(package_name="poolkeeper")
@click.pass_context
def poolkeeper(context: click.Context, config: Path | None, pool: str | None) -> None:
    """Maintenance workflows for HTCondor pools, which lose no job and strand no pool."""
    context.obj = Session(config, pool)


def main() -> None:
    # Looking for garbage would take a quarter of a short command's time, and a fifth of a large run's.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        poolkeeper(prog_name="poolkeeper")
    except Trouble as trouble:
        refuse(str(trouble))
    except Exception as error:
        if not isinstance(error, RedisError):
            raise
        refuse(f"Redis does not work: {error}")


def refuse(why: str) -> None:
    say(why, err=True)
    sys.exit(REFUSED)
