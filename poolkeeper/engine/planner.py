"""What a workflow writes its plan with."""

import time
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from poolkeeper.engine.model.lane import POOL
from poolkeeper.engine.model.plan import JobInTheWay, Plan, Stage
from poolkeeper.engine.model.records import Presence
from poolkeeper.engine.model.run import Request, Scope
from poolkeeper.engine.pool import Inventory, Pool
from poolkeeper.engine.step import Need, Step, dump
from poolkeeper.errors import Refused, suggestion
from poolkeeper.pool.condor.job import Job
from poolkeeper.pool.machine import Machine
from poolkeeper.pool.selection import folded, hosts_in, wanted_and_not, without_strangers
from poolkeeper.values import Share


class Planner:
    def __init__(
        self,
        pool: Pool,
        request: Request,
        scope: Scope = "hosts",
        confirmed_hosts: frozenset[str] | None = None,
    ) -> None:
        """`confirmed_hosts` are those of the plan that a person saw, if this is to replace it."""
        self.scope, self.confirmed_hosts = scope, confirmed_hosts
        self._reached: set[Need] = {"nothing"}
        self.pool, self.request, self.config = pool, request, pool.config
        self.written = Plan(made=time.time())
        self.jobs_in_the_way: list[JobInTheWay] = []  # For a preview, since they are soon out of date.
        self.checks = 0

    @cached_property
    def inventory(self) -> Inventory:
        inventory = self.pool.inventory()
        self.written.notes += inventory.warnings
        return inventory

    @cached_property
    def workers(self) -> list[Presence]:
        return self.pool.ledger.workers()

    @cached_property
    def all_hosts(self) -> list[Machine]:
        return self.select(["all"])

    @property
    def prove(self) -> str | None:
        """The request's --prove."""
        return self.request.arguments.get("prove")

    def select(self, typed: list[str], constraint: str | None = None) -> list[Machine]:
        hosts = self.pool.select(self.inventory, typed, constraint)
        if glideins := [host.name for host in hosts if host.glidein]:
            raise Refused(
                f"Glideins come and go by themselves, and take no part in runs: {folded(glideins)}."
            )
        return hosts

    def select_requested(self, typed: list[str], constraint: str | None) -> list[Machine]:
        if (confirmed := self.confirmed_hosts) is not None:
            typed = without_strangers(typed, self.inventory.machines)  # They may have been removed since.
        hosts = self.select(typed, constraint)
        self.note(*self.pool.misspelt(self.inventory, typed))
        if confirmed is not None and (new := [host.name for host in hosts if host.name not in confirmed]):
            if len(new) == len(hosts):
                raise Refused("It no longer selects any of the hosts that were confirmed.")
            self.note(f"Left out, as not among the hosts that were confirmed: {folded(new)}.")
            hosts = [host for host in hosts if host.name in confirmed]
        self.written.selected += [host.name for host in hosts]
        return hosts

    def own_hosts(self, typed: list[str]) -> list[Machine]:
        """For hosts named in the config. With several pools, those may be another pool's."""
        found: dict[str, Machine] = {}
        known, has_others = self.inventory.machines, len(self.config.pools) > 1
        wanted, unwanted = wanted_and_not(without_strangers(typed, known) if has_others else typed)
        for word in wanted:
            try:
                found |= {host.name: host for host in self.select([word])}
            except Refused as refusal:
                if not has_others:
                    raise
                self.note(str(refusal))
        self.note(*self.pool.misspelt(self.inventory, typed))
        left_out = hosts_in(unwanted, known, self.config.groups)
        return [host for name, host in found.items() if name not in left_out]

    def jobs_on(self, hosts: Sequence[Machine]) -> list[Job]:
        """The jobs that run on these hosts now, those on access points included."""
        names = {host.name for host in hosts}
        own = {job.id for job in self.jobs_from(hosts) if job.local}
        return [
            job for job in self._jobs if (job.id in own if job.local else names.intersection(job.machines))
        ]

    def jobs_from(self, hosts: Iterable[Machine]) -> list[Job]:
        """The running jobs of these hosts' queues, wherever they run."""
        names = {host.name for host in hosts}
        return [job for job in self._jobs if job.access_point.rpartition("@")[2] in names]

    @cached_property
    def _jobs(self) -> list[Job]:
        return self.pool.jobs()

    def check(self, hosts: Sequence[Machine], *steps: Step) -> None:
        """A first stage, which touches nothing and reports every problem before the run stops."""
        self.each("Check before touching anything", hosts, *steps, vital=True)
        self.checks = len(self.written.stages)
        self.written.vital += [host.name for host in hosts if host.vital]
        if missing := [host.name for host in hosts if host.name in self.inventory.missing]:
            self.note(f"Not in the collector: {folded(missing)}. Any that does not answer is left not done.")

    def wait_first(self, title: str, hosts: Iterable[Machine], *steps: Step) -> None:
        """A stage that touches nothing, put straight after the checks: ahead of the site's hooks too."""
        stages, count = self.written.stages, len(self.written.stages)
        self.each(title, hosts, *steps)
        if len(stages) > count:
            stages.insert(self.checks, stages.pop())
            self.checks += 1

    def each(self, title: str, hosts: Iterable[Machine], *steps: Step, **options: Any) -> None:
        """The hosts go through the steps side by side, once every host is through the stages before."""
        self.add(title, [host.name for host in hosts], steps, **options)

    def once(self, title: str, *steps: Step, **options: Any) -> None:
        """Steps for the pool as a whole."""
        self.add(title, [POOL], steps, vital=True, **options)

    def on_cancel(self, title: str, hosts: Iterable[Machine], *steps: Step) -> None:
        """For the hosts that a cancelled run had changed. Its holds are released in any case."""
        self.each(title, hosts, *steps, phase="undo", only_if_changed=True)

    def add(self, title: str, names: list[str], steps: Sequence[Step], **options: Any) -> None:
        stage = Stage(title, names, [], **options)
        for step in steps if stage.phase == "work" else ():
            self._require_need_met(step)
        if names and steps:
            self.written.stages.append(self.with_steps(stage, steps))

    def _require_need_met(self, step: Step) -> None:
        if step.needs() != "nothing" and not {"closed", step.needs()} <= self._reached:
            earlier = "Closed() and Empty()" if step.needs() == "empty" else "Closed()"
            raise Refused(
                f"The workflow {self.request.workflow} needs {earlier} before {type(step).__name__}."
            )
        self._reached.add(step.reaches())

    def with_steps(self, stage: Stage, steps: Sequence[Step]) -> Stage:
        acts = [index for index, step in enumerate(steps) if step.disrupts]
        reserves = [index for index, step in enumerate(steps) if step.reserves_host]
        if self.scope in ("holds", "none"):
            reserves = acts
        return replace(
            stage,
            steps=list(map(dump, steps)),
            reserves_from=reserves[0] if reserves and stage.hosts != [POOL] else None,
            acts_from=acts[0] if acts else None,
            proves_from=acts[-1] + 1 if acts else None,
        )

    def tolerate(self, failed: Share, among: Sequence[Machine]) -> None:
        self.written.max_failed = failed.of(len(among))

    def note(self, *texts: str) -> None:
        """Something that whoever confirms the plan should know."""
        self.written.notes += texts

    def require_command(self, name: str, hosts: Iterable[Machine]) -> None:
        by_groups = {tuple(host.groups): host for host in hosts}
        for groups, host in by_groups.items():
            commands = self.config.access(groups).commands
            if not commands.get(name, "").strip():
                raise Refused(
                    f"The config has no command named {name} for {host.name}. "
                    f"Add it under [commands].{suggestion(name, commands.keys() - {name})}"
                )
