"""Real jobs, submitted by alice, and what HTCondor's event logs say became of them.

Each job has a folder under /shared, so it can be read and released while any host is down.
A job runs for `seconds` of work, or until it is released. `extra` is more lines for its submit file.
"""

import re
import secrets
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import TypedDict, Unpack

from sandbox.lab import Lab
from sandbox.polling import until

EXECUTE, EVICTED, TERMINATED, ABORTED, HELD = "001", "004", "005", "009", "012"
SUBMIT, NODE_EXECUTE = "000", "014"
# For the config of hosts that run parallel jobs.
DEDICATED = """
DedicatedScheduler = "DedicatedScheduler@ap.$(UID_DOMAIN)"
STARTD_ATTRS = $(STARTD_ATTRS) DedicatedScheduler
"""
_EVENT = re.compile(r"^(\d{3}) \((\d+\.\d+)\.\d+\) (.*?)^\.\.\.$", re.M | re.S)

# Work is counted in ticks of half a second. `warm` is never transferred, which tells a start on a new
# slot from the restart in place that follows each self-checkpoint.
_PROGRAM = """#!/bin/sh
FOLDER={folder} tick=0
[ ! -s state ] || tick=$(cat state)
[ -e warm ] || echo $tick >>$FOLDER/started-from
{prepare}
until [ -e $FOLDER/released ] || [ $tick -ge {ticks} ]; do
  sleep 0.5
  tick=$((tick + 1))
  {each_tick}
done
echo $tick >result
"""


class Options(TypedDict, total=False):
    seconds: float
    host: str
    extra: str
    access_point: str
    schedd: str  # Its SCHEDD_DAEMON_AD_FILE, where an access point has more than one.


class _Submission:
    def __init__(self, lab: Lab, kind: str, access_point: str = "ap") -> None:
        self.lab = lab
        self.kind = kind
        self.access_point = access_point
        self.cluster = 0
        self.folder = f"/shared/jobs/{kind}-{secrets.token_hex(3)}"
        self._files = lab.shared / self.folder.removeprefix("/shared/")
        self._files.mkdir(parents=True)
        self._files.parent.chmod(0o755)
        self._files.chmod(0o777)

    def events(self, code: str) -> list[tuple[str, str]]:
        """The job id and the text of each event of one type."""
        return [(job, text) for kind, job, text in _EVENT.findall(self._log()) if kind == code]

    @property
    def history(self) -> list[str]:
        """The type of each event, in order."""
        return [code for code, _, _ in _EVENT.findall(self._log())]

    @property
    def starts(self) -> int:
        return len(self.events(EXECUTE))

    @property
    def evictions(self) -> int:
        return len(self.events(EVICTED))

    def _log(self) -> str:
        return self._read("log")

    def _read(self, name: str) -> str:
        file = self._files / name
        return file.read_text() if file.exists() else ""

    def _write(self, name: str, text: str) -> None:
        (self._files / name).write_text(text)
        (self._files / name).chmod(0o755)

    def _describe(
        self, options: Options, lines: str = "", prepare: str = "", each_tick: str = "", count: int = 1
    ) -> None:
        ticks = round(2 * options.get("seconds", 86400))
        self._write(
            "program", _PROGRAM.format(folder=self.folder, ticks=ticks, prepare=prepare, each_tick=each_tick)
        )
        pin = f'requirements = Machine == "{self.lab.fqdn(options["host"])}"' if "host" in options else ""
        self._write(
            "submit",
            f"initialdir = {self.folder}\nexecutable = {self.folder}/program\nlog = log\n"
            "should_transfer_files = YES\nrequest_memory = 32\nrequest_disk = 1024\n"
            f"{pin}\n{lines}\n{options.get('extra', '')}\nqueue {count}\n",
        )

    def _as_alice(self, command: str) -> str:
        return self.lab.on(self.access_point, f"cd {self.folder} && runuser -u alice -- {command}")

    def _submit(self, command: str = "condor_submit submit") -> None:
        self.cluster = int(re.findall(r"cluster (\d+)", self._as_alice(command))[-1])


