"""Noticing that an RPM has replaced a condor_config that the site had edited.

HTCondor's package keeps an edited file in config.d, but renames this one to condor_config.rpmsave.
"""

import time
import zlib

from poolkeeper.engine.host import Host
from poolkeeper.errors import Failure

MAIN_CONFIG = "/etc/condor/condor_config"


def main_config_digest(host: Host) -> int:
    own = sorted((name, knob.value) for name, knob in host.survey().knobs.items() if knob.file == MAIN_CONFIG)
    return zlib.crc32(repr(own).encode())


def require_main_config_kept(host: Host) -> None:
    """The host would restart without those settings, and might still pass every other check."""
    if host.notes.main_config in (None, main_config_digest(host)):
        return
    saved, minutes = f"{MAIN_CONFIG}.rpmsave", int((time.time() - host.run.created) / 60) + 1
    if host.shell.attempt(host.machine, f"find {saved} -cmin -{minutes}").output.strip() == saved:
        raise Failure(
            f"the package replaced its edited {MAIN_CONFIG}, and left the old one as {saved}. Move your "
            "settings to config.d, on the other hosts too. Then delete that file, and retry"
        )
