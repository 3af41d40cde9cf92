"""Writing a first config."""

import json
from string import Template
from typing import Any

import click

from poolkeeper.cli.output import say
from poolkeeper.cli.session import Session, pass_session
from poolkeeper.config import find, users_file
from poolkeeper.errors import Fault, Refused
from poolkeeper.pool import census
from poolkeeper.pool.condor.children import Children
from poolkeeper.pool.condor.facts import Ad
from poolkeeper.pool.machine import HOST_NAME
from poolkeeper.pool.selection import folded
from poolkeeper.sections import Jobs, Timeouts
from poolkeeper.values import counted, printable

APT = "apt-get update && DEBIAN_FRONTEND=noninteractive apt-get -y install condor"
DNF = "dnf -y upgrade condor"
CONFIG = Template("""\
# poolkeeper's config. `poolkeeper doctor` checks it against the pool.

# With no redis_url, poolkeeper starts a private Redis and worker by itself.
# redis_url = "rediss://redis.example.org"
# state_dir = "/var/lib/poolkeeper"

# Where poolkeeper puts its files on each host. HTCondor must read this folder.
dropin_dir = "/etc/condor/config.d"

# Python files that add your own workflows.
# workflows_dir = "workflows"

[pools.main]
collector = $collectors
# Commands run only on hosts in these domains. Take out any that is not yours.
domains = $domains

# These run as root on the hosts. `roll NAME` and `repair NAME` run any of them.
[commands]
# The hosts run: $systems
install = $install
reboot = "systemctl reboot"
# A host is reopened only once this succeeds.
# health = "test -d /scratch"

# A draining host takes the jobs that will end in time. Name only limits that your site enforces.
[jobs]
$limits# limit = $limit
# longest = "72h"

# Your own ssh config applies. To log in as someone other than root:
# [ssh]
# user = "ops"
# sudo = true

# Names for sets of hosts, used as @name.
[groups]
$groups
# gpu = { constraint = "TotalGPUs > 0" }
""")


@click.command()
@click.option("--collector", "collectors", metavar="HOST", multiple=True, help="[default: COLLECTOR_HOST]")
@click.option("--print", "only_print", is_flag=True, help="Print the config, and write nothing.")
@pass_session
def init(session: Session, collectors: tuple[str, ...], only_print: bool) -> None:
    """Write a commented config for the pool that HTCondor knows."""
    path = find(session.config_path) or users_file()
    if path.exists() and not only_print:
        raise Refused(f"{path} exists already. To see what init would write, add --print.")
    text, hosts = first_config(list(collectors))
    if only_print:
        click.echo(text, nl=False)
        return
    try:
        path.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
        path.touch(mode=0o644, exist_ok=False)
        path.write_text(text)
    except OSError as error:
        raise Refused(f"Cannot write {path}: {error.strerror}.") from None
    say(f"Wrote {path}, for a pool of {counted(hosts, 'host')}.")
    say("Read it, then run: poolkeeper doctor")


def first_config(collectors: list[str]) -> tuple[str, int]:
    """The text, and how many hosts the pool has."""
    children, deadline = Children({}), Timeouts().query

    def ask(name: str, *arguments: Any) -> Any:
        return children.call(deadline, name, *arguments)

    if not (collectors := collectors or ask("own_collectors")):
        raise Refused("HTCondor's config here names no collector. Give one with --collector.")
    try:
        ads: list[Ad] = ask("ads", collectors, "MASTER", None)
        systems = sorted(filter(None, ask("knobs.operating_systems", collectors)))
        limits = ask("declared.count_limits", collectors, Jobs().limit)
        doubt = census.doubt(ask, collectors, ads)
    except Fault:
        raise Refused(f"The collector at {', '.join(collectors)} does not answer.") from None
    if doubt:
        say(f"{doubt} Compare `domains` and [groups] with what `init --print` gives then.", err=True)
    masters = [ad for ad in ads if HOST_NAME.fullmatch(ad.machine) and not ad.glidein]
    roles = {
        group: folded(sorted({ad.machine for ad in masters if daemon in ad.daemons}))
        for group, daemon in {"central": "COLLECTOR", "access-points": "SCHEDD"}.items()
    }
    text = CONFIG.substitute(
        collectors=json.dumps(collectors, ensure_ascii=False),
        domains=json.dumps(sorted({ad.machine.partition(".")[2] for ad in masters})),
        systems=printable(", ".join(systems))[:200] or "not known",
        install=json.dumps(APT if {"Debian", "Ubuntu"} & set(systems) else DNF),
        limits=f"# {limits}\n" if limits.jobs else "",
        limit=json.dumps(limits.better or Jobs().limit),
        groups="\n".join(f"{group} = {json.dumps(hosts)}" for group, hosts in roles.items() if hosts),
    )
    return text, len(masters)
