"""A simulated pool, for fast tests and for scale. Redis and the workers that drive it are real."""

from sandbox.simulated.host import NEW_BUILD, OLD_BUILD, SimulatedHost
from sandbox.simulated.pool import SimulatedPool
from sandbox.simulated.site import Site

__all__ = ["NEW_BUILD", "OLD_BUILD", "SimulatedHost", "SimulatedPool", "Site"]
