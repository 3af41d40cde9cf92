"""The kinds of job, and where on a site each runs."""

from collections.abc import Callable

from sandbox import jobs
from sandbox.jobs import Dag, Job, Submitter
from sandbox.sites.site import Site

# Jobs that lead to more jobs are free to use any host, as they would be on a real pool.
KINDS: dict[str, Callable[[Site], Job]] = {
    "plain": lambda site: jobs.plain(site.lab, **site.job_options("wn002")),
    "saving": lambda site: jobs.saving(site.lab, **site.job_options("wn002")),
    "checkpointing": lambda site: jobs.checkpointing(site.lab, 6, **site.job_options("wn001")),
    "self-removing": lambda site: jobs.self_removing(site.lab, 6, **site.job_options("wn001")),
    "late-output": lambda site: jobs.late_output(site.lab, **site.job_options("wn002")),
    "parallel": lambda site: jobs.parallel(site.lab, **site.job_options("wn001")),
    "interactive": lambda site: jobs.interactive(site.lab, **site.job_options("wn001")),
    "local": lambda site: jobs.local(site.lab, access_point=site.access_point()),
    "submitting": lambda site: jobs.submitting(site.lab, **site.job_options()),
    "dag": lambda site: jobs.dag(site.lab, post_seconds=1, service=True, **site.job_options()),
    "flocked": lambda site: jobs.plain(site.lab, **site.job_options("wn002") | {"access_point": "guest"}),
}


def flocked_away(site: Site) -> Job:
    """Only a site with the flocking shape has somewhere to send it."""
    return jobs.plain(site.lab, access_point=site.access_point(), host="guest")


def parts(job: Job) -> list[Job]:
    """The job, and those that it submits."""
    if isinstance(job, Dag):
        return [job, *job.nodes.values(), *filter(None, [job.service])]
    return [job, *job.children] if isinstance(job, Submitter) else [job]


def names(text: str, job: Job) -> bool:
    return f"#{job.id} (" in text
