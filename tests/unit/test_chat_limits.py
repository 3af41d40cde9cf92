"""The platforms' limits on a message and on its reply URL."""

import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolkeeper.chat import mattermost, slack
from poolkeeper.chat.messages import Message, table
from poolkeeper.chat.platform import Place
from poolkeeper.errors import Refused
from poolkeeper.values import read_secret
from tests.standins import Slack


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(
    st.lists(st.text("&<`\n\x1b@é🔥", max_size=5), min_size=1, max_size=5),
    st.integers(1, 900),
    st.integers(1, 200),
)
def test_any_message_fits_and_stays_in_its_code_block(lines, wide, long):
    message = Message([line * wide for line in lines] * long)
    content = slack.content(message)
    assert not Slack.fault_in(content)
    blocks = [block["text"]["text"] for block in content["blocks"]]
    assert all(block.count("`") == 6 and "<" not in block for block in blocks)
    assert len(text := mattermost.as_code(message)) <= 16383 and text.count("`") == 6


def test_hosts_that_do_not_fold_leave_room_for_their_state():
    [line] = Message(table([("ant,bee," * 5000, "failed", "no route")])).safe_lines()
    assert line.startswith("ant,bee,") and line.endswith("…  failed  no route")


def test_a_reply_url_is_used_five_times_in_thirty_minutes_at_most():
    assert Place("C1", "https://chat.test/r", time.time() - 1700, replies=4).replies_left == 1
    assert Place("C1", "https://chat.test/r", replies=5).replies_left == 0
    assert Place("C1", "https://chat.test/r", time.time() - 1801).replies_left == 0


@pytest.mark.parametrize("text", ["", "\n", "token = hunter2", "hunter2\nhunter3"])
def test_a_file_that_is_not_one_secret_is_refused_unquoted(tmp_path, text):
    (path := tmp_path / "token").write_text(text)
    with pytest.raises(Refused, match="must hold the secret") as refusal:
        read_secret(path)
    assert "hunter" not in str(refusal.value).removeprefix(str(path))
