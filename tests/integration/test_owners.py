"""What the owners of jobs are told: by `notice`, and by mail through a real SMTP server."""

import socket
import time
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller

from poolkeeper.errors import Refused
from poolkeeper.workers.owner_mail import MailServer
from sandbox import until

REASON = "new UPS\r\nBcc: eve@elsewhere.test\r\n.\r\n\x1b[2J"


class Inbox:
    """`refused` are the addresses that it puts off."""

    def __init__(self):
        self.mails, self.refused = [], set()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.refused:
            return "451 Try later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
        return "250 OK"

    def of(self, owner, count):
        def texts():
            return [mail.get_content() for to, mail in self.mails if to == [f"{owner}@sim.test"]]

        until(lambda: len(texts()) >= count, 60, f"mail {count} to {owner}")
        return texts()


@pytest.fixture
def inbox(site):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = Controller(Inbox(), hostname="127.0.0.1", port=port)
    server.start()
    url = f"mailto://127.0.0.1:{port}?from=pool@sim.test&to=all@sim.test&cc=all@sim.test&+X-Key=hunter2"
    (site.folder / "owners.url").write_text(url)
    site.configure('[notify]\nowners_url_file = "owners.url"')
    yield server.handler
    server.stop()
    assert "hunter2" not in (site.folder / "worker.log").read_text()


def test_each_owner_hears_once_ahead_and_once_afterwards_though_a_worker_dies(site, inbox):
    host = site.pool["wn001"]
    anas, bos = host.add_job(owner="ana"), host.add_job(owner="bo", self_checkpoints=True)
    for owner in ("eve@elsewhere.test", "eve%elsewhere.test", "eve\r\nBcc: all@sim.test", "ana,bo"):
        host.add_job(owner=owner)
    site.pool["wn002"].add_job(owner="cy")
    inbox.refused = {"bo@sim.test"}
    number = site.submit(f"reboot wn001 --jobs wait --evict-after 1h --reason '{REASON}'")
    assert "start again from the beginning" in inbox.of("ana", 1)[0]
    until(lambda: site.ledger.redis.exists(f"poolkeeper:run:{number}:owners"), 30, "the mail to be recorded")

    site.workers[0].kill()
    inbox.refused = set()
    site.start_worker()
    assert "go on from a checkpoint" in inbox.of("bo", 1)[0]
    site.cli("amend", str(number), "--evict-after", "1s")
    assert site.settled(number).state == "succeeded"

    for owner, own, other in (("ana", anas, bos), ("bo", bos, anas)):
        ahead, afterwards = inbox.of(owner, 2)
        assert "new UPS" in ahead and "is over" in afterwards and "It stopped 1 job of yours" in afterwards
        for text in (ahead, afterwards):
            assert own.id.split("#")[1] in text and other.id.split("#")[1] not in text and "\x1b" not in text
    until(lambda: not site.ledger.redis.exists("poolkeeper:main:to-mail"), 30, "the last mail")
    assert len(inbox.mails) == 4 and not any(mail["Bcc"] or mail["Cc"] for _, mail in inbox.mails)


def test_an_outage_that_is_called_off_is_told_only_to_those_whose_jobs_would_overrun(site, inbox):
    site.pool["wn001"].add_job(owner="ana", limit=86400)
    site.pool["wn001"].add_job(owner="bo", limit=60)
    site.pool["wn002"].add_job(owner="cy")
    number = site.submit("outage wn001 --from 5h --until 9h --jobs evict --reason cooling")
    assert "Outage of wn001 from" in inbox.of("ana", 1)[0]
    site.command("cancel", number)
    assert "was called off" in inbox.of("ana", 2)[1] and len(inbox.mails) == 2
    assert site.cli("notice").stdout == ""


@pytest.mark.parametrize(
    "urls", ["json://127.0.0.1/hunter2", "mailto://:hunter2@", "", "mailto://a\nmailto://b"]
)
def test_only_one_mail_url_is_taken(tmp_path, urls):
    (tmp_path / "url").write_text(urls)
    with pytest.raises(Refused, match="must have") as refusal:
        MailServer(tmp_path / "url")
    assert "hunter2" not in str(refusal.value)


def test_a_notice_tells_only_of_work_that_touches_jobs(site):
    site.pool["wn001"].add_job(owner="ana")
    site.run("offline wn003 --reason disk")
    assert site.cli("notice").stdout == site.cli("notice", "--owner", "ana").stdout == ""

    hour = time.gmtime(time.time() + 7200).tm_hour
    window = f'cron = "0 {hour} * * *"\ntimezone = "UTC"\nduration = "1h"\nrun = "restart wn002 --jobs evict"'
    site.configure(f"[windows.nightly]\n{window}")
    site.await_waiting(site.submit(f"reboot wn001 --evict-after 1h --reason '{REASON}'"), "wn001", "ana")
    run, opening = site.json("notice", "--owner", "ana")["work"]
    assert run["headline"].startswith("Maintenance of wn001 is under way: new UPS  Bcc")
    assert run["your_jobs"][0].startswith("1 job of yours may be stopped")
    assert (
        opening["headline"].startswith("Maintenance of wn002 from")
        and "may be stopped" in opening["meaning"][0]
    )
    assert opening["your_jobs"] == ["None of your present jobs is affected."]