class Job(_Submission):
    @property
    def id(self) -> str:
        """A job that another job submits is known only by its log."""
        logged = next((int(job.partition(".")[0]) for job, _ in self.events(SUBMIT)), 0)
        return f"{self.cluster or logged}.0"

    @property
    def running(self) -> bool:
        # 007 and 024: the shadow failed, or gave up reconnecting.
        changes = {EXECUTE, EVICTED, TERMINATED, ABORTED, HELD, "007", "024"}
        return [code for code in self.history if code in changes][-1:] == [EXECUTE]

    @property
    def done(self) -> bool:
        return bool(self.events(TERMINATED))

    @property
    def succeeded(self) -> bool:
        return any("(return value 0)" in text for _, text in self.events(TERMINATED))

    @property
    def hosts(self) -> list[str]:
        """The short name of the host of each start."""
        return [re.findall(r"alias=([\w-]+)", text)[0] for _, text in self.events(EXECUTE)]

    @property
    def host(self) -> str:
        return self.hosts[-1]

    @property
    def started_from(self) -> list[float]:
        """The seconds of saved work that the job found at each start."""
        return [int(tick) / 2 for tick in self._read("started-from").split()]

    @property
    def resumed(self) -> bool:
        """Whether it started again, and found its checkpoint every time."""
        return len(self.started_from) > 1 and all(self.started_from[1:])

    def wait_running(self, seconds: float = 90, starts: int = 1) -> Job:
        """Wait until the job's program runs, on its `starts`th start or a later one."""
        until(
            lambda: self.running and self.starts >= starts and len(self.started_from) >= starts,
            seconds,
            f"start {starts} of {self.kind} job {self.id}",
        )
        return self

    def wait_checkpointed(self, seconds: float = 60) -> Job:
        """Wait until a self-checkpointing job has a checkpoint at its access point."""
        # The program goes on only once the transfer has ended.
        until(lambda: (self._files / "checkpointed").exists(), seconds, f"a checkpoint of job {self.id}")
        return self

    @property
    def released(self) -> bool:
        return (self._files / "released").exists()

    def release(self) -> None:
        """Let the job finish."""
        (self._files / "released").touch()

    def wait_done(self, seconds: float = 90) -> Job:
        until(
            lambda: self.done or self.events(ABORTED) or self.events(HELD), seconds, f"job {self.id} to end"
        )
        if not self.succeeded:
            raise AssertionError(f"Job {self.id} did not succeed:\n{self._log()}")
        return self

    def finish(self, seconds: float = 90) -> Job:
        self.release()
        return self.wait_done(seconds)


class Parallel(Job):
    """Its `started_from` has an entry for each node at each start."""

    @property
    def hosts(self) -> list[str]:
        """The short name of the host of each node at each start."""
        return [re.findall(r"alias=([\w-]+)", text)[0] for _, text in self.events(NODE_EXECUTE)]


class Interactive(Job):
    @property
    def succeeded(self) -> bool:
        """The job's own status is that of its sshd, and is never 0."""
        return self.done and (self._files / "logged-out").exists()


class Submitter(Job):
    """A local job that submits each of its `children` in turn, and waits for it."""

    def __init__(self, lab: Lab, children: int, access_point: str) -> None:
        super().__init__(lab, "submitting", access_point)
        self.children = [Job(lab, "child", access_point) for _ in range(children)]

    def wait_running(self, seconds: float = 90, starts: int = 1) -> Submitter:
        """Wait until a child runs too."""
        super().wait_running(seconds, starts)
        until(lambda: any(child.running for child in self.children), seconds, "a child")
        return self

    def release(self) -> None:
        for child in self.children:
            child.release()
        super().release()


