"""The config's shape: its sections and keys, and what they mean for one host."""

import os
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal
lazy import zoneinfo

import msgspec
from msgspec import Meta, field
from msgspec.structs import asdict, replace
lazy from cronsim import CronSim, CronSimError

from poolkeeper import job_limits
from poolkeeper.errors import Refused, suggestion
from poolkeeper.values import Count, Duration, Share

Attribute = Annotated[str, Meta(pattern=r"^[A-Za-z_]\w*\Z")]
Name = Annotated[str, Meta(pattern=r"^\w[\w.-]{0,39}\Z")]
Account = Annotated[str, Meta(pattern=r"^[A-Za-z_][\w.-]{0,63}\Z")]
Folder = Annotated[str, Meta(pattern=r"^/")]
Url = Annotated[str, Meta(pattern=r"^https?://[^/\s]\S*\Z")]
Route = Literal["ssh", "remote-config"]
Role = Literal["viewer", "operator", "admin"]
MOST_OPEN_AT_ONCE = 1500


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Ssh(Section, frozen=True):
    user: str | None = None
    sudo: bool | None = None
    options: list[str] | None = None


class Proof(Section, frozen=True):
    user: Account | None = None
    access_point: str | None = None
    submit_file: Path | None = None

    def overridden_by(self, other: Proof) -> Proof:
        return replace(self, **{key: value for key, value in asdict(other).items() if value is not None})


class Group(Section, frozen=True):
    hosts: str | list[str] = []
    constraint: str | None = None
    max_out: Share | None = None
    commands: dict[Name, str] = {}
    ssh: Ssh = Ssh()
    dropin_dir: Folder | None = None
    gate: Route | None = None
    proof: Proof = Proof()


class PoolConfig(Section, frozen=True):
    collector: str | list[str] = []
    domains: list[str] = []
    condor_config: Path | None = None
    install_once_on: str | None = None
    flocks_with: list[str] = []
    proof: Proof = Proof()


class Jobs(Section, frozen=True):
    saves_state: str | None = None
    limit: str = "AllowedJobDuration"
    longest: Duration | None = None
    preemptable: Attribute = "IsPreemptable"

    def __post_init__(self) -> None:
        job_limits.require_valid(self.limit)


class Timeouts(Section, frozen=True):
    call: Duration = Duration(5)
    query: Duration = Duration(60)
    ssh: Duration = Duration(60)
    unreachable: Duration = Duration(60)
    start: Duration = Duration(300)
    health: Duration = Duration(30)
    check: Duration = Duration(30)
    proof: Duration = Duration(600)
    reboot: Duration = Duration(1800)
    command: Duration = Duration(7200)
    approval: Duration = Duration(86400)


class Hook(Section, frozen=True):
    before: str | None = None
    after: str | None = None
    on: Literal["worker", "hosts"] = "worker"
    workflows: list[str] | None = None


class Rolling(Section, frozen=True):
    downtime: Duration = Duration(900)
    hold_back: str | None = None


class Person(Section, frozen=True):
    role: Role = "viewer"
    hosts: str | list[str] | None = None
    slack: str | None = None
    mattermost: str | None = None


class Window(Section, frozen=True):
    cron: str | None = None
    timezone: str | None = None
    duration: Duration | None = None
    calendar: Path | None = None
    run: str | None = None
    pool: str | None = None
    lead: Duration | None = None
    freeze: bool = False

    def __post_init__(self) -> None:
        if (self.cron is None) == (self.calendar is None):
            raise ValueError("a window needs either cron or calendar")
        if self.freeze and (self.run is not None or self.lead is not None):
            raise ValueError("a freeze takes neither run nor lead")
        if self.timezone is not None:
            check_timezone(self.timezone)
        if self.cron is None:
            if self.duration is not None:
                raise ValueError("a calendar's events have their own durations, so leave duration out")
        elif not (self.timezone and self.duration):
            raise ValueError('cron needs a timezone and a duration, such as "Europe/Amsterdam" and "6h"')
        else:
            check_cron(self.cron, self.duration)


def check_timezone(name: str) -> None:
    try:
        zoneinfo.ZoneInfo(name)
    except zoneinfo.ZoneInfoNotFoundError, ValueError, OSError:
        nearest = suggestion(name, zoneinfo.available_timezones())
        raise ValueError(f"there is no time zone {name!r}.{nearest}") from None


def check_cron(line: str, duration: Duration) -> None:
    if len(line.split()) != 5:
        raise ValueError(f"cron {line!r} needs five fields: minute, hour, day, month and weekday")
    try:
        cron = CronSim(line, datetime.now())
    except CronSimError as error:
        raise ValueError(f"cron {line!r}: {str(error).lower()}") from None
    if len(cron.minutes) * len(cron.hours) * duration / 86400 > MOST_OPEN_AT_ONCE:
        raise ValueError(f"cron {line!r} opens over {MOST_OPEN_AT_ONCE} times within its own duration")


