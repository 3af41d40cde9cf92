"""What the owners of jobs are told by mail, and how it reaches them and nobody else."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

lazy import apprise

from poolkeeper.engine.model.run import Run
from poolkeeper.errors import Refused
from poolkeeper.requests import notice, owners
from poolkeeper.requests.evictions import StoppedJob
from poolkeeper.requests.maintenance import Maintenance
from poolkeeper.values import clock, counted, printable, some
from poolkeeper.workers.notifier import read_urls

# With no @, % or !, by which a name could choose another domain.
MAILBOX = re.compile(r"\w[\w.-]{0,63}", re.ASCII)


class Mail(NamedTuple):
    """No one's own words go into the subject."""

    subject: str
    lines: list[str]


def mail_ahead(pool: str, work: Maintenance, affected: owners.Affected) -> Mail:
    lines = [notice.headline(work), "", *owners.sentences(affected), "", *notice.meaning(work)]
    lines += ["", "You need not submit anything again. You will get one more message, when it is over."]
    return Mail(f"{'An outage' if work.outage else 'Maintenance'} of pool {pool} affects your jobs", lines)


def mail_afterwards(run: Run, stopped: list[StoppedJob]) -> Mail:
    what = f"The {'outage' if run.scope == 'outage' else 'maintenance'} of pool {run.pool}"
    outcome = "was called off" if run.cancelled_by else "is over"
    lines = [f"{what} {outcome}, as of {clock(run.ended or 0)}."]
    lines += [f"It was for: {run.request.reason}"] if run.request.reason else []
    lines += ["Some hosts may not be back yet."] if run.state == "failed" else []
    lines += [
        "",
        *fates(stopped),
        "Jobs that are in the queue start by themselves. condor_q shows how they stand.",
    ]
    return Mail(f"{what} {outcome}", lines)


def fates(stopped: list[StoppedJob]) -> Iterator[str]:
    for resumes, fate in ((False, "start again from the beginning"), (True, "go on from a checkpoint")):
        if jobs := [each.job.id.rpartition("#")[0] for each in stopped if each.resumes == resumes]:
            yield f"It stopped {counted(len(jobs), 'job')} of yours, to {fate}: {some(jobs, 20)}."


class MailServer:
    """Writes to each owner at the domain of the sender's address."""

    def __init__(self, url_file: Path) -> None:
        urls = list(read_urls(url_file).values())
        if len(urls) != 1:
            raise Refused(f"{url_file} must have one URL.")
        self._url, self._url_file = urls[0], url_file
        self._service()

    def _service(self) -> Any:
        logging.getLogger("apprise").disabled = True  # It logs URLs, and those hold secrets.
        # Any other service would show every owner's message in one place.
        is_mail = re.match("mailtos?://", self._url, re.IGNORECASE)
        if not (service := is_mail and apprise.Apprise.instantiate(self._url)):
            raise Refused(
                f"{self._url_file} must have a mailto:// or mailtos:// URL, with a sender's address."
            )
        return service

    def send(self, owner: str, mail: Mail) -> bool:
        if not MAILBOX.fullmatch(owner):
            return False
        service = self._service()
        service.targets = [(False, f"{owner}@{service.from_addr[1].rpartition('@')[2]}")]
        service.cc, service.bcc, service.notify_format = set(), set(), apprise.NotifyFormat.TEXT
        body = "\n".join(map(printable, mail.lines))
        return bool(
            apprise.Apprise(service).notify(body, mail.subject, body_format=apprise.NotifyFormat.TEXT)
        )
