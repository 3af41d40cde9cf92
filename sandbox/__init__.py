"""Real HTCondor pools on one machine, for the tests, the demo and the benchmarks."""

from sandbox.keeper import Keeper
from sandbox.lab import Host, Lab, LabError, Version, flocking_pools
from sandbox.polling import until

__all__ = ["Host", "Keeper", "Lab", "LabError", "Version", "flocking_pools", "until"]
