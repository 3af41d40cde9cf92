"""Tells a host's grid pilots to stop fetching work. `pilots.sh` is the other end."""

from importlib.resources import files

from poolkeeper.pool.condor.dropins import PilotNotice
from poolkeeper.pool.ssh.connection import call

FUNCTIONS = files(__package__).joinpath("pilots.sh").read_text()


def telling_pilots(site: str, gate_file: str, notice: PilotNotice | None) -> str:
    """A script that cannot fail, since the host must close and open whatever becomes of this."""
    if notice:
        words = call("tell_pilots", site, str(notice.welcome_until), str(notice.cut_off), gate_file)
    else:
        words = call("stop_telling_pilots", site)
    return f'(export functions={call(FUNCTIONS)} && eval "$functions" && {words}) 8>&- || true'