class Dag(Job):
    """The DAGMan job. Each of its `nodes` is a job of its own, as is its `service` node."""

    def __init__(self, lab: Lab, nodes: Sequence[str], access_point: str) -> None:
        super().__init__(lab, "dag", access_point)
        self.nodes = {name: Job(lab, f"node-{name}", access_point) for name in nodes}
        self.service: Job | None = None

    def pre_runs(self, node: str) -> int:
        """How often the node's PRE script has begun."""
        return self._read("pre-runs").split().count(node)

    def post_runs(self, node: str) -> int:
        return self._read("post-runs").split().count(node)

    def wait_running(self, seconds: float = 90, starts: int = 1) -> Dag:
        """Wait until a node runs."""
        until(
            lambda: self.starts >= starts and any(n.running for n in self.nodes.values()), seconds, "a node"
        )
        if self.service:
            self.service.wait_running(seconds)
        return self

    def release(self) -> None:
        """Let the nodes finish. The service node runs until DAGMan removes it."""
        for node in self.nodes.values():
            node.release()
        super().release()

    def _log(self) -> str:
        return self._read("dag.dagman.log")


class Stream(_Submission):
    """Short jobs that keep coming. `starts` and `evictions` count over all of them."""

    _final_log: str | None = None

    @property
    def completed(self) -> int:
        return len(self.events(TERMINATED))

    @property
    def restarted(self) -> list[str]:
        """The jobs that started more than once."""
        return [job for job, starts in Counter(job for job, _ in self.events(EXECUTE)).items() if starts > 1]

    def wait_completed(self, more: int = 1, seconds: float = 90) -> Stream:
        goal = self.completed + more
        until(lambda: self.completed >= goal, seconds, f"{more} more short jobs to finish")
        return self

    def stop(self) -> None:
        """Remove what is left. The evictions that this causes are not counted."""
        self._final_log = self._log()
        self._as_alice(f"condor_rm {self.cluster}")

    def _log(self) -> str:
        return super()._log() if self._final_log is None else self._final_log


def plain(lab: Lab, **options: Unpack[Options]) -> Job:
    """A job that loses everything when it is evicted."""
    return _job(lab, "plain", options)


def saving(lab: Lab, **options: Unpack[Options]) -> Job:
    """A job that saves its state on SIGTERM."""
    trap = "trap 'echo $((tick + 1)) >state; exit 143' TERM"  # The trap runs once the tick under way ends.
    return _job(lab, "saving", options, "when_to_transfer_output = ON_EXIT_OR_EVICT", trap)


def checkpointing(lab: Lab, every: float = 3, **options: Unpack[Options]) -> Job:
    """A job that exits with its checkpoint_exit_code after every few seconds of work."""
    return _job(
        lab,
        "checkpointing",
        options,
        "checkpoint_exit_code = 85\ntransfer_checkpoint_files = state",
        '[ ! -e warm ] || touch "$FOLDER/checkpointed"; touch warm',
        f"[ $((tick % {max(1, round(2 * every))})) -ne 0 ] || {{ echo $tick >state; exit 85; }}",
    )


def self_removing(lab: Lab, every: float = 3, **options: Unpack[Options]) -> Job:
    """A self-checkpointing job whose own policy removes it if it ever starts again."""
    options["extra"] = f"periodic_remove = NumJobStarts > 1\n{options.get('extra', '')}"
    job = checkpointing(lab, every, **options)
    job.kind = "self-removing"
    return job


def late_output(lab: Lab, **options: Unpack[Options]) -> Job:
    """A job that asks for a file back on eviction, and writes it only at its end. A vacate holds it."""
    lines = "when_to_transfer_output = ON_EXIT_OR_EVICT\ntransfer_output_files = result"
    return _job(lab, "late-output", options, lines)


def parallel(lab: Lab, nodes: int = 2, **options: Unpack[Options]) -> Parallel:
    """An MPI job. Its hosts need DEDICATED in their config."""
    job = Parallel(lab, "parallel", options.get("access_point", "ap"))
    job._describe(options, f"universe = parallel\nmachine_count = {nodes}")
    job._submit()
    return job


