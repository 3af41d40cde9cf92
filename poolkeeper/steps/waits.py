"""What the steps that wait for jobs keep in their notes."""

from typing import Any

from poolkeeper.condor.job import Job
from poolkeeper.engine.host import Host


def age(host: Host, times: dict[str, Any], name: str) -> float:
    """Seconds of waiting since `name` was first noted. `waited` starts again with each step."""
    waited = host.waited
    times[name] = min(waited, times.get(name, waited))
    return float(waited - times[name])


def start_of(job: Job) -> str:
    return f"{job.id} {job.started:.0f}"
