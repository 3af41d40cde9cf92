"""The ways to Redis and to ssh. A script named ssh stands in for the client."""

import os
import shutil
import time
from pathlib import Path

import pytest
from kombu import Connection

from poolkeeper.config import ConfigFile
from poolkeeper.errors import Failure, Fault, Refused
from poolkeeper.fence import START_WITHIN, Late, Superseded, fenced
from poolkeeper.pool.condor.children import Children
from poolkeeper.pool.machine import Machine
from poolkeeper.pool.ssh.shell import Shell
from poolkeeper.sections import Config
from poolkeeper.service import redis_url
from poolkeeper.workers.app import broker_url


@pytest.fixture
def shell_with(tmp_path, monkeypatch):
    def make(client):
        (tmp_path / "ssh").write_text(f"#!/bin/sh\n{client}\n")
        (tmp_path / "ssh").chmod(0o700)
        (tmp_path / "poolkeeper.toml").touch(mode=0o600)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        return Shell(ConfigFile(tmp_path / "poolkeeper.toml"))

    return make


@pytest.mark.parametrize(
    ("client", "complaint"),
    [("exit 0", "ran no command"), ("echo 'Please log in as ubuntu'; exit 1", "Please log in as ubuntu")],
)
def test_a_login_that_never_runs_the_script_fails_and_says_what_it_printed(shell_with, client, complaint):
    with pytest.raises(Failure, match=complaint):
        shell_with(client).script(Machine("wn001"), "true")


def test_the_folder_of_control_sockets_is_made_again_when_it_has_been_cleaned_away(shell_with):
    shell = shell_with('echo poolkeeper:; printf "%s\\n" "$@" | sed -n "s|^-oControlPath=\\(.*\\)/.*|\\1|p"')
    shutil.rmtree(shell.script(Machine("wn001"), "true").strip())
    assert Path(shell.script(Machine("wn001"), "true").strip()).stat().st_mode & 0o777 == 0o700


def test_a_script_that_reaches_its_host_late_is_not_run(shell_with, tmp_path):
    # This ssh passes on what follows the opening only after a while.
    shell = shell_with("{ sed -u '/^} <.dev.null$/q'; sleep 3; cat; } | sh -s")
    with fenced(lambda: time.monotonic() - START_WITHIN + 2.5), pytest.raises(Late):
        shell.script(Machine("wn001"), f"touch {tmp_path}/late")
    assert not (tmp_path / "late").exists()


def test_a_worker_asks_for_its_right_only_once_the_host_has_answered(shell_with, tmp_path):
    def confirm():
        if (tmp_path / "logged in").exists():
            raise Superseded
        return time.monotonic()

    shell = shell_with(f"sleep 0.2; touch '{tmp_path}/logged in'; sh -s")
    with fenced(confirm), pytest.raises(Superseded):
        shell.script(Machine("wn001"), f"touch {tmp_path}/late")
    assert not (tmp_path / "late").exists()


def test_a_login_that_complains_at_length_still_works(shell_with):
    assert shell_with("yes | head -c 300000 >&2; sh -s").script(Machine("wn001"), "echo done") == "done\n"


def test_a_login_that_hangs_is_given_up(shell_with, tmp_path):
    (tmp_path / "poolkeeper.toml").write_text('timeouts.ssh = "1s"')
    (tmp_path / "poolkeeper.toml").chmod(0o600)
    with pytest.raises(Fault, match="no answer in 1"):
        shell_with("exec sleep 60").script(Machine("wn001"), "true")


def test_a_login_that_is_hung_up_on_is_tried_again_unless_dead_or_begun(shell_with, tmp_path):
    def tries(client):
        (tmp_path / "tries").write_text("")
        with pytest.raises(Fault, match="Connection closed"):
            shell_with(f"echo >>{tmp_path}/tries; {client}; exit 255").script(Machine("wn001"), "true")
        return len((tmp_path / "tries").read_text())

    closed = "echo Connection closed by UNKNOWN port 65535 >&2"
    assert tries(closed) == 6
    assert tries(f"echo stdio forwarding failed >&2; {closed}") == 1
    assert tries(f"echo poolkeeper:; {closed}") == 1


def test_a_call_to_the_bindings_that_is_past_its_time_is_dropped():
    children = Children({"CONDOR_CONFIG": "ONLY_ENV"})
    with fenced(lambda: time.monotonic() - START_WITHIN), pytest.raises(Late):
        children.call(30, "unparsable", {"START": "("})
    assert children.call(30, "unparsable", {"START": "("}) == ["START"]


@pytest.mark.parametrize("password", ["S3cr/et", "S3cr#et", "S3cr?et", "123/S3cr", "[S3cr"])
def test_a_password_that_breaks_the_url_is_not_shown(password):
    with pytest.raises(Refused, match="redis_password_file") as refusal:
        redis_url(Config(redis_url=f"redis://:{password}@redis.example.org"))
    assert "S3cr" not in str(refusal.value)


def test_celery_gets_the_database_of_a_url_with_options_that_only_redis_py_knows():
    connection = Connection(broker_url("redis://:secret@redis.example.org?db=2&socket_keepalive=true"))
    assert (connection.virtual_host, connection.password) == ("2", "secret")
