"""A pool whose execute hosts each run a job, while a damaged config lies unread on their disks."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import classad2

from sandbox import Host, Keeper, Lab, Version, jobs, until
from sandbox.sites.judge import POOL_WORKS_IN, harm_to
from sandbox.sites.site import POOL_TROUBLE
from sandbox.sites.trial import ledger_of
from sandbox.sites.worker import program

CONFIG = Path(__file__).with_name("execute.config").read_text()
PATH = "/etc/condor/config.d/50-site.config"
TERM = "/etc/condor/config.d/zz-poolkeeper-*-term-*.config"
# The second loses the gate's standing term before each trial, so closing it takes a first reconfig.
HOSTS = "wn001", "wn002"
WITHOUT_TERM = HOSTS[1]
NO_PLUGINS = "ENABLE_URL_TRANSFERS = False"  # Each reconfig and each job would start them all.


@dataclass
class Outcome:
    faults: list[str] = field(default_factory=list)
    statuses: dict[str, int] = field(default_factory=dict)
    refusing_policy: bool = False
    transcript: str = ""


class DamagedPool:
    def __init__(self, lab: Lab, keeper: Keeper) -> None:
        self.lab, self.keeper = lab, keeper
        keeper("offline", *HOSTS, "--reason", "so that the standing term is there")
        keeper("online", *HOSTS)
        self._jobs = [jobs.plain(lab, host=host) for host in HOSTS]
        for job in self._jobs:
            job.wait_running()
        self._pids = {host: self._daemon_pids(host) for host in HOSTS}
        self._ledger = ledger_of(keeper)
        self._mendings = self._submitted = 0
        self._mend()

    def try_out(self, damaged: str) -> Outcome:
        """The pool can be used again unless the outcome has faults."""
        outcome = Outcome()
        try:
            outcome.faults += self._close_and_open(damaged, outcome)
            outcome.faults += [] if outcome.faults else self._reconfigure(damaged, outcome)
        except (*POOL_TROUBLE, AssertionError) as error:
            outcome.faults += [str(error), *self._harm()]
        return outcome

    def _close_and_open(self, damaged: str, outcome: Outcome) -> list[str]:
        self._write(damaged, *HOSTS)
        self._run(outcome, "offline", *HOSTS, "--reason", "a bad disk")
        self._run(outcome, "online", *HOSTS)
        # Each new starter reads the files for itself, so a job could die of damage that no daemon has read.
        self._write(CONFIG, *HOSTS)
        faults = self._harm() or [*self._unserved(self._short_jobs(*HOSTS)), *self._harm()]
        return [f"after offline and online, {fault}" for fault in faults]

    def _reconfigure(self, damaged: str, outcome: Outcome) -> list[str]:
        """On the host that has to be reconfigured anyway to lose its term, since that is most of the cost."""
        host = WITHOUT_TERM
        self._write(damaged, host)
        accepted = self._run(outcome, "reconfig", host) == 0
        if not accepted:
            self._write(CONFIG, host)
        if not (faults := self._harm()):
            short = self._short_jobs(host)
            outcome.refusing_policy = accepted and self._start_refuses(host, short[host])
            if outcome.refusing_policy:
                self._mend()  # If the policy is all that keeps the job out, it runs now.
            faults = [*self._unserved(short), *self._harm()]
        if not faults and not outcome.refusing_policy:
            self._mend()
        return [f"after reconfig, {fault}" for fault in faults]

    def _run(self, outcome: Outcome, command: str, *arguments: str) -> int:
        done = self.keeper(command, *arguments, status=None)
        outcome.statuses[command] = done.returncode
        outcome.transcript += f"$ poolkeeper {command}\n{done.stderr}{done.stdout}exit {done.returncode}\n"
        return done.returncode

    def _write(self, text: str, *hosts: str) -> None:
        for host in hosts:
            self.lab.write(host, PATH, text)

    def _mend(self) -> None:
        """The daemons must have read the good file before the next damage is done."""
        for run in self._ledger.unfinished_runs():
            self.keeper("cancel", str(run.id), status=None)
        until(lambda: not self._ledger.unfinished_runs(), 60, "the failed runs to end")
        self._mendings += 1
        self._write(f"{CONFIG}MENDINGS = {self._mendings}\n", WITHOUT_TERM)
        has_read = f'[ "$(condor_config_val -startd MENDINGS)" = {self._mendings} ]'
        self.lab.on(
            WITHOUT_TERM, f"rm -f {TERM}; systemctl reload condor; until {has_read}; do sleep 0.3; done"
        )

    def _daemon_pids(self, host: str) -> str:
        """The oldest of each, since a daemon forks for a moment to answer a query or start a job."""
        each = "for name in master startd shared_p; do pgrep -o -x condor_$name; done"
        return self.lab.on(host, each, check=False)

    def _harm(self) -> list[str]:
        faults = [fault for job in self._jobs for fault in harm_to(job, previews="", ended=False)]
        faults += [f"the job on {job.host} no longer runs" for job in self._jobs if not job.running]
        changed = [host for host, pids in self._pids.items() if self._daemon_pids(host) != pids]
        return faults + [f"a daemon on {host} has ended" for host in changed]

    def _short_jobs(self, *hosts: str) -> dict[str, jobs.Job]:
        self._submitted = int(time.time())
        return {host: jobs.plain(self.lab, host=host, seconds=0) for host in hosts}

    def _unserved(self, short: dict[str, jobs.Job]) -> Iterator[str]:
        with suppress(TimeoutError):
            until(lambda: all(job.succeeded for job in short.values()), POOL_WORKS_IN, "the short jobs")
        for host, job in short.items():
            if not job.succeeded:
                yield f"no new job runs on {host}"
            # A collector goes on listing a lost host for 15 minutes, and even matches jobs to it.
            elif not any(slot["LastHeardFrom"] >= self._submitted for slot in self.lab.slots(host)):
                yield f"the collector no longer hears from {host}"

    def _start_refuses(self, host: str, job: jobs.Job) -> bool:
        """By the startd's own ad, which the collector may not have yet."""
        ask = 'condor_status -pool "$(head -1 /var/log/condor/.startd_address)" -long'
        slot_ad = self.lab.on(host, f"{ask} -constraint PartitionableSlot", check=False)
        job_ad = self.lab.on("ap", f"condor_q -long {job.id}")
        if not (slot_ad and job_ad):
            return False
        slot = classad2.parseOne(slot_ad)
        slot["Requirements"] = classad2.ExprTree("START")
        return not classad2.parseOne(job_ad).matches(slot)


@contextmanager
def damaged_pool(version: Version, without: str | None = None) -> Iterator[DamagedPool]:
    hosts = dict.fromkeys(HOSTS, Host("execute", NO_PLUGINS, files={PATH: CONFIG}))
    lab = Lab(workers=0, extra=hosts, htcondor=version)
    with ExitStack() as stack:
        stack.push(lab)
        lab.up()
        yield DamagedPool(lab, stack.enter_context(Keeper(lab, program=program(without))))