class Slack(Section, frozen=True):
    bot_token_file: Path
    signing_secret_file: Path | None = None
    app_token_file: Path | None = None
    api_url: Url = "https://slack.com/api/"

    def __post_init__(self) -> None:
        if not (self.signing_secret_file or self.app_token_file):
            raise ValueError("Slack needs signing_secret_file for HTTP, or app_token_file for Socket Mode")


class Mattermost(Section, frozen=True):
    token_file: Path
    url: Url | None = None
    bot_token_file: Path | None = None

    def __post_init__(self) -> None:
        if (self.url is None) != (self.bot_token_file is None):
            raise ValueError("url and bot_token_file go together")


class Chat(Section, frozen=True):
    slack: Slack | None = None
    mattermost: Mattermost | None = None


class Notify(Section, frozen=True):
    urls_file: Path | None = None
    owners_url_file: Path | None = None
    long_wait: Duration = Duration(86400)

    def __post_init__(self) -> None:
        if self.long_wait < 1:
            raise ValueError("long_wait must be a second or more")


class Power(Section, frozen=True):
    on: str | None = None
    apart: Duration = Duration(2)


class Healing(Section, frozen=True):
    max_held: Share = Share("10%")


class Alertmanager(Section, frozen=True):
    url: Url | None = None
    token_file: Path | None = None
    host_label: str = "instance"


class Server(Section, frozen=True):
    listen: str = "127.0.0.1"
    port: int = 8765
    public_url: str | None = None
    certificate_file: Path | None = None
    key_file: Path | None = None
    behind_proxy: bool = False

    def __post_init__(self) -> None:
        if self.key_file and not self.certificate_file:
            raise ValueError("key_file goes with certificate_file")


class Quiet(Section, frozen=True):
    hosts: str | list[str]
    from_: str | int | None = field(default=None, name="from")
    to: str | int | None = None
    jobs: Literal["suspend", "vacate"] = "suspend"


class HostSettings(Section, frozen=True):
    """How one host is worked on, once its groups have had their say."""

    commands: dict[str, str]
    ssh: Ssh
    dropin_dir: str
    gate: Route


def default_state_dir() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "poolkeeper")


class Config(Section, frozen=True):
    state_dir: Path = field(default_factory=default_state_dir)
    redis_url: str | None = None
    redis_password_file: Path | None = None
    dropin_dir: Folder = "/etc/condor/config.d"
    gate: Route = "ssh"
    parallel: Count = 64
    worker_starts_at_boot: bool = False
    commands: dict[Name, str] = {}
    ssh: Ssh = Ssh()
    jobs: Jobs = Jobs()
    rolling: Rolling = Rolling()
    proof: Proof = Proof()
    timeouts: Timeouts = Timeouts()
    pools: dict[Name, PoolConfig] = {}
    groups: dict[Name, Group] = {}
    hooks: dict[Name, Hook] = {}
    people: dict[str, Person] = {}
    windows: dict[Name, Window] = {}
    rules: dict[Name, Any] = {}  # Each is read by itself, so that a bad one stops nothing else.
    power: Power = Power()
    healing: Healing = Healing()
    alertmanager: Alertmanager = Alertmanager()
    quiet: dict[Name, Quiet] = {}
    chat: Chat = Chat()
    notify: Notify = Notify()
    server: Server = Server()
    workflows_dir: Path | None = None
    keep_history: Duration = Duration(366 * 86400)

    def __post_init__(self) -> None:
        pools = self.pool_names
        for name, window in self.windows.items():
            if window.pool is not None and window.pool not in pools:
                raise ValueError(
                    f"windows.{name}: there is no pool {window.pool}.{suggestion(window.pool, pools)}"
                )
            if window.run is not None and window.pool is None and len(pools) > 1:
                raise ValueError(f"windows.{name}: say which pool its run is for: {', '.join(pools)}")

    @property
    def pool_names(self) -> list[str]:
        return list(self.pools) or ["main"]

    def choose_pool(self, name: str | None) -> str:
        names = self.pool_names
        if name is None and len(names) > 1:
            raise Refused(f"The config has several pools. Choose one with --pool: {', '.join(names)}.")
        if name is not None and name not in names:
            raise Refused(f"The config has no pool named {name}.{suggestion(name, names)}")
        return name or names[0]

    def access(self, groups: Iterable[str]) -> HostSettings:
        """Later groups in the file override earlier ones."""
        access = HostSettings(self.commands, self.ssh, self.dropin_dir, self.gate)
        for group in (group for name, group in self.groups.items() if name in groups):
            ssh = {key: value for key, value in asdict(group.ssh).items() if value is not None}
            access = HostSettings(
                access.commands | group.commands,
                replace(access.ssh, **ssh),
                group.dropin_dir or access.dropin_dir,
                group.gate or access.gate,
            )
        return access

    def proof_for(self, pool: str, groups: Iterable[str]) -> Proof:
        proof = self.proof.overridden_by(self.pools.get(pool, PoolConfig()).proof)
        for group in (group for name, group in self.groups.items() if name in groups):
            proof = proof.overridden_by(group.proof)
        return proof


def listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value
