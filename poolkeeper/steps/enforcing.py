"""Making a host obey its holds.

A startd is closed and opened by an update of its ads, which reads no config. That takes the standing term,
which one reconfig installs. Files carry the gate through a restart. A schedd can only be told by a reconfig.
"""

from poolkeeper.engine.host import Host
from poolkeeper.engine.model.desired_state import DesiredState
from poolkeeper.errors import Failure, Trouble
from poolkeeper.pool.condor.dropins import (
    SUBMIT_REQUIREMENTS,
    StandingTerm,
    controller_name,
    queue_stamp_name,
    requirement_name,
    stamp_name,
)
from poolkeeper.pool.condor.facts import Command, Daemon, Startd, release
from poolkeeper.steps.soundness import no_effect, require_sound_config, require_working_gate

JUDGES_NEW_SLOTS = (24, 0, 23)
"""The first version that is known to match jobs to the slots of HTCondor 25.14."""


def enforce_holds(host: Host) -> bool:
    """Put the host's files in place, and bring its daemons into line. Returns whether any had to be."""
    try:
        running = host.running()
        startds = startds_among(host, running)
    except Trouble:
        if host.by_ssh:
            host.put_dropins(standing_term(host, []))  # So that it comes back as it should be.
        raise
    if host.desired.gate_holds:  # First, so that it closes even if its disk is full.
        switch_gates(host, running, startds)
    if host.by_ssh:
        host.put_dropins(standing_term(host, list(startds.values())))
    if not host.desired.gate_holds:
        switch_gates(host, running, startds)
    to_reconfigure = needing_reconfig(host, running, startds)
    host.notes.reconfigured = [name for name in to_reconfigure if name in running]
    if to_reconfigure:
        require_sound_config(host, "gate", to_reconfigure)
    for name in to_reconfigure:
        # Not through the master, which would restart on finding a new binary, and evict every job.
        host.reconfigure(running[name].address)
    if keeps_daemons_off(host, running) and not host.desired.kept_off:
        hurry_master(host)
    return bool(to_reconfigure) or any(startd.stamp != wanted_stamp(host) for startd in startds.values())


def behind(host: Host, running: dict[str, Daemon]) -> list[str]:
    """The daemons that do not have the gate that they should have."""
    startds, wanted = startds_among(host, running), wanted_stamp(host)
    late = needing_reconfig(host, running, startds)
    for name, startd in startds.items():
        if wanted and not startd.gated and name not in late:
            raise no_effect(host, host.survey()) if host.by_ssh else unprepared()
        if name not in late and (startd.stamp != wanted or startd.drained_by_us):
            late.append(name)
    if not host.desired.kept_off and keeps_daemons_off(host, running) and may_reconfigure_master(host):
        late.append("MASTER")
    return late


def require_closable(host: Host) -> None:
    """Raise what closing the host would."""
    running = host.running()
    startds = startds_among(host, running)
    if not host.by_ssh:
        if not all(startd.gated for startd in startds.values()):
            raise unprepared()
        return
    new = [name for name, startd in startds.items() if not startd.has_term]
    if told := new + [name for name in running if "SCHEDD" in name]:
        require_sound_config(host, "gate", told)
    if startds:
        require_working_gate(host)


def unprepared() -> Failure:
    return Failure("it is not prepared for remote configuration: install config/htcondor/remote-gate.config")


def wanted_stamp(host: Host) -> str:
    return host.desired.stamp(host.config.jobs)


def startds_among(host: Host, running: dict[str, Daemon]) -> dict[str, Startd]:
    return {
        name: host.condor.startd(each.address, host.site)
        for name, each in running.items()
        if "STARTD" in name
    }


def standing_term(host: Host, startds: list[Startd]) -> StandingTerm | None:
    """It is written, or written again, whenever the host is held."""
    if not host.desired.gate_holds or not (
        startds or "STARTD" in host.machine.roles or not host.machine.roles
    ):
        return None

    def has_older_peers() -> bool:
        return any(() < release(each.build) < JUDGES_NEW_SLOTS for each in host.pool.vital_hosts())

    limits = {startd.limits for startd in startds} or {None}
    return StandingTerm(
        limits.pop() if len(limits) == 1 else "", host.batch.shared("older peers", has_older_peers)
    )


