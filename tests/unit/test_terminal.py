"""What the command line says at 80 columns, and to someone who mistypes."""

import click
import pytest
from click.testing import CliRunner

from poolkeeper.cli import poolkeeper
from poolkeeper.cli.output import table_lines, wrapped

HOST = "wn001.physics.example.org", "draining", 12, "23.9.6+dfsg-2.1+deb13u1"
REASON = "the second disk has failed, and its replacement is due on Friday (ana, since 2027-03-01 09:12)"


@pytest.mark.parametrize("fixed", range(5))
def test_a_table_fits_the_terminal_and_loses_no_word(fixed):
    rows = [(*HOST[:fixed], REASON), (*HOST[:fixed], "")]
    lines = [click.unstyle(line) for line in table_lines(rows, 80)]
    assert max(map(len, lines)) <= 80
    assert " ".join(lines).split() == " ".join(str(cell) for row in rows for cell in row).split()
    assert len(table_lines(rows, None)) == 2


def test_one_long_list_of_hosts_widens_no_other_row():
    assert table_lines([("x" * 999, "a"), ("ap", "b")], None)[1] == "ap  b"


def test_what_people_copy_is_never_broken():
    path = "/etc/condor/config.d/" + "zz-poolkeeper-" * 6
    assert wrapped(f"Run there: rm {path}", 80) == ["Run there: rm", path]


@pytest.mark.parametrize(
    ("typed", "answer"),
    [
        ("ofline wn001", "Did you mean offline?"),
        ("drain wn001", "Did you mean offline?"),
        ("help", "Did you mean --help?"),
        ("status --pool main", "--pool goes before the command"),
        ("offline wn001 --reson x", "--reason"),
    ],
)
def test_a_mistyped_command_is_pointed_the_right_way(typed, answer):
    result = CliRunner().invoke(poolkeeper, typed.split())
    assert result.exit_code == 2 and answer in result.stderr
