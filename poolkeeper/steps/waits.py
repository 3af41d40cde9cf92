"""What the steps that wait for jobs keep in their notes."""

from poolkeeper.engine.host import Host


def age(host: Host, name: str) -> float:
    """Seconds of waiting since `name` was first noted. `waited` starts again with each step."""
    waited, times = host.waited, host.notes.first_seen
    times[name] = min(waited, times.get(name, waited))
    return waited - times[name]
