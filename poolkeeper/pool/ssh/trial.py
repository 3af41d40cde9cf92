"""A trial start of a host's daemons on its config. `trial.sh` is the other end."""

import re
from importlib.resources import files

from msgspec import Struct

from poolkeeper.values import printable

FUNCTIONS = files(__package__).joinpath("trial.sh").read_text()
DAEMONS = ("STARTD", "SCHEDD", "COLLECTOR", "NEGOTIATOR")

# What a trial must not run, or cannot have where it is cut off.
OVERRIDDEN = {
    "LOCAL_CONFIG_FILE": "",
    "LOCAL_CONFIG_DIR": "",
    "NETWORK_INTERFACE": "127.0.0.1",
    "PRIVATE_NETWORK_INTERFACE": "",
    "ENABLE_IPV4": "True",
    "ENABLE_IPV6": "False",
    "CCB_ADDRESS": "",
    "TCP_FORWARDING_HOST": "",
    "DAEMON_LIST": "MASTER",
    "MASTER_HA_LIST": "",
    "START_DAEMONS": "True",
    "STARTD_CRON_JOBLIST": "",
    "SCHEDD_CRON_JOBLIST": "",
    "BENCHMARKS_JOBLIST": "",
    "DOCKER": "",
    "ENABLE_URL_TRANSFERS": "False",  # Trying the plugins for those would be over half of a trial's cost.
    "BASE_CGROUP": "",
    "STARTD_ENFORCE_DISK_LIMITS": "False",
    "JOB_QUEUE_LOG": "$(SPOOL)/job_queue.log",
    "SHARED_PORT_LOG": "$(LOG)/SharedPortLog",
    "PROCD_LOG": "",
    "STARTD_PRINT_ADS_ON_SHUTDOWN": "True",
    "STARTD_PRINT_ADS_FILTER": "",
}
OVERRIDES = "\n".join(
    f"{prefix}{name} = {value}"
    for name, value in OVERRIDDEN.items()
    for prefix in ("", "MASTER.", *(f"{daemon}." for daemon in DAEMONS))
)
CUT_OFF = re.compile(r"Read-only file system|errno\W*30\b")
"""A death that is the trial's own doing."""


class Trial(Struct, frozen=True):
    """`died` has the last words of each daemon that would not start.

    `dropped` are the attributes that a daemon could not put in its ad. `slots` has the startd's slots, each
    with the text of a few attributes, by lower-case name.
    """

    tried: bool
    died: dict[str, str] = {}
    dropped: list[str] = []
    slots: list[dict[str, str]] = []


def parse_trial(facts: dict[str, list[str]]) -> Trial:
    died = {name: last_words(log) for name, _, log in (line.partition(" ") for line in facts["died"])}
    slots: list[dict[str, str]] = []
    for name, _, text in (line.partition(" ") for line in facts["slot"]):
        if name:
            slots[-1][name.lower()] = text
        else:
            slots.append({})
    own_doing = {name for name, words in died.items() if CUT_OFF.search(words)}
    return Trial(
        tried=bool(facts["tried"]) and not own_doing,
        died={name: words for name, words in died.items() if name not in own_doing},
        dropped=facts["dropped"],
        slots=slots,
    )


def last_words(log: str) -> str:
    error = re.search(r'ERROR "(.*)" at line', log)
    return printable(error[1] if error else log)[:400].strip().rstrip(".")
