"""The ways in which sites' pools differ from a stock one.

Every site has `cm`, `ap`, `wn001` and `wn002`, and beside it `guest`: another pool, whose jobs flock in.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from sandbox import Lab, until
from sandbox.lab import ADMIN_ADDRESS

LOCAL_CONFIG = "/etc/condor/condor_config.local"


@dataclass(frozen=True)
class Standby:
    """Of these hosts one runs `daemon`. Another takes over when `switch` is turned off there."""

    hosts: tuple[str, ...]
    daemon: str
    switch: str


@dataclass(frozen=True)
class Shape:
    """`config` and `files` are keyed by a pattern of host names. `{domain}` is filled in in `keeper`."""

    roles: Mapping[str, str] = field(default_factory=dict)
    config: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    keeper: str = ""
    job_lines: str = ""
    standby: Standby | None = None
    after_boot: Callable[[Lab], None] | None = None
    once_jobs_run: Callable[[Lab], None] | None = None


# Puppet owns config.d. The last word is the local file's, which extends nothing that came before it.
PUPPET = Shape(
    config={"wn*": 'StartJobs = True\nRack = "r4"\nSTARTD_ATTRS = $(STARTD_ATTRS) StartJobs Rack'},
    files={
        "wn*": {
            LOCAL_CONFIG: "START = (StartJobs =?= True) && $(HEALTHY:True)\n"
            "STARTD_ATTRS = StartJobs, Rack, DedicatedScheduler\n"
        },
        "ap*": {LOCAL_CONFIG: "START_LOCAL_UNIVERSE = TotalLocalJobsRunning < 20\n"},
    },
)

HEALTH_CHECK = Shape(
    config={
        "wn*": """
            STARTD_CRON_JOBLIST = $(STARTD_CRON_JOBLIST) HEALTH
            STARTD_CRON_HEALTH_EXECUTABLE = /usr/local/sbin/node-health
            STARTD_CRON_HEALTH_PERIOD = 30s
            STARTD_CRON_AUTOPUBLISH = If_Changed
            HEALTHY = (NODE_IS_HEALTHY =?= True)
            START = ($(START)) && $(HEALTHY)
        """
    },
    files={
        "wn*": {
            "/usr/local/sbin/node-health": "#!/bin/sh\n"
            "[ -d /shared/. ] && healthy=True || healthy=False\n"
            'echo "NODE_IS_HEALTHY = $healthy"\n'
        }
    },
)

RETIREMENT = Shape(config={"wn*": "MAXJOBRETIREMENTTIME = 3600"})


def have_defrag_drain(lab: Lab) -> None:
    """Only now, for a host that was draining already would have taken none of the jobs."""

    def mark(fragmented: bool) -> None:
        lab.on("wn002", f"condor_update_machine_ad <(echo Fragmented = {fragmented})")

    mark(True)
    until(lambda: any(slot.get("Draining") for slot in lab.slots("wn002")), 60, "defrag to drain wn002")
    mark(False)


# Without retirement time, defrag itself would evict the jobs. wn003 takes those that wn002 cannot.
DEFRAG = Shape(
    roles={"wn003": "execute"},
    config={
        "cm": """
            DAEMON_LIST = $(DAEMON_LIST) DEFRAG
            DEFRAG_INTERVAL = 3
            DEFRAG_DRAINING_MACHINES_PER_HOUR = 3600
            DEFRAG_MAX_CONCURRENT_DRAINING = 1
            DEFRAG_MAX_WHOLE_MACHINES = 10
            DEFRAG_REQUIREMENTS = PartitionableSlot && Fragmented =?= True
            DEFRAG_DRAINING_START_EXPR = TARGET.IsShort =?= True
            # Only once the drain is complete. Cancelled between its last job and the startd's next poll,
            # it leaves a retirement time of 0, and the next drain evicts.
            DEFRAG_CANCEL_REQUIREMENTS = $(DEFRAG_WHOLE_MACHINE_EXPR) && Activity == "Idle"
        """,
        "wn002": "MAXJOBRETIREMENTTIME = 3600",
    },
    once_jobs_run=have_defrag_drain,
)


def give_admin_token(lab: Lab, user: str) -> None:
    token = lab.on("cm", f"condor_token_create -identity {user}@{lab.name}.test")
    (lab.folder / "admin/tokens/admin").write_text(token + "\n")


# Elsewhere the worker is root, whom every queue obeys.
NO_SUPERUSER = Shape(after_boot=lambda lab: give_admin_token(lab, "admin"))


def turn_off_startd(lab: Lab) -> None:
    lab.on("wn004", "condor_off -startd")
    until(lambda: "startd" not in lab.daemons("wn004"), 60, "the startd to stop")


STARTD_OFF = Shape(roles={"wn004": "execute"}, after_boot=turn_off_startd)

STATIC_SLOTS = Shape(config={"wn001": "use FEATURE : StaticSlots"})

TYPED_SLOTS = Shape(
    config={
        "wn002": """
            SLOT_TYPE_1 = cpus=75%, memory=75%, disk=75%
            SLOT_TYPE_1_PARTITIONABLE = True
            SLOT_TYPE_1_START = TARGET.IsShort =!= True
            NUM_SLOTS_TYPE_1 = 1
            SLOT_TYPE_2 = cpus=1, memory=256, disk=5%
            SLOT_TYPE_2_START = TARGET.IsShort =?= True
            NUM_SLOTS_TYPE_2 = 2
        """
    }
)

# With its bar, the whole value is one command, and no longer a list of files.
PIPED_CONFIG = Shape(
    config={"wn*": "LOCAL_CONFIG_FILE = /usr/local/sbin/site-config $(HOSTNAME) |"},
    files={
        "wn*": {
            "/usr/local/sbin/site-config": "#!/bin/sh\n"
            'echo "InventoryName = \\"$1\\""\n'
            "echo 'STARTD_ATTRS = $(STARTD_ATTRS) InventoryName'\n"
            "echo 'START = TARGET.Owner =!= \"mallory\"'\n"
        }
    },
)


def close_condor_ports(lab: Lab) -> None:
    for host in lab.hosts:
        if host.startswith("wn"):
            lab.firewall(host, 9618)
        elif host.startswith("ap"):
            # An interactive job's owner goes through the broker too.
            token = lab.on("cm", f"condor_token_create -identity alice@{lab.name}.test")
            lab.write(host, "/home/alice/.condor/tokens.d/pool", token + "\n", 0o600)
            lab.on(host, "chown -R alice /home/alice/.condor")


CCB = Shape(
    config={"wn*": "CCB_ADDRESS = $(COLLECTOR_HOST)\nPRIVATE_NETWORK_NAME = $(FULL_HOSTNAME)"},
    after_boot=close_condor_ports,
)


def close_ssh_ports(lab: Lab) -> None:
    for host in lab.hosts:
        lab.on(host, "rm /etc/ssh/keys/root")
        if host != "bastion":
            lab.firewall(host, 22, ADMIN_ADDRESS)


BASTION = Shape(
    roles={"bastion": "spare"},
    keeper='[ssh]\nuser = "ops"\nsudo = true\noptions = ["ProxyJump=ops@bastion.{domain}"]',
    after_boot=close_ssh_ports,
)

FLOCKING = Shape(
    roles={"guest": "central,access,execute"},
    config={"ap*": "FLOCK_TO = guest.$(UID_DOMAIN)\nMIN_FLOCK_LEVEL = 1"},
)

_BOTH_MANAGERS = "cm.$(UID_DOMAIN), cm2.$(UID_DOMAIN)"
HA_CENTRAL = Shape(
    roles={"cm": "collector", "cm2": "collector"},
    config={
        "[acw]*": f"CONDOR_HOST = {_BOTH_MANAGERS}",
        "guest": f"FLOCK_TO = {_BOTH_MANAGERS}\nMIN_FLOCK_LEVEL = 2",
        "cm*": """
            DAEMON_LIST = $(DAEMON_LIST) NEGOTIATOR HAD
            MASTER_NEGOTIATOR_CONTROLLER = HAD
            HAD_USE_SHARED_PORT = True
            HAD_LIST = cm.$(UID_DOMAIN):9618, cm2.$(UID_DOMAIN):9618
            HAD_CONNECTION_TIMEOUT = 2
        """,
    },
    keeper='[pools.main]\ncollector = ["cm.{domain}", "cm2.{domain}"]',
    standby=Standby(("cm", "cm2"), "negotiator", "had"),
)

HA_SCHEDD = Shape(
    roles={"ap": "master", "ap2": "master"},
    config={
        "ap*": """
            DAEMON_LIST = MASTER SCHEDD
            MASTER_HA_LIST = SCHEDD
            SCHEDD_NAME = queue@
            # A schedd that wins the lock before the shared port is up would be deaf for a minute.
            USE_SHARED_PORT = False
            SPOOL = /shared/spool
            HA_LOCK_URL = file:/shared/spool
            HA_POLL_PERIOD = 3
            HA_LOCK_HOLD_TIME = 60
            VALID_SPOOL_FILES = $(VALID_SPOOL_FILES) SCHEDD.lock
        """,
        "wn*": 'DedicatedScheduler = "DedicatedScheduler@queue@"',
    },
    files={"ap*": {"/etc/tmpfiles.d/spool.conf": "d /shared/spool 0755 condor condor\n"}},
    standby=Standby(("ap", "ap2"), "schedd", "schedd"),
)

# Jobs leave as soon as the desktop would start none, so a gate in START would evict them.
DESKTOP = Shape(
    config={
        "wn*": """
            OwnerIsHere = False
            WantedBack = (START =?= False)
            STARTD_ATTRS = $(STARTD_ATTRS) OwnerIsHere WantedBack
            START = ($(START)) && !OwnerIsHere
            IS_OWNER = WantedBack
            PREEMPT = WantedBack
        """
    }
)

CUSTOM_RESOURCES = Shape(
    config={"wn*": "MACHINE_RESOURCE_Licences = 20\nMACHINE_RESOURCE_Boards = left right"},
    job_lines="request_Licences = 1",
)

# A site applies its shapes in this order.
SHAPES = {
    "puppet": PUPPET,
    "health-check": HEALTH_CHECK,
    "retirement": RETIREMENT,
    "defrag": DEFRAG,
    "no-superuser": NO_SUPERUSER,
    "startd-off": STARTD_OFF,
    "static-slots": STATIC_SLOTS,
    "typed-slots": TYPED_SLOTS,
    "piped-config": PIPED_CONFIG,
    "ccb": CCB,
    "bastion": BASTION,
    "flocking": FLOCKING,
    "ha-central": HA_CENTRAL,
    "ha-schedd": HA_SCHEDD,
    "desktop": DESKTOP,
    "custom-resources": CUSTOM_RESOURCES,
}