def interactive(lab: Lab, **options: Unpack[Options]) -> Job:
    """A shell on an execute host, in which alice runs the program from a login on the access point."""
    job = Interactive(lab, "interactive", options.get("access_point", "ap"))
    job._describe(options)
    job._write("typed", f"{job.folder}/program && touch {job.folder}/logged-out\n")
    login = f"cd {job.folder} && condor_submit -interactive submit <typed >terminal.out 2>&1"
    lab.on(job.access_point, f"systemd-run -q --uid alice sh -c '{login}'")
    until(lambda: job.events(SUBMIT), 60, "the interactive job to be submitted")
    return job


def local(lab: Lab, **options: Unpack[Options]) -> Job:
    """A local-universe job, which runs on the access point."""
    return _job(lab, "local", options, "universe = local")


def submitting(lab: Lab, children: int = 2, **options: Unpack[Options]) -> Submitter:
    """A local job that cannot end until its last child has run. `options` are the children's."""
    job = Submitter(lab, children, options.get("access_point", "ap"))
    turns = ["export PATH=/usr/bin"]
    for child in job.children:
        child._describe(options)
        turns.append(f"condor_submit {child.folder}/submit && condor_wait {child.folder}/log || exit")
    job._describe({"seconds": 0}, "universe = local", "\n".join(turns))
    job._submit()
    return job


def dag(
    lab: Lab,
    nodes: Sequence[str] = "AB",
    pre_seconds: float = 1,
    retries: int = 0,
    post_seconds: float | None = None,
    service: bool = False,
    **options: Unpack[Options],
) -> Dag:
    """A chain of plain jobs, each after a PRE script, and before a POST script if that has a length."""
    graph = Dag(lab, nodes, options.get("access_point", "ap"))
    graph._write("pre", f"#!/bin/sh\necho $1 >>{graph.folder}/pre-runs\nsleep {pre_seconds}\n")
    graph._write("post", f"#!/bin/sh\necho $1 >>{graph.folder}/post-runs\nsleep {post_seconds}\n")
    lines = []
    if service:
        graph.service = Job(lab, "service", graph.access_point)
        graph.service._describe(options | {"seconds": 86400})
        lines.append(f"SERVICE monitor {graph.service.folder}/submit")
    for name, node in graph.nodes.items():
        node._describe(options)
        lines += [f"JOB {name} {node.folder}/submit", f"SCRIPT PRE {name} {graph.folder}/pre {name}"]
        lines += [f"RETRY {name} {retries}"]
        if post_seconds is not None:
            lines.append(f"SCRIPT POST {name} {graph.folder}/post {name}")
    lines += [f"PARENT {parent} CHILD {child}" for parent, child in pairwise(nodes)]
    graph._write("dag", "\n".join([*lines, "CONFIG dagman.config\n"]))
    graph._write("dagman.config", "DAGMAN_USER_LOG_SCAN_INTERVAL = 1\n")
    graph._submit("condor_submit_dag dag")
    return graph


def stream(lab: Lab, at_once: int = 8, **options: Unpack[Options]) -> Stream:
    """Keep `at_once` jobs in the queue, each of two seconds unless `seconds` says otherwise."""
    jobs = Stream(lab, "stream", options.get("access_point", "ap"))
    options.setdefault("seconds", 2)
    jobs._describe(options, f"max_materialize = {at_once}", count=100_000)
    jobs._submit()
    return jobs


def _job(lab: Lab, kind: str, options: Options, lines: str = "", prepare: str = "", tick: str = "") -> Job:
    job = Job(lab, kind, options.get("access_point", "ap"))
    job._describe(options, lines, prepare, tick)
    schedd = f"_CONDOR_SCHEDD_DAEMON_AD_FILE={options['schedd']}" if "schedd" in options else ""
    job._submit(f"env {schedd} condor_submit submit")
    return job
