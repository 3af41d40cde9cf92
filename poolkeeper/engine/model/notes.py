"""What a run's steps remember about one host. It is stored when a step ends or waits."""

from typing import Literal

from msgspec import Struct

from poolkeeper.engine.model.desired_state import Hold
from poolkeeper.pool.condor.job import Job


class Found(Struct, omit_defaults=True):
    """The host's daemons and master, before the run changed them.

    `standby` are those among `on` that run only when it is their turn, as under high availability.
    """

    on: list[str]
    off: list[str] = []
    standby: list[str] = []
    build: str = ""
    address: str = ""
    started: int = 0


class Reread(Struct, omit_defaults=True):
    """A reconfig that has been sent.

    pids: The daemons that were told.
    old_digests: For each of them, a digest of every setting that differed from the files.
    sent_at: By the host's clock.
    stopping: The daemons that the new config no longer lists.
    """

    pids: dict[str, int]
    old_digests: dict[str, dict[str, int]] = {}
    sent_at: float = 0
    stopping: list[str] = []
    need_restart: list[str] = []
    changes_access: bool = False


class Proving(Struct, omit_defaults=True):
    """The host's test job.

    fitted_before: The host would have taken it before the change.
    tries: How many have come to an end. It makes each one's name new.
    access_point: Where the present one was submitted.
    failure, controls: How it failed, and the unchanged hosts where the same job is being tried.
    """

    verdict: Literal["", "proved", "unproved"] = ""
    fitted_before: bool = False
    needs_room: bool = False
    tries: int = 0
    access_point: str = ""
    failure: str = ""
    controls: list[str] = []


class Notes(Struct, omit_defaults=True):
    """A job is keyed by its id and the time that it started, since it may start again."""

    # The host.
    found: Found | None = None
    is_new: bool = False
    times_started_over: int = 0
    silent: bool = False  # It does not answer, and is not known to be down.
    has_health_command: bool = False
    broken_slots: int | None = None
    drained_for: str = ""  # The reason given to a person's own condor_drain.
    hold_changed: bool = False  # `offline` or `online` has taken or released its hold.
    reconfigured: list[str] = []  # The daemons that were told to read the gate.
    rule_in_doubt: str = ""  # Why a rule's remedy does not go ahead.

    # Installs, restarts and reboots.
    access_rules: dict[str, str] | None = None
    access_kept: bool = False
    main_config: int | None = None  # A digest of the settings in condor_config, from before an install.
    installed: str = ""
    held_off: bool = False  # Its master has yet to read that its daemons may start again.
    had_lock: list[str] = []  # The standby schedds that have been started, in order to be stopped.
    restarted: bool = False
    old_pids: list[int] = []
    boot_ids: dict[str, str] = {}  # From before each reboot in the plan.
    has_cron_jobs: bool | None = None
    advertised_again: bool = False  # Once those cron jobs had had time to report.
    not_to_be_listed: list[tuple[str, str]] = []  # Hosts and daemons that a collector need not list.
    negotiator_cycles: dict[str, int] | None = None

    # Outages.
    outage_is_near: bool = False  # Until then the host is in service.
    not_shut_down: bool = False  # It could not be, before the power went.
    daemons_off: bool = False
    powered_off: bool = False
    power_tries: int = 0
    power_on_at: float = 0
    power_failure: str = ""
    is_overdue: bool = False  # It has not come back, and holds up no other host or run.
    is_booting: bool = False
    is_back: bool = False  # Far enough for the hosts that need it.

    # Proof, waves and undo.
    proving: Proving | None = None
    question: str = ""  # It stops the run, until a person answers by `retry`.
    ended_on: str = ""  # The build, if the run changed it.
    soak_failed: float = 0  # When. A retry counts only the jobs that start later.
    soaks_passed: list[int] = []
    old_build: str = ""  # From before an install.
    old_holds: list[Hold] = []  # Those that `offline` replaced, or `online` released.

    # The site's commands and hooks, by name.
    failed_tries: dict[str, int] = {}
    hooked: bool = False  # It is owed the hooks' commands for afterwards.
    hook_begun: bool = False
    hooks_owed: dict[str, str] | None = None  # In a rolling run: each, with its `before` once that has ended.
    hook_turns: dict[str, int] = {}
    begun_on: dict[str, str] = {}  # Which admin host has a command's marker.

    # Jobs.
    vacate_sent: dict[str, float] = {}
    vacate_denied: dict[str, float] = {}
    checkpoints: dict[str, Job] = {}  # Vacated, with no word from the schedd yet.
    vacated: dict[str, Job] = {}
    schedds_to_prompt: list[str] = []
    dependent_jobs: list[str] | None = None
    may_be_lost: list[str] = []  # An access point's jobs that need not survive its restart.
    first_seen: dict[str, float] = {}  # How long the step had waited when it first saw each thing.

    # Changes to its config.
    configs_in_use: dict[
        str, int
    ] = {}  # By kind of daemon: a digest of the site's settings that it has read.
    copies: str = ""  # Names the copies of the files that were changed.
    jobs_before: list[Job] | None = None
    reread: Reread | None = None
    sending_reconfig: bool = False
    stranded_by: str = ""
