"""A rule, as the config gives it."""

import re
from typing import Annotated

import msgspec
from msgspec import Meta, field

from poolkeeper.errors import Refused, suggestion
from poolkeeper.sections import Config, Section, listed
from poolkeeper.values import Duration, convert

VIA = "rule"
"""The `via` of a rule's requests."""


class Rule(Section, frozen=True):
    if_: str | None = field(default=None, name="if")
    constraint: str | None = None
    alert: Annotated[dict[str, str], Meta(min_length=1)] | None = None
    black_hole: bool = False
    hosts: str | list[str] = "all"
    pool: str | None = None
    every: Duration | None = None
    for_: Duration = field(default=Duration(0), name="for")
    settle: Duration | None = None
    offline: bool = False
    run: str | list[str] = []
    prove: bool = True
    within: Duration | None = None
    window: str | None = None
    enabled: bool = True

    @property
    def remedies(self) -> list[str]:
        return listed(self.run)

    @property
    def period(self) -> float:
        return self.every or (300 if self.if_ else 60 if self.constraint else 30 if self.alert else 10)

    @property
    def time_to_settle(self) -> float:
        """After a run has changed a host, the condition may hold or lapse for no lasting reason."""
        if self.settle is not None:
            return self.settle
        return 0 if self.black_hole else min(300, 10 * self.period)

    def is_fresh(self, observed: float, now: float) -> bool:
        return now - observed < 2 * self.period + 60

    @property
    def catches_up(self) -> bool:
        """Whether a host on which a remedy could not start gets the same one later, or the next one now."""
        return self.within is not None or not (self.offline or self.alert)


def owner_of(rule: str) -> str:
    """Who makes its requests, and has its holds."""
    return f"{VIA}:{rule}"


def rule_of(owner: str) -> str | None:
    return owner.removeprefix(owner_of("")) if owner.startswith(owner_of("")) else None


def names_in(config: Config, pool: str) -> list[str]:
    """With those whose pool cannot be told, so that each pool reports them."""
    others = [name for name in config.pool_names if name != pool]
    rules = config.rules.items()
    return [name for name, table in rules if not (isinstance(table, dict) and table.get("pool") in others)]


def read_rule(config: Config, name: str) -> Rule:
    if name not in config.rules:
        raise Refused(f"The config has no rule named {name}.{suggestion(name, config.rules)}")
    try:
        rule = convert(config.rules[name], Rule)
    except msgspec.ValidationError as error:
        if unknown := re.search(r"unknown field `(.*)`", str(error)):
            keys = (each.encode_name for each in msgspec.structs.fields(Rule))
            raise Refused(f"There is no key {unknown[1]}.{suggestion(unknown[1], keys)}") from None
        problem, _, key = str(error).partition(" - at `$.")
        raise Refused(f"{key.rstrip('`')}: {problem}." if key else f"{problem}.") from None
    require_sense(rule)
    require_known_names(config, rule)
    return rule


def require_sense(rule: Rule) -> None:
    if sum(map(bool, (rule.if_, rule.constraint, rule.alert, rule.black_hole))) != 1:
        raise Refused("It needs exactly one of if, constraint, alert and black_hole.")
    if rule.every is not None and rule.every < 1:
        raise Refused("every must be a second or more.")
    if rule.black_hole and (rule.for_ or not rule.prove):
        raise Refused("A black hole is closed at once and cleared by a test job, so leave out for and prove.")
    if rule.window is not None and not rule.remedies:
        raise Refused("A window is for a rule's run, and it has none.")


def require_known_names(config: Config, rule: Rule) -> None:
    pools, windows = config.pool_names, [name for name, each in config.windows.items() if not each.freeze]
    if rule.pool is None and len(pools) > 1:
        raise Refused(f"Say which pool it is for: {', '.join(pools)}.")
    if rule.pool is not None:
        config.choose_pool(rule.pool)
    if rule.window is not None and rule.window not in windows:
        raise Refused(f"There is no window named {rule.window}.{suggestion(rule.window, windows)}")
    if rule.if_:
        require_command(config, rule.if_)


def require_command(config: Config, name: str) -> None:
    if name not in (commands := config.access(config.groups).commands):
        raise Refused(f"There is no command named {name} under [commands].{suggestion(name, commands)}")
