"""Making a plan's checks ahead of its run, so that a preview cannot promise what the run would refuse."""

from poolkeeper.engine.host import Host
from poolkeeper.engine.step import Step, Verdict


class Rehearsed(Step, frozen=True):
    """A step whose checks can be made before any step of the run, and change nothing."""

    @property
    def tries_the_request(self) -> bool:
        """Whether its check runs text from the request on the host, which takes an admin's word."""
        return False

    def rehearse(self, host: Host) -> Verdict:
        return self.check(host)
