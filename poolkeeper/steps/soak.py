"""Between waves: users' jobs on the changed hosts are compared with those on the rest."""

import time

from poolkeeper.engine.host import Host
from poolkeeper.engine.model.lane import POOL
from poolkeeper.engine.step import Done, Step, Verdict, Waiting
from poolkeeper.errors import Failure, Fault, Trouble
from poolkeeper.pool.comparison import Comparison, compare
from poolkeeper.pool.condor.facts import short_build, version
from poolkeeper.pool.condor.job import JobStart
from poolkeeper.values import counted, some, span

LOOKS = 20
# Together these stop a harmless change in at most 3 soaks of 1,000.
CHANCE_MEANWHILE, CHANCE_AT_THE_END = 0.00005, 0.002
FEWEST_JOBS = 5
REOPENS_WITHIN = 5  # A host takes jobs a moment before its lane is done.


class Soaked(Step, frozen=True):
    """Jobs do no worse on the changed hosts than on the others."""

    wave: int
    hosts: list[str]
    seconds: float

    def patience(self, host: Host) -> None:
        return None

    def check(self, host: Host) -> Verdict:
        if self.wave in host.notes.soaks_passed:
            return Done()
        done = (lane for lane in host.peers().values() if lane.state == "done" and lane.host != POOL)
        changed = {
            lane.host: lane.since - REOPENS_WITHIN for lane in done if lane.was_changed_or_reconfigured
        }
        if newest := [changed[name] for name in self.hosts if name in changed]:
            left, look = self.seconds - host.waited, f"look {int(LOOKS * host.waited / self.seconds)}"
            if look not in host.notes.first_seen or left <= 0:
                self.judge(host, changed, since=max(min(newest), host.notes.soak_failed), is_over=left <= 0)
                host.notes.first_seen[look] = host.waited
            if left > 0:
                next_look = time.time() + min(left, self.seconds / LOOKS)
                return Waiting(
                    f"the soak of wave {self.wave}, of {span(self.seconds)}", next_look, watched=True
                )
        host.notes.soaks_passed.append(self.wave)
        host.notes.first_seen.clear()
        return Done()

    def judge(self, host: Host, changed: dict[str, float], since: float, is_over: bool) -> None:
        attempts, unread = recent_attempts(host, since)
        found = compare(
            (each for each in attempts if each.machine in changed and each.started >= changed[each.machine]),
            (each for each in attempts if each.machine not in changed),
        )
        if found.is_worse(CHANCE_AT_THE_END if is_over else CHANCE_MEANWHILE):
            host.notes.first_seen.clear()
            host.notes.soak_failed = time.time()
            raise Failure(f"in the soak of wave {self.wave}, {found.describe()}")
        if is_over:
            self.report(host, found, unread)

    def report(self, host: Host, found: Comparison, unread: list[str]) -> None:
        gaps = f". The history of {some(unread)} cannot be read" if unread else ""
        unmatched = f"{counted(found.unmatched, 'job')} failed, with none of their like on unchanged hosts"
        if found.ended < FEWEST_JOBS and found.unmatched <= found.ended:
            counts = f"{counted(found.ended, 'job')} ended on the changed hosts, and {FEWEST_JOBS} are needed"
            host.notes.question = f"too little evidence in the soak of wave {self.wave}: {counts}{gaps}"
        elif found.unmatched > found.ended:
            host.notes.question = f"too little evidence in the soak of wave {self.wave}: {unmatched}{gaps}"
        else:
            host.remark(f"In the soak of wave {self.wave}, {found.describe()}{gaps}.")


def recent_attempts(host: Host, since: float) -> tuple[list[JobStart], list[str]]:
    """With the names of whatever could not be asked."""
    try:
        schedds = host.condor.ads("SCHEDD")
    except Fault:
        return [], ["the pool"]
    attempts, unread = [], []
    for schedd in schedds:
        try:
            attempts += host.condor.query("history.attempts", schedd.address, since)
        except Trouble:
            unread.append(schedd.name)
    return attempts, unread


class OnSoakedBuild(Step, frozen=True):
    """The host has no other build than the earlier waves were given."""

    def check(self, host: Host) -> Verdict:
        if (build := host.running_build()) == host.found.build:
            return Done()
        earlier = (lane for lane in host.peers().values() if lane.stage < host.lane.stage)
        soaked = {lane.notes.ended_on for lane in earlier if lane.state == "done"} - {""}
        # An access point may have another operating system's package of the same version.
        name = version if host.machine.vital else str
        if soaked and name(build) not in map(name, soaked):
            why = f"was given {short_build(build)}, and the earlier waves {some(map(short_build, soaked))}"
            host.notes.question = f"{host.name} {why}"
            raise Failure(f"it {why}")
        host.notes.ended_on = build
        return Done()
