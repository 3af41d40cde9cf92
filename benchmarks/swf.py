"""Reads a log of jobs in the Standard Workload Format of the Parallel Workloads Archive."""

import gzip
import zlib
from pathlib import Path
from typing import NamedTuple

FIELDS = 18
RUN_TIME, CORES_GIVEN, CORES_ASKED, TIME_ASKED, USER = 3, 4, 7, 8, 11
GZIP_MAGIC = b"\x1f\x8b"


class BadTrace(Exception):
    pass


class TracedJob(NamedTuple):
    seconds: int
    cpus: int
    limit: int | None
    owner: str


def read(path: Path) -> list[TracedJob]:
    """The jobs that ran, in the file's order. The file may be gzipped."""
    jobs = []
    for number, line in enumerate(lines_of(path), 1):
        if fields := line.partition(b";")[0].split():
            try:
                jobs.append(parse(fields))
            except ValueError, OverflowError:
                raise BadTrace(
                    f"{path}, line {number}: a job in the Standard Workload Format is {FIELDS} numbers."
                ) from None
    # The format has -1 for what is not known, as for a job that was cancelled in the queue.
    if ran := [job for job in jobs if job.seconds > 0 and job.cpus > 0]:
        return ran
    raise BadTrace(f"{path} has no job with a run time and a number of cores.")


def lines_of(path: Path) -> list[bytes]:
    try:
        data = path.read_bytes()
        return (gzip.decompress(data) if data.startswith(GZIP_MAGIC) else data).splitlines()
    except (OSError, EOFError, zlib.error) as error:
        raise BadTrace(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def parse(fields: list[bytes]) -> TracedJob:
    if len(fields) != FIELDS:
        raise ValueError
    numbers = [round(float(field)) for field in fields]
    cpus = numbers[CORES_GIVEN] if numbers[CORES_GIVEN] > 0 else numbers[CORES_ASKED]
    limit = numbers[TIME_ASKED] if numbers[TIME_ASKED] > 0 else None
    return TracedJob(numbers[RUN_TIME], cpus, limit, str(numbers[USER]))
