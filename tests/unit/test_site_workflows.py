"""A site's own workflows, as the command line finds them."""

import os
import subprocess
import sys

import pytest

WORKFLOW = '''
from poolkeeper.engine.workflow import Hosts, workflow

@workflow()
def {name}(plan, hosts: Hosts, *, gently: bool = False) -> None:
    """Dust the hosts.

    gently: With a feather.
    """
'''


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "poolkeeper.toml").write_text('workflows_dir = "own"\nstate_dir = "state"')
    (tmp_path / "own").mkdir(mode=0o755)
    (tmp_path / "own/dust.py").write_text(WORKFLOW.format(name="dust"))
    return tmp_path / "own"


def poolkeeper(folder, *arguments):
    site = {"PYTHONPATH": str(folder.parent)}
    command = [sys.executable, "-m", "poolkeeper", "--config", folder.parent / "poolkeeper.toml", *arguments]
    return subprocess.run(command, env=os.environ | site, capture_output=True, text=True)


def test_files_and_entry_points_add_commands(folder):
    (folder.parent / "polishing.py").write_text(WORKFLOW.format(name="polish_all"))
    (package := folder.parent / "polishing-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: polishing\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[poolkeeper.workflows]\npolish = polishing\n")
    assert {"dust", "polish-all"} <= set(poolkeeper(folder, "--help").stdout.split())
    assert "With a feather." in poolkeeper(folder, "dust", "--help").stdout


@pytest.mark.parametrize("writable", ["dust.py", "."])
def test_what_others_can_write_is_never_run(folder, writable):
    (folder / "dust.py").write_text(f"open({str(folder / 'ran')!r}, 'w')\n{WORKFLOW.format(name='dust')}")
    (folder / writable).chmod(0o777)
    done = poolkeeper(folder, "dust", "all")
    assert (done.returncode, (folder / "ran").exists()) == (2, False)
    assert f"Others can write {folder / writable}" in done.stderr


def test_a_broken_file_is_left_out_whole_and_the_rest_work(folder):
    (folder / "crash.py").write_text(WORKFLOW.format(name="half_loaded") + "1 / 0\n")
    (folder / "clash.py").write_text(WORKFLOW.format(name="reboot"))
    done = poolkeeper(folder, "--help")
    assert "Line 10: ZeroDivisionError" in done.stderr
    assert "The name reboot is taken" in done.stderr
    assert done.stdout.count("Dust the hosts") == 1
