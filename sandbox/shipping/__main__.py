"""Check poolkeeper as sites would run it: scripts/as-root python -m sandbox.shipping"""

import shutil
import sys
import tempfile
import time
import traceback
from pathlib import Path

import click

from sandbox.shipping import containers, installs, rpms, systemd

CHECKS = {
    "wheel": (installs.from_wheel, []),
    "git": (installs.from_git, ["git"]),
    "systemd": (systemd.check, []),
    "rpm": (rpms.check, ["rpmbuild"]),
    "containers": (containers.check, ["podman", "runc", "iptables", "docker-compose"]),
}
"""Each with the programs that it needs beyond those from scripts/setup."""


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(CHECKS)))
def main(names: tuple[str, ...]) -> None:
    """Run every check, or those named. Each has a real pool of its own."""
    names, failed = names or tuple(CHECKS), []
    if missing := [tool for name in names for tool in CHECKS[name][1] if not shutil.which(tool)]:
        raise click.UsageError(f"Install {', '.join(missing)} first. docs/deployment.md says from where.")
    for name in names:
        began = time.monotonic()
        print(f"{name}:", flush=True)
        try:
            with tempfile.TemporaryDirectory(prefix="pk-", dir="/var/tmp") as folder:
                for seen in CHECKS[name][0](Path(folder)):
                    print(f"  {seen}", flush=True)
        except Exception:
            traceback.print_exc()
            failed.append(name)
        print(
            f"{'FAILED' if name in failed else 'passed'} {name}, {time.monotonic() - began:.0f} s", flush=True
        )
    if failed:
        sys.exit(f"Not passed: {' '.join(failed)}")


main()
