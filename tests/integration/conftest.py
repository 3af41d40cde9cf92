"""Fixtures for tests with a real Redis and real workers, on a simulated pool."""

from contextlib import ExitStack

import pytest

from sandbox.simulated import SimulatedPool, Site

SITES = pytest.StashKey[list[Site]]()


@pytest.fixture
def new_site(request):
    """`new_site(hosts=3, workers=1, config="")` starts a Redis, workers, and a pool of cm, ap and wn001...

    `hosts` is a number of execute hosts, or a `SimulatedPool`. Full names end in .sim.test.

    Asking for things:
        site.cli("offline", "wn001", "--reason", "disk", status=0)    also site.json(...), site.spawn(...)
        site.run("reboot all --max-out 2")       through the handler, in this process; gives the settled Run
        site.submit(line), site.command("cancel", number), site.settled(number)
        site.await_waiting(number, "wn001", pattern), site.await_status(number, pattern)
        site.handler, site.ledger, site.config      a RequestHandler, its Ledger and its ConfigFile
        site.direct                              an engine Pool in this process, as a worker has
        site.configure(toml)                     rewrites site.config_file, which is in site.folder

    The config has the commands install, reboot and health. `SimulatedHost.execute` lists those that do
    something on a host. Commands on the worker, such as hooks, run for real.

    Arranging and judging, on the pool's side (see `SimulatedHost` and `SimulatedPool`):
        job = site.pool["wn001"].add_job(seconds=None, owner="ana", limit=60);  .end_job(job)
        site.pool["wn002"].cut = True;  .power_off();  .failing.add("health");  .seconds["install"] = 2
        site.pool["wn001"].closed, .running, .build, .as_found
        site.pool.hosts_that("rebooted"), .hosts_that("evicted"), .most_at_once(), .log
        site.pool.when("ran", site.workers[0].kill)      at that very moment, once

    Processes: site.redis, site.workers, site.start_redis(), site.start_worker().
    """
    with ExitStack() as stack:

        def start(hosts=3, workers=1, config=""):
            pool = SimulatedPool(hosts) if isinstance(hosts, int) else hosts
            site = stack.enter_context(Site(pool, config))
            request.node.stash.setdefault(SITES, []).append(site)
            site.start_redis()
            for worker in [site.start_worker(wait=False) for _ in range(workers)]:
                site.await_worker(worker)
            return site

        yield start


@pytest.fixture
def site(new_site):
    """Three execute hosts and one worker."""
    return new_site()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        report.sections += [("site", site.report()) for site in item.stash.get(SITES, [])]
    return report
