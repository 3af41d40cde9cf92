"""Judging a host's config before a live daemon reads it. Every reconfig, restart and reboot comes here.

HTCondor's own daemons are the judges, in a trial start. What that cannot show is what the policy would do to
today's jobs, and whether the pool could still talk to the host.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Literal

from poolkeeper.condor.dropins import Dropins, Term, is_gated, path_of
from poolkeeper.condor.facts import Effect
from poolkeeper.engine.host import Host
from poolkeeper.errors import Failure, Fault
from poolkeeper.hosts.knobs import ACCESS, JUDGED, POLICY, Knob, same
from poolkeeper.hosts.shell import Survey
from poolkeeper.hosts.trial import DAEMONS, Trial
from poolkeeper.hosts.trials import Trials, likeness
from poolkeeper.steps.settings import daemon_list, kind_of
from poolkeeper.values import counted, some

Occasion = Literal["gate", "reconfig", "restart"]
"""Why daemons would read their files. For the gate, nobody has asked for the rest to take effect."""

UNSET = Knob("", "a line that was taken out")
UNTRIED = "No trial start can run there, as in many containers, so its config was only parsed."

trials = Trials()


def require_sound_config(
    host: Host,
    occasion: Occasion = "restart",
    daemons: Iterable[str] | None = None,
    as_if: Mapping[str, str] = {},
    may_evict: bool = False,
) -> None:
    """Raise if reading its config would end a daemon or a job, or cut the host off from its pool.

    `daemons` are those that would read it, if not all. `as_if` has files that are yet to be written.
    """
    readings = [
        Reading(host, name, address, as_if) for name, address in readers(host, occasion, daemons).items()
    ]
    for reading in readings:
        reading.require_parses()
    unread = {name: knob for reading in readings for name, knob in reading.unread.items()}
    if access := {name: knob for name, knob in unread.items() if re.search(ACCESS, name)}:
        require_still_in_pool(host, occasion, access, as_if)
    if occasion == "restart" or unread:  # A daemon that reads what it has already stays as it is.
        trial = try_start(host, readings[0].survey, as_if)
        require_passed(host, trial, readings[0].survey.knobs, unread)
        if occasion != "reconfig" or host.marks.holds:
            require_gated(host, trial, readings[0].survey)
        if not trial.tried and occasion != "restart" and not as_if:
            require_little_at_stake(host, occasion, unread)
    for reading in readings:
        if reading.unread and (occasion != "restart" or kind_of(reading.daemon) == "SCHEDD"):
            reading.require_harmless_policy(occasion, may_evict)


def readers(host: Host, occasion: Occasion, daemons: Iterable[str] | None) -> dict[str, str]:
    """Their addresses by name, those with jobs first. A restart is judged whether or not they answer."""
    try:
        running = {name: daemon.address for name, daemon in host.running().items() if daemon.address}
    except Fault:
        if occasion != "restart":
            raise
        return {"MASTER": ""}
    with_jobs = {
        name: running[name] for name in sorted(running, reverse=True) if kind_of(name) in ("STARTD", "SCHEDD")
    }
    master = {"MASTER": host.machine.address}
    if occasion == "restart":
        return with_jobs or master
    everyone = with_jobs | running | master
    return {name: everyone[name] for name in everyone if daemons is None or name in daemons} or master


class Reading:
    """One daemon's config as it is on disk. `unread` are the settings that differ from those it has."""

    def __init__(self, host: Host, daemon: str, address: str, as_if: Mapping[str, str]) -> None:
        self.host, self.daemon, self.address = host, daemon, address
        kind = kind_of(daemon)
        self.survey = host.shell.survey(host.machine, kind, as_if) if as_if else host.survey(kind)
        if self.survey.config_error:
            raise Failure(f"its HTCondor config does not parse: {self.survey.config_error}")
        self.unread = self.differences() if address else {}

    def differences(self) -> dict[str, Knob]:
        knobs, own = self.survey.knobs, ("", self.daemon, kind_of(self.daemon))

        def is_comparable(name: str) -> bool:
            knob = knobs.get(name, UNSET)
            is_own = name.rpartition(".")[0] in own and not any(f"{each}.{name}" in knobs for each in own)
            is_ours = (
                "POOLKEEPER" in name or name == "LOCAL_CONFIG_FILE" or (knob.file and not knob.is_the_sites)
            )
            return is_own and not is_ours and not re.search(r"\$(ENV|RANDOM)", knob.raw)

        loaded = self.host.condor.call(
            "knobs.loaded", self.address, list(filter(is_comparable, knobs)), JUDGED
        )
        on_disk = {name: knobs.get(name, UNSET) for name in sorted(loaded) if is_comparable(name)}
        return {name: knob for name, knob in on_disk.items() if not same(loaded[name], knob.value)}

    def require_parses(self) -> None:
        """Some settings are read only when a job needs them, which no trial has."""
        host, knobs = (
            self.host,
            {name: knob for name, knob in self.survey.knobs.items() if knob.value.strip()},
        )
        policy = {name: knob.value for name, knob in knobs.items() if re.search(POLICY, name)}
        for name in host.batch.shared(repr(policy), lambda: host.condor.unparsable(policy)):
            raise Failure(f"{name} = {policy[name]} is not an expression, at {knobs[name].source}")
        typed = {
            name: (knob.value, knob.expects)
            for name, knob in knobs.items()
            if name in self.unread and name not in policy and knob.file and knob.numeric
        }
        for name in host.condor.call("knobs.mistyped", typed) if typed else ():
            raise Failure(
                f"{name} = {knobs[name].value} is not {knobs[name].expects}, at {knobs[name].source}"
            )

    def effect(self) -> Effect:
        condor, kind = self.host.condor, kind_of(self.daemon)
        knobs = {
            name: knob.value
            for name, knob in (self.unread if kind == "SCHEDD" else self.survey.knobs).items()
        }
        effect = Effect()
        if kind == "STARTD":
            effect = condor.query("policy.on_slots", self.address, condor.collectors, knobs)
        elif kind == "SCHEDD":
            effect = condor.query("policy.on_queue", self.address, knobs)
        return effect

    def require_harmless_policy(self, occasion: Occasion, may_evict: bool) -> None:
        effect, cause = self.effect(), places(self.unread)
        jobs = f"{counted(len(effect.evicts), 'job')}: {some(effect.evicts, 10)}"
        if effect.fault:
            raise Failure(f"it would take no job, since START {effect.fault}. New in its config: {cause}")
        if effect.evicts and not may_evict:
            raise Failure(
                f"its config would evict {jobs}. New in it: {cause}. To allow that: reconfig --jobs evict"
            )
        if effect.evicts:
            self.host.remark(f"The new policy evicts {jobs}.")
        if effect.refuses and occasion == "gate":
            raise not_asked_for(self.unread)


