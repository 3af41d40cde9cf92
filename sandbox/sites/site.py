"""One real pool with several shapes at once, and a poolkeeper that is configured for it."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatch
from inspect import cleandoc
from pathlib import Path
from subprocess import TimeoutExpired

from sandbox import Host, Keeper, Lab, LabError, Version, jobs, until
from sandbox.sites.shapes import SHAPES, Shape, Standby, give_admin_token
from sandbox.sites.worker import program

PLAIN = Shape(
    roles={
        "cm": "central",
        "ap": "access",
        "wn001": "execute",
        "wn002": "execute",
        "guest": "central,access",
    },
    config={
        "wn*": jobs.DEDICATED + "NUM_CPUS = 12",
        "guest": """
            CONDOR_HOST = guest.$(UID_DOMAIN)
            FLOCK_TO = cm.$(UID_DOMAIN)
            MIN_FLOCK_LEVEL = 1
            # A restarted collector rejects its first update, and poolkeeper prompts no other pool's schedd.
            SCHEDD_INTERVAL = 10
            # So that a job's id alone tells which job a run speaks of.
            SCHEDD_CLUSTER_INITIAL_VALUE = 5000
        """,
    },
    after_boot=lambda lab: give_admin_token(lab, "root"),
)
POOL_TROUBLE = (LabError, TimeoutError, TimeoutExpired)
COMMANDS = {"install": "copy-binaries $(cat /shared/build)", "patch": "hostname -s >>/shared/patched"}


class Site:
    def __init__(self, lab: Lab, keeper: Keeper, shapes: Sequence[Shape]) -> None:
        self.lab, self.keeper, self.shapes = lab, keeper, shapes
        self.managers, self.access_points, self.execute_hosts = (
            sorted(host for host in lab.hosts if host.startswith(prefix)) for prefix in ("cm", "ap", "wn")
        )
        self.hosts = self.managers + self.access_points + self.execute_hosts
        self.standbys = [shape.standby for shape in shapes if shape.standby]
        self.open_hosts = [host for host in self.execute_hosts if "startd" in lab.daemons(host)]

    def access_point(self) -> str:
        """The one that has the queue now."""

        def has_queue(host: str) -> bool:
            return "schedd" in self.lab.daemons(host) and bool(self.lab.on(host, "condor_q", check=False))

        return until(lambda: next(filter(has_queue, self.access_points), None), 60, "a schedd to answer")

    def job_options(self, host: str | None = None, extra: str = "") -> jobs.Options:
        """For a job on that host, or on any of this pool's."""
        where = f'Machine == "{self.lab.fqdn(host)}"' if host else 'regexp("^wn", Machine)'
        lines = [f"requirements = {where}", *(shape.job_lines for shape in self.shapes), extra]
        return {"access_point": self.access_point(), "extra": "\n".join(lines)}

    def short_jobs(self) -> dict[str, jobs.Job]:
        """Submit one for each open execute host, and one for the access point itself."""
        access_point = self.access_point()
        return {access_point: jobs.local(self.lab, access_point=access_point, seconds=0)} | {
            host: jobs.plain(self.lab, **self.job_options(host, "+IsShort = True") | {"seconds": 0})
            for host in self.open_hosts
        }

    def in_charge(self, standby: Standby) -> list[str]:
        return [host for host in standby.hosts if standby.daemon in self.lab.daemons(host)]

    def fail_over(self, standby: Standby) -> None:
        """A host that stands by looks just like one that was turned off, until it is needed."""
        what = f"one {standby.daemon} on {' or '.join(standby.hosts)}"
        (active,) = until(lambda: now if len(now := self.in_charge(standby)) == 1 else None, 60, what)
        self.lab.on(active, f"condor_off -daemon {standby.switch}")
        what = f"another host to take over the {standby.daemon} from {active}"
        until(lambda: (now := self.in_charge(standby)) and active not in now, 90, what)
        self.lab.on(active, f"condor_on -daemon {standby.switch}")


@contextmanager
def running_site(shape_names: Sequence[str], version: Version, without: str | None = None) -> Iterator[Site]:
    shapes = [PLAIN, *(shape for name, shape in SHAPES.items() if name in shape_names)]
    lab = Lab(workers=0, extra=hosts_of(shapes), htcondor=version)
    with ExitStack() as stack:
        stack.push(lab)  # Before it is up, so that an interruption meanwhile leaves nothing.
        lab.up()
        for shape in shapes:
            if shape.after_boot:
                shape.after_boot(lab)
        config = "\n".join(shape.keeper for shape in shapes).format(domain=f"{lab.name}.test")
        yield Site(lab, stack.enter_context(Keeper(lab, config, COMMANDS, program=program(without))), shapes)


def hosts_of(shapes: Sequence[Shape]) -> dict[str, Host]:
    roles = {name: role for shape in shapes for name, role in shape.roles.items()}
    hosts = {}
    for name, role in roles.items():
        config, files = [], dict[str, str]()
        for shape in shapes:
            config += [cleandoc(text) for pattern, text in shape.config.items() if fnmatch(name, pattern)]
            for pattern, texts in shape.files.items():
                if fnmatch(name, pattern):
                    files |= texts
        hosts[name] = Host(role, "\n".join(config), files)
    return hosts


def keep_logs(lab: Lab, keeper: Keeper, folder: Path, story: str) -> None:
    """Copy what tells why something failed, before the pool goes."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "story.txt").write_text(story)
    (folder / "worker.log").write_text(keeper.log_tail(5000))
    for log in [*lab.shared.glob("jobs/*/*log"), *lab.shared.glob("jobs/*/*.out")]:
        shutil.copy(log, folder / f"{log.parent.name}.{log.name}")
    for host in lab.hosts:
        for log in (lab.folder / "hosts" / host / "disk/var/log/condor").glob("*Log*"):
            shutil.copy(log, folder / f"{host}.{log.name}")
