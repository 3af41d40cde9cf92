"""The docs and the files in config/ agree with the code."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import msgspec
import pytest

from poolkeeper import config
from poolkeeper.cli import poolkeeper
from poolkeeper.values import convert

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def keys_of(kind):
    for child in (getattr(kind, "value_type", None), *getattr(kind, "types", ())):
        yield from keys_of(child) if child else ()
    for field in getattr(kind, "fields", ()):
        yield field.encode_name
        yield from keys_of(field.type)


def test_the_commented_config_loads_and_has_every_key():
    text = (ROOT / "config/poolkeeper.toml").read_text()
    assert config.load(ROOT / "config/poolkeeper.toml").timeouts == config.Timeouts()
    keys = set(keys_of(msgspec.inspect.type_info(config.Config)))
    assert not {key for key in keys if not re.search(rf"\b{key}\b( =|\]|\.)", text)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_parse_and_its_links_lead_somewhere(page):
    for example in blocks(page, "toml"):
        document = tomllib.loads(example)
        groups = document.get("groups", {})
        groups |= {name: {"hosts": group} for name, group in groups.items() if not isinstance(group, dict)}
        if "project" not in document:
            convert(document, config.Config)
    for line in re.findall(r"^\$ poolkeeper (.*)", "".join(blocks(page, "console")), re.MULTILINE):
        words = shlex.split(re.split(r" [>|]", line)[0], comments=True)
        words = words[2:] if words[0] == "--pool" else words
        context = click.Context(poolkeeper)
        if f"def {words[0].replace('-', '_')}(" not in page.read_text():
            poolkeeper.get_command(context, words[0]).make_context(words[0], words[1:], context)
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert not [link for link in links if not (page.parent / link).exists()]


def test_the_command_reference_lists_every_command():
    reference = (ROOT / "docs/commands.md").read_text()
    commands = poolkeeper.list_commands(click.Context(poolkeeper))
    assert not [name for name in commands if f"`{name}" not in reference]


def test_the_systemd_units_verify(tmp_path):
    for unit in (ROOT / "config/systemd").iterdir():
        program = Path(sys.executable).with_name("poolkeeper")
        text = unit.read_text().replace("ExecStart=poolkeeper", f"ExecStart={program}")
        (copy := tmp_path / unit.name.replace("@", "@main")).write_text(text)
        done = subprocess.run(["systemd-analyze", "verify", copy], capture_output=True, text=True)
        assert done.returncode == 0 and copy.name not in done.stderr, done.stderr


def test_the_shell_completes_commands_and_options():
    def complete(line):
        words = {
            "_POOLKEEPER_COMPLETE": "bash_complete",
            "COMP_WORDS": line,
            "COMP_CWORD": str(line.count(" ")),
        }
        return subprocess.run(
            [sys.executable, "-m", "poolkeeper"], env=words, capture_output=True, text=True
        ).stdout

    assert "rolling-upgrade" in complete("poolkeeper roll")
    assert "--max-out" in complete("poolkeeper reboot --max")
