"""The docs and the files in config/ agree with the code."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import msgspec
import pytest

from poolkeeper import config, sections
from poolkeeper.cli import poolkeeper
from poolkeeper.engine.workflow import WORKFLOWS
from poolkeeper.requests import catalogue
from poolkeeper.values import convert
from tests.examples import PAGES, ROOT, blocks, examples


def keys_of(kind):
    for child in (getattr(kind, "value_type", None), *getattr(kind, "types", ())):
        yield from keys_of(child) if child else ()
    for field in getattr(kind, "fields", ()):
        yield field.encode_name
        yield from keys_of(field.type)


def test_the_commented_config_loads_and_has_every_key(tmp_path):
    text = (ROOT / "config/poolkeeper.toml").read_text()
    (copy := tmp_path / "as-shipped.toml").write_text(text)  # The checkout may be another user's.
    assert config.load(copy).timeouts == sections.Timeouts()
    keys = set(keys_of(msgspec.inspect.type_info(sections.Config)))
    assert not {key for key in keys if not re.search(rf"\b{key}\b( =|\]|\.)", text)}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_a_pages_configs_parse_and_its_links_lead_somewhere(page):
    for example in blocks(page, "toml"):
        document = tomllib.loads(example)
        groups = document.get("groups", {})
        groups |= {name: {"hosts": group} for name, group in groups.items() if not isinstance(group, dict)}
        if "project" not in document:
            convert(document, sections.Config)
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text())
    targets = [(page.parent / (path or page.name), anchor) for path, anchor in links]
    assert not [path for path, _ in targets if not path.exists()]
    assert not [(path.name, anchor) for path, anchor in targets if anchor and anchor not in anchors(path)]


def test_the_readme_leads_to_every_page():
    readme = PAGES["README"].read_text()
    pages = (page.relative_to(ROOT) for page in (ROOT / "docs").rglob("*.md"))
    assert not [page for page in pages if f"]({page}" not in readme]


def test_the_generated_reference_is_current():
    script = [sys.executable, ROOT / "scripts/reference.py", "--check"]
    done = subprocess.run(script, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_docs_name_every_option_and_no_other():
    context = click.Context(poolkeeper)
    commands = [
        poolkeeper,
        *(poolkeeper.get_command(context, name) for name in poolkeeper.list_commands(context)),
    ]
    options = [each for command in commands for each in command.get_params(context)]
    spellings = [set(each.opts) for each in options if isinstance(each, click.Option) and not each.hidden]
    about_scripts = "speed", "testing", "versions"
    text = "".join(page.read_text() for name, page in PAGES.items() if name not in about_scripts)
    quoted = re.findall(r"`((?:poolkeeper )?(?:[\w-]+ (?:[A-Z]+ )?)?--[^`]*)`", text)
    typed = re.findall(r"^\$ poolkeeper .*", text, re.MULTILINE)
    named = set(re.findall(r"(?<![\w-])--[a-z][\w-]*", " ".join(quoted + typed)))
    assert not [names for names in spellings if not names & named]
    assert named - set().union(*spellings) == set()


def test_every_workflow_has_an_example():
    catalogue.load_workflows(sections.Config())
    typed = {command.split()[1] for page in PAGES.values() for command, _ in examples(page)}
    assert (
        not {name for name, each in WORKFLOWS.items() if "poolkeeper.workflows" in each.function.__module__}
        - typed
    )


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
