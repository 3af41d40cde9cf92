"""HTCondor's settings, as `condor_config_val -dump -verbose -info` explains them."""

import re

from msgspec import Struct

POLICY = (
    r"^([^.]+\.)?(SLOT[0-9A-Z_]*_)?"
    r"(START|PREEMPT|KILL|SUSPEND|CONTINUE|RANK|IS_OWNER|WANT_SUSPEND|WANT_VACATE|WANT_HOLD|"
    r"MAXJOBRETIREMENTTIME|MACHINEMAXVACATETIME|CLAIM_WORKLIFE|START_(LOCAL|SCHEDULER|VANILLA)_UNIVERSE|"
    r"JOB_RENICE_INCREMENT)"
    r"(_VANILLA|_VM)?$"
)
"""The knobs whose values are expressions."""

EVICTION = r"(^|[._])(PREEMPT|SUSPEND|WANT_HOLD|MAXJOBRETIREMENTTIME|DAEMON_SHUTDOWN)(_FAST|_VANILLA|_VM)?$"
"""The knobs by which a startd stops a running job."""

ACCESS = (
    r"^([^.]+\.)?((ALLOW|DENY)_(READ|WRITE|ADMINISTRATOR|DAEMON|NEGOTIATOR|CLIENT|ADVERTISE|ADMIN_).*|SEC_.*|"
    r"AUTH_SSL_.*|CERTIFICATE_MAPFILE|(TRUST|UID)_DOMAIN|COLLECTOR_(HOST|PORT)|CCB_ADDRESS|TCP_FORWARDING_HOST|"
    r"UPDATE_COLLECTOR_WITH_TCP|(ENABLE|PREFER)_IPV[46]|BIND_ALL_INTERFACES|"
    r"(PRIVATE_)?NETWORK_(INTERFACE|NAME|HOSTNAME)|USE_SHARED_PORT|SHARED_PORT_PORT|DAEMON_SOCKET_DIR)$"
)
"""The knobs that say who can talk to whom. A trial start has no network, so it cannot judge them."""

LISTENING = r"^([^.]+\.)?(USE_SHARED_PORT|SHARED_PORT_PORT|DAEMON_SOCKET_DIR)$"
"""The knobs that move a running daemon to another port or socket."""

SLOTS = r"^([^.]+\.)?(NUM_SLOTS|SLOT_TYPE_)"
JUDGED = f"{POLICY}|{ACCESS}|{SLOTS}|^(DAEMON_LIST|STARTD_ATTRS|MAX_JOBS_RUNNING)$"
"""The knobs that matter even where no file sets them, since one may have until now."""

ENTRY = re.compile(r"^([\w.]+) (?:= ?(.*)|@=(\w+)\n((?s:.*?))\n *@\3)\n+((?: #.*\n)+)", re.MULTILINE)


class Knob(Struct, frozen=True):
    """`expects` is HTCondor's word on its type, such as "INT from 0 to 100"."""

    value: str
    source: str
    name: str = ""
    raw: str = ""
    expects: str = ""
    needs_restart: bool = False

    @property
    def file(self) -> str:
        """Empty for a value that no file sets."""
        return "" if self.source.startswith("<") else self.source.partition(", line ")[0]

    @property
    def is_the_sites(self) -> bool:
        """A file sets it, and not for poolkeeper's gate."""
        return (
            bool(self.file) and "/zz-poolkeeper-" not in self.file and not self.name.startswith("POOLKEEPER_")
        )

    @property
    def numeric(self) -> bool:
        return self.expects.startswith(("INT", "LONG", "DOUBLE", "BOOL"))


def parse_knobs(dump: str) -> dict[str, Knob]:
    """By upper-case name."""
    knobs = {}
    for name, line, _, block, comments in ENTRY.findall(f"{dump}\n"):
        about = dict(re.findall(r"^ # (at|raw|expected values|restart required) ?: (.*)", comments, re.M))
        knobs[name.upper()] = Knob(
            line or block,
            about.get("at", "<Default>"),
            name,
            about.get("raw", ""),
            about.get("expected values", ""),
            about.get("restart required") == "true",
        )
    return knobs


def same(loaded: str, on_disk: str) -> bool:
    """Whether a daemon's value is the one in the site's files, but for poolkeeper's terms in it."""
    if "poolkeeper" not in loaded.lower():
        return loaded.split() == on_disk.split()
    one, other = (
        [word for word in re.findall(r"[^\s(),&]+", text) if "poolkeeper" not in word.lower()]
        for text in (loaded, on_disk)
    )
    return one == other or f"({on_disk})" in loaded
