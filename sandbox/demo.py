"""Upgrade a real, busy HTCondor pool, and show from HTCondor's own records that no work was lost."""

import argparse
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack

from sandbox import Keeper, Lab, LabError, jobs
from sandbox.lab import SCRIPT


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def show_builds(lab: Lab) -> dict[str, dict[str, str]]:
    builds = {host: lab.builds(host) for host in lab.hosts}
    for host, daemons in builds.items():
        for build in sorted(set(daemons.values())):
            names = " ".join(sorted(name for name in daemons if daemons[name] == build))
            print(f"{host:6} {names:28} {build.removeprefix('$CondorVersion: ').rstrip(' $')}")
    return builds


def poolkeeper(keeper: Keeper, *arguments: str) -> int:
    heading(f"poolkeeper {shlex.join(arguments)}")
    return subprocess.run(keeper.argv(*arguments), stdin=subprocess.DEVNULL, check=False).returncode


def demonstrate(lab: Lab, keeper: Keeper) -> list[str]:
    """Return whatever went wrong."""
    before = show_builds(lab)
    drop_ins = {host: lab.drop_ins(host) for host in lab.hosts}

    heading("Submitting two long jobs that checkpoint, and two of 30 s that do not")
    checkpointing = [jobs.checkpointing(lab, every=5, host=host) for host in lab.workers[:2]]
    plain = [jobs.plain(lab, seconds=30, host=host) for host in lab.workers[1:3]]
    for job in plain:
        job.wait_running()
    for job in checkpointing:
        job.wait_checkpointed()
    print(lab.on("ap", "condor_q -allusers -run -nobatch"))

    if status := poolkeeper(keeper, "upgrade", "--yes"):
        return [f"The upgrade exited {status}. The worker's log ends:\n{keeper.log_tail(30)}"]

    heading("The build that each running daemon logged as it started")
    after = show_builds(lab)
    faults = []
    for host in lab.hosts:
        if after[host] != dict.fromkeys(before[host], lab.new_build):
            faults.append(f"{host} does not run all its daemons on the new build.")
        if lab.drop_ins(host) != drop_ins[host]:
            faults.append(f"{host} has a setting left behind.")

    heading("Starts and evictions in each job's event log, once it has finished")
    for job in checkpointing:
        job.wait_running(starts=job.evictions + 1)
    print(f"{'job':6} {'kind':14} {'starts':>6} {'evictions':>9}  outcome")
    for job in checkpointing + plain:
        job.finish()
        if job in plain and (job.starts, job.evictions) == (1, 0):
            outcome = "ran to its end undisturbed"
        elif job.resumed and job.evictions == 1:
            outcome = f"resumed from its checkpoint, {job.started_from[-1]:g} s in"
        else:
            outcome = "NOT AS PLANNED"
            faults.append(f"Job {job.id} did not fare as planned.")
        print(f"{job.id:6} {job.kind:14} {job.starts:6} {job.evictions:9}  {outcome}")
    return faults


def explain_how_to_play(lab: Lab, keeper: Keeper) -> None:
    heading("The pool is still up. In a root shell:")
    print(f"alias poolkeeper={shlex.quote(shlex.join(keeper.argv()))}")
    print("poolkeeper status\npoolkeeper runs\npoolkeeper shutdown\npoolkeeper start")
    print(f"{SCRIPT} on {lab.name} cm condor_status")
    print(f"{SCRIPT} on {lab.name} wn001 bash")
    submit = "condor_submit /dev/null executable=/bin/sleep arguments=600 -queue 4"
    print(f"{SCRIPT} on {lab.name} ap runuser -l alice -c {shlex.quote(submit)}")
    print(f"\nIts config, for commands, groups and windows of your own:\n{keeper.config_file}")
    print(f"\nTo take it down, with poolkeeper's service and state:\n{SCRIPT} down {lab.name}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--keep", action="store_true", help="leave the pool up to play with")
    keep = parser.parse_args().keep
    for ending in (signal.SIGTERM, signal.SIGHUP):  # Clean up, as after Ctrl-C.
        signal.signal(ending, signal.default_int_handler)
    if subprocess.run([SCRIPT, "build"], check=False).returncode:
        return 1

    with ExitStack() as stack:
        heading("Starting a central manager, an access point and three execute hosts")
        lab = stack.enter_context(Lab("demo"))
        keeper = stack.enter_context(Keeper(lab, folder=lab.folder / "keeper"))
        faults = demonstrate(lab, keeper)
        print("\n" + ("\n".join(faults) or "Every daemon runs the new build, and no job had to start over."))
        if keep:
            stack.pop_all()
            explain_how_to_play(lab, keeper)
        else:
            heading("Taking the pool down")
    return 1 if faults else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (LabError, TimeoutError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
