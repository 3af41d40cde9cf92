"""What a daemon would find if it read its files now, and what that would do to today's jobs."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal
from zlib import crc32

from poolkeeper.engine.host import Host
from poolkeeper.errors import Failure, Fault
from poolkeeper.pool.condor.dropins import Gate
from poolkeeper.pool.condor.facts import PolicyEffect
from poolkeeper.pool.ssh.knobs import EVICTION, JUDGED, LISTENING, POLICY, Knob, same
from poolkeeper.pool.ssh.shell import DiskSurvey
from poolkeeper.steps.settings import kind_of
from poolkeeper.values import counted, some

Occasion = Literal["gate", "reconfig", "restart"]
"""Why daemons would read their files. For the gate, nobody has asked for the rest to take effect."""

UNSET = Knob("", "a line that was taken out")
BY_THE_GATE = {"LOCAL_CONFIG_FILE", *Gate("", stops_queue=True).schedd_settings}
"""Settings that differ between a daemon and the site's files because poolkeeper's files change them."""


class Reading:
    """One daemon's config as it is on disk. `unread` are the settings that differ from those it has."""

    def __init__(
        self, host: Host, occasion: Occasion, daemon: str, address: str, as_if: Mapping[str, str]
    ) -> None:
        self.host, self.occasion, self.daemon, self.address = host, occasion, daemon, address
        self.kind = kind_of(daemon)
        # A restart is judged for all daemons at once, by the survey that its other steps take too.
        view = "STARTD" if (occasion, self.kind) == ("restart", "MASTER") else self.kind
        self.survey = host.shell.survey(host.machine, view, as_if) if as_if else host.survey(view)
        if self.survey.config_error:
            raise Failure(f"its HTCondor config does not parse: {self.survey.config_error}")
        is_known = not address or (occasion == "restart" and is_in_use(host, self.survey, self.kind))
        self.unread = {} if is_known else self.differences()
        if not (is_known or self.unread or as_if):
            host.notes.configs_in_use[view] = digest(self.survey)

    def differences(self) -> dict[str, Knob]:
        knobs, host = self.survey.knobs, self.host
        # An attribute whose line was taken out is not among the knobs, and START may need it.
        names = {*knobs, *re.findall(r"\w+", knobs.get("STARTD_ATTRS", UNSET).value.upper())}
        loaded = host.loaded(self.address, list(filter(self.is_comparable, names)), JUDGED)
        on_disk = {name: knobs.get(name, UNSET) for name in sorted(loaded) if self.is_comparable(name)}
        found = {name: knob for name, knob in on_disk.items() if not same(loaded[name], knob.value)}
        if any(not knob.file for knob in found.values()) and self.survey.build != host.running_build():
            # The tools on its disk have another build's defaults.
            return {name: knob for name, knob in found.items() if knob.file}
        return found

    def is_comparable(self, name: str) -> bool:
        knobs, prefixes = self.survey.knobs, ("", self.daemon, self.kind)
        knob, (prefix, _, plain) = knobs.get(name, UNSET), name.rpartition(".")
        applies = prefix in prefixes and not any(f"{each}.{name}" in knobs for each in prefixes)
        is_ours = "POOLKEEPER" in name or plain in BY_THE_GATE or (knob.file and not knob.is_the_sites)
        is_kept = "-poolkeeper-access-" in knob.file  # The pool ran with these rules before an install.
        return applies and not (is_ours or is_kept) and not re.search(r"\$(ENV|RANDOM)", knob.raw)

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

    def require_same_address(self) -> None:
        """Claims and sessions know a daemon by its address, and a change back leaves it deaf for a minute."""
        changed = {name: knob for name, knob in self.unread.items() if re.search(LISTENING, name)}
        loaded = self.host.condor.settings(self.address, list(changed)) if changed else {}
        if moved := {
            name: knob for name, knob in changed.items() if knob.value.lower() != loaded[name].lower()
        }:
            raise Failure(
                f"its daemons would change their addresses while they run. See {places(moved)}. "
                "Take the host offline before you make that change, and then restart it"
            )

    def effect(self) -> PolicyEffect:
        condor, effect = self.host.condor, PolicyEffect()
        if self.kind == "STARTD":
            knobs = {name: knob.value for name, knob in self.survey.knobs.items()}
            effect = condor.query("policy.on_slots", self.address, condor.collectors, knobs)
            if self.occasion == "restart":
                effect.evicts = []  # It will be empty by then.
        elif self.kind == "SCHEDD":
            changed = {name: knob.value for name, knob in self.unread.items()}
            effect = condor.query("policy.on_queue", self.address, changed)
        return effect

    def require_harmless_policy(self, may_evict: bool) -> None:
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
        if self.occasion == "gate" and (effect.refuses or self.could_evict_later()):
            raise not_asked_for(self.unread)

    def could_evict_later(self) -> bool:
        """A new rule that spares every job now may not in a moment, as when its memory is first measured."""
        rules = {name: knob for name, knob in self.survey.knobs.items() if re.search(EVICTION, name)}
        words = re.findall(r"\w+", " ".join(knob.value for knob in rules.values()).upper())
        if self.kind != "STARTD" or self.unread.keys().isdisjoint([*rules, *words]):
            return False
        return bool(self.host.condor.startd(self.address, self.host.site).claimed)


def digest(survey: DiskSurvey) -> int:
    return crc32(
        repr([(name, knob.value) for name, knob in survey.knobs.items() if knob.is_the_sites]).encode()
    )


def is_in_use(host: Host, survey: DiskSurvey, kind: str) -> bool:
    """A restart on a config that this run has seen in use brings nothing new, and asking is slow."""
    seen = host.notes.configs_in_use
    # A master is asked only for want of another daemon, so the word of any of them will do.
    return digest(survey) in (seen.values() if kind == "MASTER" else [seen.get(kind)])


def readers(host: Host, occasion: Occasion, daemons: Iterable[str] | None) -> dict[str, str]:
    """Their addresses by name, those with jobs first. A restart is judged whether or not they answer."""
    if occasion == "restart" and not host.machine.access_point and is_in_use(host, host.survey(), "STARTD"):
        return {"MASTER": ""}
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
        # A host behind a broker has its daemons off while the broker is off too.
        return with_jobs or (master if running or not host.machine.behind_broker else {"MASTER": ""})
    everyone = with_jobs | running | master
    return {name: everyone[name] for name in everyone if daemons is None or name in daemons} or master


def places(knobs: Mapping[str, Knob]) -> str:
    """Those that a file sets come first, since the others only follow from them."""
    in_order = sorted(knobs, key=lambda name: (not knobs[name].file, not re.search(POLICY, name)))
    return some((f"{name} at {knobs[name].source}" for name in in_order), 3)


def not_asked_for(unread: Mapping[str, Knob]) -> Failure:
    return Failure(
        f"its gate needs a reconfig, which would also put in force a change that it has not read: "
        f"{places(unread)}. Take that back, or run poolkeeper reconfig on it first"
    )
