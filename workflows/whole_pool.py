"""The parts that the whole-pool workflows share."""

from poolkeeper.engine.planner import Planner
from poolkeeper.pool.machine import HostsByRole, Machine
from poolkeeper.steps.collector import AddressesFiled
from poolkeeper.steps.daemons import Off, On, Saved
from poolkeeper.steps.dependent import dependent_jobs_first
from poolkeeper.steps.emptying import Empty, QueueQuiet
from poolkeeper.steps.eviction import Eviction
from poolkeeper.steps.flock import flock_covered
from poolkeeper.steps.gate import Closed
from poolkeeper.steps.standby import StandbyStopped
from poolkeeper.steps.vacating import VacatedJobsChecked


def close(plan: Planner, hosts: list[Machine]) -> None:
    plan.once("Make sure that the flocked pools are up", *flock_covered(plan))
    plan.each("Note each master's address and daemons", hosts, Saved())
    plan.once("Write the addresses file", AddressesFiled())
    plan.each("Stop new jobs from starting", hosts, Closed(stops_queue=True))


def empty(plan: Planner, hosts: list[Machine], eviction: Eviction, at_once: int) -> None:
    eviction.forecast(plan, plan.jobs_on(hosts), elsewhere=plan.jobs_from(hosts))
    access_points = with_role(hosts, "SCHEDD")
    first = dependent_jobs_first(plan, plan.jobs_from(hosts), eviction, for_long=True)
    plan.wait_first("Let the jobs that need an open pool end", access_points, *first)
    emptied = Empty(eviction, gives_back=bool(first))
    plan.each("Checkpoint and vacate", with_role(hosts, "STARTD"), emptied, turns=at_once)
    quiet = QueueQuiet(eviction, for_long=True, gives_back=bool(first))
    plan.each("Let the access points' own jobs end", access_points, quiet)
    plan.each("Look for the jobs that were vacated", with_role(hosts, "STARTD"), VacatedJobsChecked())


def turn_off(plan: Planner, tiers: HostsByRole) -> None:
    # All at once would leave starters waiting 40 minutes for their dead shadows.
    plan.each("Turn off the execute hosts", tiers.execute, Off())
    plan.each("Turn off the access points", tiers.access_points, Off(), StandbyStopped())
    plan.each("Turn off the central manager", tiers.central, Off(), StandbyStopped())


def turn_on_if_cancelled(plan: Planner, tiers: HostsByRole) -> None:
    plan.on_cancel("Turn the central manager on again", tiers.central, On())
    plan.on_cancel("Turn the other hosts on again", tiers.access_points + tiers.execute, On())


def with_role(hosts: list[Machine], daemon: str) -> list[Machine]:
    """A host whose roles are not known may have any."""
    return [host for host in hosts if daemon in host.roles or not host.roles]
