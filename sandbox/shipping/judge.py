"""Whether an upgrade worked, by the pool's own account."""

from collections.abc import Iterator
from contextlib import contextmanager

from sandbox import Lab, jobs


@contextmanager
def upgraded_meanwhile(lab: Lab) -> Iterator[None]:
    """Every daemon ends on the new build, a job resumes from its checkpoint, and no gate is left."""
    daemons = {host: lab.daemons(host) for host in lab.hosts}
    job = jobs.checkpointing(lab).wait_running().wait_checkpointed()
    yield
    for host, names in daemons.items():
        assert lab.builds(host) == dict.fromkeys(names, lab.new_build), (host, lab.builds(host))
    require_open(lab)
    assert job.wait_running(starts=2).finish().succeeded and job.resumed, job.history


def require_open(lab: Lab) -> None:
    left = [name for host in lab.hosts for name in lab.drop_ins(host) if name.startswith("zz-poolkeeper")]
    assert not left, left
