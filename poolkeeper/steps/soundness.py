"""Judging a host's config before a live daemon reads it. Every reconfig, restart and reboot comes here.

HTCondor's own daemons are the judges, in a trial start. What that cannot show is what the policy would do to
today's jobs, and whether the pool could still talk to the host.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import PurePath

from poolkeeper.engine.host import Host
from poolkeeper.errors import Failure, Fault
from poolkeeper.pool.condor.dropins import Dropins, StandingTerm, is_gated, path_of
from poolkeeper.pool.ssh.knobs import ACCESS, Knob
from poolkeeper.pool.ssh.shell import DiskSurvey
from poolkeeper.pool.ssh.trial import DAEMONS, Trial
from poolkeeper.pool.ssh.trials import TrialCache, likeness
from poolkeeper.steps.reading import UNSET, Occasion, Reading, not_asked_for, places, readers
from poolkeeper.steps.settings import daemon_list

UNTRIED = "No trial start can run there, as in many containers, so its config was only parsed."

trials = TrialCache()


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
        Reading(host, occasion, *reader, as_if) for reader in readers(host, occasion, daemons).items()
    ]
    for reading in readings:
        reading.require_parses()
        if occasion == "reconfig":
            reading.require_same_address()
    unread = {name: knob for reading in readings for name, knob in reading.unread.items()}
    if occasion != "restart" and not unread:
        return  # A daemon that reads what it has already stays as it is.
    survey = readings[0].survey
    trial = try_start(host, survey, as_if)
    require_passed(host, trial, survey.knobs, unread)
    if not trial.tried and occasion != "restart" and not as_if:
        require_little_at_stake(host, occasion, unread)
    if host.desired.gate_holds:
        require_gated(host, trial, survey)
    if any(re.search(ACCESS, name) for name in unread):
        require_still_in_pool(host, occasion, unread, as_if)
    for reading in readings:
        if reading.unread:
            reading.require_harmless_policy(may_evict)


def require_still_in_pool(
    host: Host, occasion: Occasion, unread: dict[str, Knob], as_if: Mapping[str, str]
) -> None:
    """Only `reconfig` watches a change to who can talk to whom take effect, and takes it back."""
    if occasion == "gate":
        raise not_asked_for(unread)
    with suppress(Fault):  # With the collector down, there is nothing to reach.
        host.ads("MASTER")
        if (outcome := host.shell.reaches_collector(host.machine, as_if)).status:
            said = " ".join(outcome.output.split())[:200] or "no answer"
            raise Failure(f"it would not reach its collector ({said}). New in its config: {places(unread)}")


def try_start(host: Host, survey: DiskSurvey, as_if: Mapping[str, str]) -> Trial:
    """With the standing term in place, so that it also shows whether the gate would hold."""
    folder = host.shell.folder(host.machine)
    listed = daemon_list(
        " ".join(survey.knobs.get(name, UNSET).value for name in ("DAEMON_LIST", "MASTER_HA_LIST"))
    )
    daemons = [name for name in DAEMONS if name in listed or name in host.machine.roles]

    def run() -> Trial:
        path = path_of("term", folder, host.site, host.name)
        term = Dropins(0, term=StandingTerm("True")).files(folder, host.site, host.name)[path] or ""
        return host.shell.trial(
            host.machine, daemons, {path: term, **as_if} if "STARTD" in daemons else as_if
        )

    return trials.once((likeness(survey, host.name), host.site, folder, *daemons), run)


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
    """Only a trial can show that the settings on its disk let the standing term work."""
    survey, folder = host.survey(), host.shell.folder(host.machine)
    path = PurePath(path_of("term", folder, host.site, host.name))
    read = {PurePath(knob.file) for knob in survey.knobs.values() if knob.file.endswith(path.name)}
    if read and path not in read:  # That copy would pass the trial, whatever becomes of the new files.
        raise Failure(
            f"its standing term is {min(read)}. Either HTCondor does not read {folder}, so change "
            "dropin_dir, or that file is left from an earlier dropin_dir, so delete it"
        )
    require_gated(host, try_start(host, survey, {}), survey)


def require_gated(host: Host, trial: Trial, survey: DiskSurvey) -> None:
    if not all(is_gated(slot, host.site) for slot in trial.slots):
        raise no_effect(host, survey)


def no_effect(host: Host, survey: DiskSurvey) -> Failure:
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
