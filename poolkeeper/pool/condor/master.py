"""Calls to a master. Like `calls`, these run only in children."""

from poolkeeper.pool.condor.calls import ROLES, exchange, value
from poolkeeper.pool.condor.facts import PLUMBING, Daemon

QUERY_READY = 60044


def daemons(address: str) -> dict[str, Daemon]:
    """What a master is set to run, from the master itself."""
    ad = exchange(address, QUERY_READY, {"WantAddrs": True})

    def daemon(name: str) -> Daemon:
        state = value(ad, name, "")
        return Daemon(
            ad[f"{name}_PID"],
            value(ad, f"{name}_Addr", ""),
            # A site's own script sends no keep-alives, so its master has it starting for ever.
            alive=bool(ad[f"{name}_PID"])
            and state in (("Alive",) if name in ROLES else ("Alive", "Startup")),
            held=state == "Hold",
            ended=state == "Dead",
            due=state.startswith("WaitFor"),
        )

    names = {key.removesuffix("_PID") for key in ad if key.endswith("_PID")} - PLUMBING
    return {name: daemon(name) for name in names}
