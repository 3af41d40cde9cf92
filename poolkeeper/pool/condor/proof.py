"""The test job: its files, and what its event log says became of it."""

import re
from pathlib import Path
from typing import Literal

from msgspec import Struct

from poolkeeper.errors import Refused
from poolkeeper.job_limits import declaring
from poolkeeper.pool.condor.dropins import TEST_JOB, Pass
from poolkeeper.values import printable, read_text

LARGEST_FILES = 2**20
OWN_PROGRAM = '#!/bin/sh\nIFS= read -r line <poolkeeper.in && echo "$line" >poolkeeper.out\n'
OWN_SUBMIT_FILE = """
executable = poolkeeper.sh
should_transfer_files = YES
when_to_transfer_output = ON_EXIT
transfer_input_files = poolkeeper.in, poolkeeper.out
transfer_output_files = poolkeeper.out
request_cpus = 1
request_memory = 32
request_disk = 1024
{limit}
requirements = TARGET.Arch =!= undefined && TARGET.OpSys =!= undefined
"""
# It takes only a free slot. Whatever becomes of poolkeeper, the schedd removes it in the end.
ALWAYS = """
initialdir = $(poolkeeper_folder)
log = poolkeeper.log
log_xml = false
error = poolkeeper.err
notification = never
hold = false
leave_in_queue = false
on_exit_hold = false
periodic_release = false
periodic_remove = time() - QDate > {seconds} + 60
MY.OnExitRemove = true
MY.{attribute} = "{mark}"
MY.PoolkeeperHost = "$(poolkeeper_host)"
requirements = ($(requirements:true)) && TARGET.Machine == MY.PoolkeeperHost
requirements = $(requirements) && (TARGET.RemoteUser ?: MY.User) == MY.User
"""
NAMES_FILES = re.compile(
    r"^\s*(?:executable|input|transfer_input_files)\s*=(.*)", re.IGNORECASE | re.MULTILINE
)
QUEUE = re.compile(r"^[ \t]*queue\b(?![ \t]*=)(.*)", re.IGNORECASE | re.MULTILINE)

EXECUTING, TERMINATED, ABORTED, HELD = "001", "005", "009", "012"
BROKEN_STARTS = ("002", "004", "007", "024")
HELD_BY_POLICY = {1, 3, 5, 14, 15, 16, 26, 27}  # HoldReasonCodes: by a person, a policy or the queue.
AT_ACCESS_POINT = re.compile(r"failure at access point .*? while .*?Details: (reading from|writing to) file")
MOST_BROKEN_STARTS = 2
COULD_NOT_RUN = "could not run"


class TestJob(Struct, frozen=True):
    """`files` are sent to the access point, by name. `echoes` means that its output must equal its input."""

    admitted: Pass
    files: dict[str, bytes]
    echoes: bool


class Draft(Struct, frozen=True):
    """The job's ad as it would be submitted, with the schedd's conditions. Or else why it cannot be."""

    ad: str = ""
    uid_domain: str = ""
    submit_requirements: dict[str, str] = {}
    refusal: str = ""


class HostRefusal(Struct, frozen=True):
    """Why a host would not take the job: by its policy, only at this hour, or for want of room."""

    kind: Literal["policy", "for now", "busy", "no room"]
    why: str


class Result(Struct, frozen=True):
    """`disturbed` means that it did not succeed, for a reason that says nothing about its host."""

    state: Literal["queued", "running", "passed", "failed", "disturbed"]
    why: str = ""  # For one that is queued again, what broke its last start.


def make_job(admitted: Pass, submit_file: Path | None, limit: str, seconds: float) -> TestJob:
    if submit_file:
        text, files = site_files(submit_file)
    else:
        declared = (f"MY.{name} = {value}" for name, value in declaring(limit, seconds).items())
        text = OWN_SUBMIT_FILE.format(limit="\n".join(declared))
        files = {"poolkeeper.sh": OWN_PROGRAM.encode(), "poolkeeper.in": f"{admitted.mark}\n".encode()}
        # It is sent empty, so that a job which fails shows its own error, and not that its output is missing.
        files["poolkeeper.out"] = b""
    text += "\n" + ALWAYS.format(attribute=TEST_JOB, mark=admitted.mark, seconds=int(seconds))
    return TestJob(admitted, files | {"poolkeeper.sub": text.encode()}, echoes=submit_file is None)


def site_files(submit_file: Path) -> tuple[str, dict[str, bytes]]:
    """Its text without the queue statement, and the files beside it that it names."""
    text = read_text(submit_file).replace("\r\n", "\n")
    if not text.strip():
        raise Refused(f"{submit_file} is empty.")
    if [arguments.strip() for arguments in QUEUE.findall(text)] not in ([], [""], ["1"]):
        raise Refused(f"{submit_file} must queue just one job.")
    names = {
        name.strip().removeprefix("./") for line in NAMES_FILES.findall(text) for name in line.split(",")
    }
    beside = [
        path for name in sorted(names) if "/" not in name and (path := submit_file.parent / name).is_file()
    ]
    if sum(path.stat().st_size for path in beside) > LARGEST_FILES:
        raise Refused(f"The files that {submit_file} names are over 1 MiB. Keep them on the access point.")
    return QUEUE.sub("", text), {path.name: path.read_bytes() for path in beside}


def result_of(log: str, stderr: str, is_output_right: bool) -> Result:
    """By the log and not the queue, since a job leaves that whether or not it succeeded."""
    state: Literal["queued", "running"] = "queued"
    broken_starts: list[str] = []
    for event in log.split("\n...")[:-1]:
        heading, *lines = (line.strip() for line in event.strip().splitlines())
        code, said = heading[:3], details(lines)
        if code == EXECUTING:
            state = "running"
        elif code == TERMINATED:
            return ending(lines[0], stderr, is_output_right)
        elif code == HELD:
            hold_code = int(found[1]) if (found := re.search(r"Code (\d+) Subcode", event)) else 0
            is_elsewhere = hold_code in HELD_BY_POLICY or AT_ACCESS_POINT.search(said)
            return Result("disturbed" if is_elsewhere else "failed", f"was held: {said}")
        elif code == ABORTED and not broken_starts:
            return Result("disturbed", f"was removed: {said}")
        elif code in BROKEN_STARTS:
            state = "queued"
            broken_starts.append(f"{COULD_NOT_RUN}: {said or heading.partition('.')[2][-60:]}")
    if len(broken_starts) >= MOST_BROKEN_STARTS:
        return Result("failed", broken_starts[-1])
    return Result(state, "".join(broken_starts))


def details(lines: list[str]) -> str:
    """An event's own words, without its figures of usage."""
    words = (
        line for line in lines if not re.search(r"  -  |^Code \d| : .*\d$|^Partitionable|^\(0\) CPU", line)
    )
    return printable(" ".join(words))[:400].rstrip(".")


def ending(line: str, stderr: str, is_output_right: bool) -> Result:
    said = f": {printable(stderr.strip())}" if stderr.strip() else ""
    if found := re.search(r"return value ([1-9]\d*)", line):
        return Result("failed", f"exited with status {found[1]}{said}")
    if found := re.search(r"signal (\d+)", line):
        return Result("failed", f"was killed by signal {found[1]}{said}")
    return Result("passed") if is_output_right else Result("failed", f"sent back the wrong output{said}")
