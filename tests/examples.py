"""Types the `$ ...` examples of the docs into a shell, and holds the output against what the page shows."""

import os
import re
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]}

FILES = "The simulated hosts have no config files."
QUEUE = "The simulated access point has no queue of job ads."
TOOLS = "HTCondor's own tools need real daemons."
ON_A_REAL_POOL = {
    "quickstart": {
        "poolkeeper init": "It asks HTCondor's bindings itself, with no worker.",
        "poolkeeper doctor": FILES,
    },
    "hosts": {"poolkeeper add-host": FILES, "poolkeeper quiet": FILES},
    "inspecting": {"poolkeeper inspect": FILES, "poolkeeper status": FILES, "poolkeeper rescue": FILES},
    "jobs": {
        "poolkeeper jobs": QUEUE,
        "poolkeeper remove-jobs": QUEUE,
        "poolkeeper reschedule": QUEUE,
        "poolkeeper why": QUEUE,
    },
    "offline": {"condor_status": TOOLS},
    "reconfig": {"poolkeeper reconfig": FILES, "ssh": FILES},
    "upgrading": {"condor_status": TOOLS, "poolkeeper start --addresses": TOOLS, "condor_on": TOOLS},
}
"""By page and first words: what the acceptance tests run, and why the simulated pool cannot."""

NOT_RUN = {
    "hosts": {
        "poolkeeper retry-glidein-nodes": "It needs a dead glidein, as in acceptance/test_glideins.py."
    },
}

# The sandbox's admin host has only the bindings.
CONDOR_TOOLS = """
condor_status() { ssh cm condor_status "${@@Q}"; }
condor_on() { ssh cm condor_on "${@@Q}"; }
"""
STANDS_FOR = {
    r"\.\.\.": ".*",
    r" +": " +",
    r"\d{4}-\d\d-\d\d \d\d:\d\d(?: UTC)?": r"\d{4}-\d\d-\d\d \d\d:\d\d(?: \S+)?",
    r"\.(?:example\.org|demo\.test)": r"\.\w+\.test",
    r"#\d+\.0": r"#\d+\.0",
    r"1 core-minute": r"\d+ core-minutes?",
}
"""What may differ between a page and the output: elisions, padding, times, the domain and job numbers."""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def examples(page):
    """Each command, with the output that is shown under it."""
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.MULTILINE)


def listed(name, command, listing):
    return command.startswith(tuple(listing.get(name, ())))


def pattern(shown):
    def translate(part):
        wildcards = (actual for written, actual in STANDS_FOR.items() if re.fullmatch(written, part))
        return next(wildcards, re.escape(part))

    return "".join(map(translate, re.split(f"({'|'.join(STANDS_FOR)})", shown)))


def first_missing(shown, output):
    """The first line of a page's output that the real output does not have in its place."""
    printed = iter(output.splitlines())
    for line in (line for line in shown.splitlines() if line.strip() not in ("", "...")):
        if not any(re.fullmatch(pattern(line), each) for each in printed):
            return line
    return None


class Reader:
    """Someone who goes down a page at a terminal, as ana, and answers yes to whatever is asked.

    `poolkeeper` is that command's argv, and `shell` what to put before bash.
    """

    def __init__(self, name, poolkeeper, folder, shell=(), environment=None, real=False):
        self.left = [
            (command, shown)
            for command, shown in examples(PAGES[name])
            if listed(name, command, ON_A_REAL_POOL) == real and not listed(name, command, NOT_RUN)
        ]
        self.functions = f'poolkeeper() {{ {shlex.join(poolkeeper)} "$@"; }}{CONDOR_TOOLS}'
        self.folder, self.shell = folder, shell
        self.environment = os.environ | {"SUDO_USER": "ana"} | (environment or {})

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        assert error or not self.left, f"Not run: {[command for command, _ in self.left]}"

    def __call__(self, words, tries=1):
        """Run the next example, which must contain `words`, exit 0 and print what the page shows.

        A command that only reads can have several `tries`, if what it reads comes and goes.
        """
        command, shown = self.left.pop(0)
        assert words in command
        for _ in range(tries):
            output = self.type(command)
            if not (line := first_missing(shown, output)):
                return output
        raise AssertionError(f"{command} did not print {line!r} in its place:\n{output}")

    def type(self, command):
        keyboard, terminal = os.openpty()
        with os.fdopen(keyboard, "wb", 0) as typed, os.fdopen(terminal) as stdin:
            typed.write(b"y\n")
            done = subprocess.run(
                [*self.shell, "bash", "-c", self.functions + command],
                stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                cwd=self.folder, env=self.environment, timeout=180,
            )  # fmt: skip
        assert done.returncode == 0, f"{command} exited {done.returncode}:\n{done.stdout}"
        return done.stdout.replace("[y/N]: ", "[y/N]: y\n")  # As a terminal echoes it.