def places(knobs: Mapping[str, Knob]) -> str:
    """Those that a file sets come first, since the others only follow from them."""
    in_order = sorted(knobs, key=lambda name: (not knobs[name].file, not re.search(POLICY, name)))
    return some((f"{name} at {knobs[name].source}" for name in in_order), 3)


def not_asked_for(unread: Mapping[str, Knob]) -> Failure:
    return Failure(
        f"its gate needs a reconfig, which would also put in force a change that it has not read: "
        f"{places(unread)}. Take that back, or run poolkeeper reconfig on it first"
    )


def require_still_in_pool(
    host: Host, occasion: Occasion, access: dict[str, Knob], as_if: Mapping[str, str]
) -> None:
    """Only `reconfig` watches such a change take effect, and takes it back."""
    if occasion == "gate":
        raise not_asked_for(access)
    with suppress(Fault):  # With the collector down, there is nothing to reach.
        host.ads("MASTER")
        if (outcome := host.shell.reaches_collector(host.machine, as_if)).status:
            said = " ".join(outcome.output.split())[:200] or "no answer"
            raise Failure(f"it would not reach its collector ({said}). New in its config: {places(access)}")


def try_start(host: Host, survey: Survey, as_if: Mapping[str, str]) -> Trial:
    """With the standing term in place, so that it also shows whether the gate would hold."""
    folder = host.shell.folder(host.machine)
    listed = daemon_list(
        " ".join(survey.knobs.get(name, UNSET).value for name in ("DAEMON_LIST", "MASTER_HA_LIST"))
    )
    daemons = [name for name in DAEMONS if name in listed or name in host.machine.roles]
    path = path_of("term", folder, host.site, host.name)
    term = Dropins(0, term=Term("True")).files(folder, host.site, host.name)[path] or ""
    files = {path: term, **as_if} if "STARTD" in daemons else as_if
    kind = likeness(survey, host.name), host.site, folder, *daemons
    return trials.once(kind, lambda: host.shell.trial(host.machine, daemons, files))


def require_passed(host: Host, trial: Trial, knobs: dict[str, Knob], unread: dict[str, Knob]) -> None:
    for daemon, words in trial.died.items():
        named = {
            name: knob
            for name, knob in knobs.items()
            if knob.is_the_sites
            and (re.search(rf"\b{re.escape(name)}\b", words) or f"'{knob.value}'" in words)
        }
        cause = f". See {places(named or unread)}" if named or unread else ""
        raise Failure(f"its {daemon.lower()} does not start on its config: {words}{cause}")
    for name in map(str.upper, trial.dropped):
        if (knob := knobs.get(name)) and (name in unread or "STARTD_ATTRS" in unread):
            raise Failure(f"{knob.name} = {knob.value} is not an expression, at {knob.source}")
    if trial.slots and all(broken := [slot.get("slotbrokenreason") for slot in trial.slots]):
        raise Failure(f"its startd would have only broken slots: {broken[0]}")
    if not trial.tried:
        host.remark(UNTRIED)


def require_working_gate(host: Host) -> None:
    """Before the host has the standing term, only a trial can show that the site's settings let it work."""
    require_gated(host, try_start(host, host.survey(), {}), host.survey())


def require_gated(host: Host, trial: Trial, survey: Survey) -> None:
    if not all(is_gated(slot, host.site) for slot in trial.slots):
        raise no_effect(host, survey)


def no_effect(host: Host, survey: Survey) -> Failure:
    pattern = r"(START|WITHINRESOURCELIMITS|_CLAUSES|^LOCAL_CONFIG_FILE)$"
    suspects = {
        name: knob for name, knob in survey.knobs.items() if knob.is_the_sites and re.search(pattern, name)
    }
    return Failure(
        f"the gate has no effect. Either HTCondor does not read {host.shell.folder(host.machine)}, so change "
        f"dropin_dir, or it reads another file last of all. See {places(suspects)}"
    )


def require_little_at_stake(host: Host, occasion: Occasion, unread: dict[str, Knob]) -> None:
    """With no trial, a host that has no job must be the first to read a change."""
    if occasion == "reconfig" and any(lane.state == "done" for lane in host.peers().values()):
        return
    schedds = host.running("SCHEDD").values()
    if any(each.claimed for each in host.startds().values()) or any(
        host.condor.jobs(each.address) for each in schedds
    ):
        raise Failure(
            f"it has jobs, and no trial start can run there to judge what is new in its config: "
            f"{places(unread)}. Run poolkeeper reconfig on it together with an empty host, which goes first"
        )
