"""Submits and follows test jobs, over ssh to an access point. `proof.sh` is the other end."""

import base64
import io
import tarfile
from collections.abc import Iterable, Mapping
from importlib.resources import files
from itertools import chain

from poolkeeper.pool.condor.proof import Draft, Result, TestJob, result_of
from poolkeeper.pool.machine import Machine
from poolkeeper.pool.ssh.connection import Ssh, call, parse_reply
from poolkeeper.values import printable

FUNCTIONS = files(__package__).joinpath("proof.sh").read_text()


class TestQueue:
    """One user's test jobs on one access point. Each has a name, so submitting it twice is safe."""

    def __init__(self, ssh: Ssh, access_point: Machine, job: TestJob) -> None:
        self._ssh, self.access_point, self.job = ssh, access_point, job

    def draft(self) -> Draft:
        facts, ad = parse_reply(self._run(self._with_files("draft")))
        if not (facts["uid_domain"] and ad.strip()):
            return Draft(refusal=complaint(facts))
        requirements = dict(each.partition(" ")[::2] for each in facts["requirement"])
        return Draft(ad, facts["uid_domain"][0], requirements)

    def submit(self, hosts: Mapping[str, str]) -> str:
        """`hosts` has each job's host, by the job's name. Returns why they were refused, if they were."""
        folders = call("make_folders", self.job.admitted.owner, *hosts)
        reply = self._run(f"{folders}\n{self._with_files('submit', *chain(*hosts.items()))}")
        return complaint(parse_reply(reply)[0]) if reply.strip() else ""

    def results(self, names: Iterable[str]) -> dict[str, Result]:
        found = {}
        for section in f"\n{self._run(self._as_owner('follow', *names))}".split("\njob ")[1:]:
            name, _, rest = section.partition("\n")
            facts, _ = parse_reply("\n".join(filter(None, rest.splitlines())))
            is_right = "echoed" in facts or not self.job.echoes
            found[name] = result_of("\n".join(facts["log"]), "".join(facts["stderr"]), is_right)
        return found

    def was_matched(self, name: str) -> bool:
        count = self._run(self._as_owner("matches", name)).strip()
        return count.isdigit() and int(count) > 0

    def withdraw(self, names: list[str]) -> None:
        self._run(f"{self._as_owner('withdraw', *names)}\n{call('remove_folders', *names)}")

    def _packed(self) -> str:
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
            for name, contents in self.job.files.items():
                entry = tarfile.TarInfo(name)
                entry.size, entry.mode = len(contents), 0o700
                archive.addfile(entry, io.BytesIO(contents))
        return base64.b64encode(packed.getvalue()).decode()

    def _with_files(self, *words: str) -> str:
        return f"printf %s {self._packed()} | {self._as_owner(*words)}"

    def _as_owner(self, *words: str) -> str:
        return f"{call('as_owner', self.job.admitted.owner, *words)} || true"

    def _run(self, script: str) -> str:
        return self._ssh.script(self.access_point, f"functions={call(FUNCTIONS)}\n{FUNCTIONS}\n{script}")


def complaint(facts: Mapping[str, list[str]]) -> str:
    lines = (text if name == "refused" else f"{name} {text}" for name in facts for text in facts[name])
    return (
        printable(" ".join(lines)).removeprefix("Submitting job(s)").strip(" .")[:400] or "it gave no reason"
    )