def switch_gates(host: Host, running: dict[str, Daemon], startds: dict[str, Startd]) -> None:
    for name, startd in startds.items():
        if startd.stamp != wanted_stamp(host):
            set_gate(host, running[name].address)
        if startd.drained_by_us and (startd.has_term or not host.desired.gate_holds):
            host.condor.cancel_drain(running[name].address)
    if startds and host.desired.gate_holds and not host.by_ssh:
        host.remark("It has no ssh, so after a restart it is open until poolkeeper closes it again.")


def set_gate(host: Host, startd: str) -> None:
    """The last update wins. If the holds have changed meanwhile, this may have undone a newer one."""
    desired = host.desired
    while True:
        host.condor.set_gate(startd, host.site, desired.gate(host.config.jobs))
        sent, desired = desired, host.pool.ledger.desired([host.name]).get(host.name, DesiredState())
        if desired.serial == sent.serial:
            return


def needing_reconfig(host: Host, running: dict[str, Daemon], startds: dict[str, Startd]) -> list[str]:
    if not host.by_ssh:
        return []
    late = [name for name, startd in startds.items() if host.desired.gate_holds and not startd.has_term]
    schedds = {name: each.address for name, each in running.items() if "SCHEDD" in name}
    return late + [
        name
        for name, address in schedds.items()
        if not (has_gate(host, address) and has_refusal(host, address))
    ]


def has_gate(host: Host, schedd: str) -> bool:
    gate, knob = host.desired.gate(host.config.jobs), stamp_name(host.site)
    closed = [name for name in gate.schedd_settings if name.startswith("START_")] if gate else []
    loaded = host.condor.settings(schedd, [knob, *closed, *(f"SCHEDD.{name}" for name in closed)])
    if loaded[knob].strip('"') != wanted_stamp(host) or (gate and not all(loaded.values())):
        return False
    for name in closed:
        if loaded[name].lower() != "false":
            raise Failure(
                f"the gate has no effect: a setting for its schedd alone makes {name} = {loaded[name]}"
            )
    return True


def has_refusal(host: Host, schedd: str) -> bool:
    """Whether it refuses submissions just if it should."""
    refusal, knob = host.desired.submissions_refused(), queue_stamp_name(host.site)
    loaded = host.condor.settings(schedd, [knob, SUBMIT_REQUIREMENTS])
    if loaded[knob] != (refusal.stamp if refusal else ""):
        return False
    if refusal and requirement_name(host.site) not in loaded[SUBMIT_REQUIREMENTS]:
        raise Failure(
            f"it still takes submissions: a setting for its schedd alone replaces {SUBMIT_REQUIREMENTS}"
        )
    return True


def keeps_daemons_off(host: Host, running: dict[str, Daemon]) -> bool:
    """Whether its master has read an `OffByPerson`. Until it reads that this is gone, `condor_on` fails."""
    found = host.notes.found
    if not host.by_ssh or not (off := (found and found.off) or set(host.machine.roles) - running.keys()):
        return False
    if host.desired.resume is not None:
        return False  # The pool is off, and `On` has the master read its files.
    return (
        "MASTER"
        in host.condor.settings(host.machine.address, [controller_name(name) for name in off]).values()
    )


def may_reconfigure_master(host: Host) -> bool:
    """One that finds a new binary restarts."""
    try:
        # A master that runs alone has no job at stake, so it may read whatever it could be restarted on.
        require_sound_config(host, "gate" if host.running() else "restart")
    except Failure:
        return False
    return host.installed_build() == host.running_build()


def hurry_master(host: Host) -> None:
    """Have it read its files and advertise, which it may not do for minutes if left alone."""
    if may_reconfigure_master(host):
        host.send(Command.RECONFIG)
