"""What the steps rely on, checked through `Condor` and `Shell` alone, so that it runs on either kind of pool.

As a program, with a config file, it checks the real pool that HTCondor's configuration names.
"""

import sys
from contextlib import suppress
from pathlib import Path

import pytest

from poolkeeper.config import ConfigFile
from poolkeeper.errors import Fault, Unreachable
from poolkeeper.pool.condor.client import Condor
from poolkeeper.pool.condor.dropins import DaemonsHeldOff, Dropins, Gate, StandingTerm
from poolkeeper.pool.condor.facts import Command
from poolkeeper.pool.machine import Machine
from poolkeeper.pool.ssh.shell import Shell
from sandbox import until

SITE = "c0ffee"


def eventually(what, predicate):
    def holds():
        with suppress(Fault):
            return predicate()

    return until(holds, 120, what)


class Contract:
    """Needs a host wn001 with one job that saves its state, and a command that installs a new build."""

    def __init__(self, condor, shell, install):
        self.condor, self.shell, self.install = condor, shell, install
        self.ad = next(ad for ad in condor.ads("MASTER") if ad.machine.startswith("wn001."))
        self.host, self.shared_port = Machine(self.ad.machine), "sock=" in self.ad.address

    @property
    def master(self):
        return self.shell.master_address(self.host)

    def running(self):
        return {name: daemon for name, daemon in self.condor.daemons(self.master).items() if daemon.pid}

    def startd(self):
        return self.condor.startd(self.running()["STARTD"].address, SITE)

    def check(self):
        self.a_master_tells_its_daemons_and_build()
        self.a_command_runs_once_for_its_key()
        self.a_gate_takes_effect_once_the_term_is_read_and_spares_the_job()
        self.an_update_switches_the_gate_at_once_and_outlasts_a_reconfig()
        self.a_vacated_job_leaves()
        self.a_master_that_is_off_keeps_its_build_until_it_is_restarted()
        self.daemons_come_back_once_the_setting_is_gone()

    def a_master_tells_its_daemons_and_build(self):
        assert self.master == self.ad.address
        assert self.ad.daemons == list(self.running()) == ["STARTD"]
        assert self.condor.build(self.master) == self.ad.build == self.shell.survey(self.host).build

    def a_command_runs_once_for_its_key(self):
        assert not self.shell.once(self.host, "key").started
        assert eventually("false to end", lambda: self.shell.once(self.host, "key", "false", 5).status) == 1
        assert self.shell.once(self.host, "key", "true", 5).status == 1

    def a_gate_takes_effect_once_the_term_is_read_and_spares_the_job(self):
        gate, address = Gate("contract"), self.running()["STARTD"].address
        assert self.shell.put(self.host, SITE, Dropins(10, gate, term=StandingTerm(self.startd().limits)))
        assert not self.shell.put(self.host, SITE, Dropins(9)), "an older serial is ignored"
        assert not self.startd().gated and not self.startd().has_term

        self.condor.send(address, Command.RECONFIG)
        eventually("the gate", lambda: (startd := self.startd()).has_term and startd.in_force == gate.stamp)
        eventually("the collector", lambda: self.condor.loads(SITE)[self.host.name].stamp == gate.stamp)
        assert len(self.startd().claimed) == 1

    def an_update_switches_the_gate_at_once_and_outlasts_a_reconfig(self):
        gate, address = Gate("another"), self.running()["STARTD"].address
        self.condor.set_gate(address, SITE, None)
        assert not self.startd().in_force
        self.condor.set_gate(address, SITE, gate)
        self.condor.send(address, Command.RECONFIG)
        assert self.startd().in_force == gate.stamp

    def a_vacated_job_leaves(self):
        (schedd,) = self.condor.ads("SCHEDD")
        (job,) = self.condor.jobs(schedd.address, [self.host.name])
        (slot,) = self.startd().claimed
        assert (job.id, job.checkpoints) == (slot.job, True)
        assert self.condor.checkpoint_arrived(job) is None

        if not self.condor.vacate_job(job):
            self.condor.vacate_slot(self.running()["STARTD"].address, slot.name)
        eventually("an empty host", lambda: not self.startd().claimed)
        eventually("the checkpoint", lambda: self.condor.checkpoint_arrived(job))

    def a_master_that_is_off_keeps_its_build_until_it_is_restarted(self):
        self.condor.send(self.master, Command.DAEMONS_OFF)
        eventually("the daemons to stop", lambda: not self.running())
        self.shell.put(self.host, SITE, Dropins(11, Gate("contract"), DaemonsHeldOff(1, self.shared_port)))
        eventually("the install", lambda: self.shell.once(self.host, "install", self.install, 5).status == 0)
        installed = self.shell.survey(self.host).build
        assert self.condor.build(self.master) == self.ad.build != installed

        self.condor.send(self.master, Command.RESTART)
        eventually("the new build", lambda: self.condor.build(self.master) == installed)
        assert not self.running()
        assert (self.master == self.ad.address) == self.shared_port
        if not self.shared_port:
            with pytest.raises(Unreachable):
                self.condor.daemons(self.ad.address)

    def daemons_come_back_once_the_setting_is_gone(self):
        self.shell.put(self.host, SITE, Dropins(12))
        assert all("-term-" in path for path in self.shell.survey(self.host).dropins)
        self.condor.send(self.master, Command.RECONFIG, Command.DAEMONS_ON)
        eventually("an open startd", lambda: "STARTD" in self.running() and not self.startd().in_force)
        eventually("a new ad", lambda: self.condor.ads("MASTER", [self.host.name])[0].build != self.ad.build)


if __name__ == "__main__":
    config = ConfigFile(Path(sys.argv[1]))
    Contract(Condor(config, "main"), Shell(config), "copy-binaries").check()
