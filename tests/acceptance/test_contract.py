"""The simulated pool and a real one keep the same contract."""

import sys
from pathlib import Path

import pytest

from sandbox import jobs
from sandbox.simulated import SimulatedPool, Site
from tests.acceptance.contract import Contract

ports = pytest.mark.parametrize("shared_port", [True, False])


@ports
def test_the_simulated_pool(shared_port):
    with Site(SimulatedPool(1, shared_port)) as site:
        site.pool["wn001"].add_job(sends_files_on_evict=True)
        Contract(site.direct.condor, site.direct.shell, "install").check()


@ports
def test_a_real_pool(new_lab, keeper, shared_port):
    lab = new_lab(workers=1, config=f"USE_SHARED_PORT = {shared_port}")
    jobs.saving(lab).wait_running()
    contract = [sys.executable, "-m", Contract.__module__, keeper(lab).config_file]
    lab.on_admin("env", f"PYTHONPATH={Path(__file__).parents[2]}", *contract, timeout=300)
