"""HOSTS --except HOSTS, for commands."""

import click

except_option = click.option(
    "--except", "unwanted", metavar="HOSTS", multiple=True, help="Hosts to leave out."
)


class HostsCommand(click.Command):
    """--except takes every word up to the next option. Click would select all but the first."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words, is_unwanted = list[str](), False
        for word in args:
            if word.startswith("-"):
                is_unwanted = word.partition("=")[0] == "--except"
            elif is_unwanted and words[-1] != "--except":
                words.append("--except")
            words.append(word)
        return super().parse_args(ctx, words)
