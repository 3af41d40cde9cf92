"""Slack and Mattermost, as local stand-ins, talking to a real server."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import pairwise

import pytest

from poolkeeper.chat.cards import SPACING
from sandbox import until
from sandbox.serving import Served
from tests.standins import PATIENCE, Mattermost, Slack

PEOPLE = """
[people]
ada = {role = "admin", slack = "ADA", mattermost = "ADA"}
bo = {role = "admin", slack = "BO", mattermost = "BO"}
olu = {role = "operator", hosts = "wn001", slack = "OLU", mattermost = "OLU"}
vic = {role = "viewer", slack = "VIC", mattermost = "VIC"}
"""
both = pytest.mark.parametrize("platform", [Slack, Mattermost])


@contextmanager
def serving(site, chat):
    with Served(site.spawn("serve", "--port", "0")) as server:
        chat.poolkeeper = server.url
        yield server
    log = "".join(server.log)
    assert not [word for word in ("Traceback", chat.secret, chat.bot_token, "/reply/") if word in log], log


@pytest.fixture
def connect(site):
    with ExitStack() as stack:

        def connect(platform, serve=True, **settings):
            chat = stack.enter_context(platform())
            vars(chat).update(settings)
            site.configure(PEOPLE + chat.config(site.folder))
            if serve:
                stack.enter_context(serving(site, chat))
            return chat

        yield connect


def runs(site):
    return list(site.ledger.runs())


@pytest.mark.parametrize(
    ("platform", "settings"),
    [(Slack, {}), (Slack, {"socket_mode": True}), (Mattermost, {})],
    ids=["slack", "socket-mode", "mattermost"],
)
def test_an_operator_requests_an_admin_approves_and_one_message_follows(site, connect, platform, settings):
    """Scenario 32. The stand-ins give everyone the user name ada."""
    chat = connect(platform, **settings)
    assert "needs an admin" in chat.text(chat.say("OLU", "reboot wn002 --reason \u201cnew kernel\u201d"))
    card = chat.shown("awaiting approval", "new kernel", "The plan", "wn002")
    assert "Nobody approves their own" in chat.text(chat.press("OLU", card, "Approve"))
    assert "Only an admin" in chat.text(chat.press("VIC", card, "Approve"))
    assert "belongs to nobody" in chat.text(chat.press("EVE", card, "Approve"))
    assert "has changed" in chat.text(chat.say("BO", "approve 1 --plan 7"))
    assert site.ledger.run(1).state == "awaiting-approval"

    chat.press("BO", card, "Approve")
    assert "nothing to approve" in chat.text(chat.press("BO", card, "Approve"))
    assert not chat.buttons(chat.shown("succeeded", "requested by olu, approved by bo"))
    assert site.pool.hosts_that("rebooted") == ["wn002"] and len(chat.channel) == 1
    assert (site.ledger.run(1).request.by, site.ledger.run(1).request.via) == (
        "olu",
        platform.__name__.lower(),
    )
    assert [event.by for event in site.ledger.events() if event.kind == "approve"] == ["bo"]


@both
def test_repeats_make_one_run(site, connect, platform):
    """Scenario 33."""
    chat = connect(platform)
    command = chat.command("OLU", "offline wn001 --reason disk")
    with ThreadPoolExecutor() as threads:
        list(threads.map(chat.deliver, [command] * 4))
        chat.shown("Run 1", "succeeded")
        chat.deliver(command)

        dropped, preview = chat.say("ADA", "reboot wn003"), chat.say("ADA", "reboot wn002")
        assert "for ada to answer" in chat.text(chat.press("BO", preview, "Go ahead"))
        chat.press("ADA", dropped, "Cancel")
        assert "was cancelled" in chat.text(chat.press("ADA", dropped, "Go ahead"))
        assert len(runs(site)) == 1
        list(threads.map(lambda _: chat.press("ADA", preview, "Go ahead"), range(3)))
    chat.shown("reboot wn002", "succeeded")
    assert len(runs(site)) == len(chat.channel) == 2 and site.pool.hosts_that("rebooted") == ["wn002"]


@both
def test_forged_replayed_and_unknown_callers_change_nothing(site, connect, platform):
    chat = connect(platform)
    command = chat.command("ADA", "offline wn001 --reason forged")
    assert chat.send(command, secret="wrong").status_code == 401
    assert chat.post(f"/chat/{platform.__name__.lower()}", data=command).status_code == 401
    assert chat.post(f"/chat/{platform.__name__.lower()}", content=b"\xff\xfe").status_code == 401
    if platform is Slack:
        assert chat.send(command, age=600).status_code == 401
        certificate_check = chat.post("/chat/slack", data=command | {"ssl_check": "1"})
        assert (certificate_check.status_code, certificate_check.text) == (200, "")
    else:
        context = chat.buttons(chat.say("ADA", "reboot wn001"))["Cancel"]["integration"]["context"]
        assert (
            chat.send({"user_id": "ADA", "context": context | {"command": "shutdown --yes"}}).status_code
            == 401
        )
    for user, refusal in {"EVE": "belongs to nobody", "ada": "belongs to nobody", "VIC": "only read"}.items():
        assert refusal in chat.text(chat.say(user, "offline wn001 --reason no"))
    assert "Only an admin" in chat.text(chat.say("OLU", "doctor"))
    assert not runs(site)

    number = site.submit("reboot wn001 --at 1h")
    chat.deliver(pause := chat.command("ADA", f"pause {number}"))
    until(lambda: site.ledger.run(number).state == "paused", PATIENCE, "the pause")
    site.command("resume", number)
    chat.deliver(pause)
    assert "queued" in chat.text(chat.say("VIC", f"show {number}"))


@both
def test_a_reason_stays_text(site, connect, platform):
    chat, reason = connect(platform), "<!channel> @all\n``` <script> $(X) & co"
    chat.say("ADA", f"offline wn001 --reason '{reason}'")
    for message in chat.shown("succeeded"), chat.say("VIC", "status"):
        opening, *lines, closing = chat.text(message).split("\n")
        assert opening == closing == "```" and "`" not in "".join(lines) and "$(X)" in "".join(lines)
        assert "<" not in json.dumps(message) or platform is Mattermost
    assert message.get("skip_slack_parsing") or platform is Slack
    assert site.ledger.run(1).request.reason == reason


def test_the_grammar_is_the_command_lines_without_local_files(site, connect):
    chat = connect(Slack)
    site.run("offline wn001 --reason disk")
    for command, expected in {
        "": "rolling-upgrade",
        "help reboot": "--max-out",
        "skip --help": "RUN HOST",
        "--pool main reboot all \u2014dry-run": "The plan, for 5 hosts",
        "--pool mian status": "Did you mean main",
        "status": "4 online, 1 offline",
        "status wn001": "disk (root)",
        "runs": "offline wn001",
        "history wn001": "disk",
        "windows": "OPENS",
        "show 9": "no run 9",
        "rebot wn001": "Did you mean reboot",
        "reboot wn0001": "Did you mean",
        "reboot --hosts-file hosts.txt": "No such option",
        "start --addresses addresses.txt": "No such option",
        "token ada": "no command token",
        "offline wn001 --reason 'open": "No closing quotation",
        "status " + "x" * 4000: "at most 4000",
    }.items():
        assert expected in chat.text(chat.say("ADA", command)), command
    assert len(runs(site)) == 1


def test_socket_mode_reconnects_and_leaves_http_shut(site, connect):
    chat = connect(Slack, socket_mode=True)
    assert "RUN" in chat.text(chat.say("VIC", "runs"))
    chat.connections.pop().send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))
    assert "RUN" in chat.text(chat.say("VIC", "runs"))
    assert chat.send(chat.command("ADA", "offline wn001 --reason disk")).status_code == 401


def test_a_slow_answer_follows_its_acknowledgement_and_waits_out_a_rate_limit(site, connect):
    chat = connect(Slack, reply_trouble=[(429, {"Retry-After": "1"}, "rate_limited")])
    command = chat.command("VIC", "status")
    site.redis.send_signal(signal.SIGSTOP)
    try:
        assert "Working on it" in chat.text(chat.deliver(command))
    finally:
        site.redis.send_signal(signal.SIGCONT)
    assert "online" in chat.text(chat.later_answer(command))


def test_a_message_waits_out_trouble_and_outlives_its_server(site, connect):
    chat, job = connect(Slack, serve=False), site.pool["wn001"].add_job()
    chat.trouble = [(429, {"Retry-After": "3"}, {"ok": False, "error": "ratelimited"})]
    with serving(site, chat):
        chat.say("ADA", "reboot wn001 --yes")
        chat.shown("running", "ana")
        time.sleep(SPACING / 2)  # Lets it note what it has posted.
    chat.trouble = [(200, {"Retry-After": "1"}, {"ok": False, "error": "internal_error"})]
    site.pool["wn001"].end_job(job)
    with serving(site, chat):
        chat.shown("succeeded")
    gaps = [b - a for a, b in pairwise(when for when, path, *_ in chat.calls if path.startswith("/chat."))]
    assert gaps[0] >= 3 and min(gaps) >= 1 and len(chat.channel) == 1


@pytest.mark.parametrize(
    ("platform", "settings"),
    [
        (Slack, {"trouble": [(200, {}, {"ok": False, "error": "not_in_channel"})]}),
        (Mattermost, {"has_bot": False}),
    ],
    ids=["slack", "mattermost"],
)
def test_where_no_bot_can_post_the_reply_url_tells_the_milestones(site, connect, platform, settings):
    chat, job = connect(platform, **settings), site.pool["wn001"].add_job()
    code = chat.text(chat.say("ADA", "reboot wn001")).partition("confirm ")[2][:8]
    chat.say("ADA", f"confirm {code}")
    chat.shown("not kept up to date")
    site.pool["wn001"].end_job(job)
    chat.shown("succeeded")
    assert len(chat.channel) == 2


def test_a_message_that_can_no_longer_be_edited_is_followed_by_new_ones(site, connect):
    chat = connect(Mattermost, allows_edits=False)
    chat.say("OLU", "reboot wn002")
    chat.press("ADA", chat.shown("awaiting approval"), "Approve")
    assert "channel_id" in chat.shown("succeeded") and len(chat.channel) <= 3
