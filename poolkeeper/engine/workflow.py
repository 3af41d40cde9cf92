"""A workflow is a typed function that writes a plan. Its signature and docstring make every front door.

Parameters before the `*` are positional on the command line. A parameter whose type is a Struct is a group
of options. `Hosts` with a default may be left out, for all. Lines of the form `name: text`
in a docstring describe the options.
"""

import inspect
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, get_type_hints

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict

from poolkeeper.engine.model.run import Scope
from poolkeeper.engine.planner import Planner
from poolkeeper.errors import Refused, suggestion
from poolkeeper.pool.machine import Machine
from poolkeeper.pool.selection import excepting
from poolkeeper.values import Time, convert

REQUIRED = inspect.Parameter.empty
LONGEST_REASON = 500

Hosts = Annotated[list[Machine], "selected"]
FileText = Annotated[str | None, "read from a local file"]


class Selection(Struct, frozen=True):
    """Which hosts.

    hosts: Full or short names, ranges such as wn[001-040], @group, or all.
    except_: Hosts to leave out, named in the same ways.
    constraint: Only the hosts that meet this ClassAd expression.
    """

    hosts: list[str] = []
    except_: list[str] = []
    constraint: str | None = None


class Common(Struct, frozen=True):
    """What every request may say.

    reason: Why, for the record and for colleagues.
    at: Wait until this time.
    window: Work only while this maintenance window is open.
    override_freeze: Go ahead during a freeze. For admins, and on the record.
    """

    reason: Annotated[str, Meta(max_length=LONGEST_REASON)] = ""
    at: Time | None = None
    window: str | None = None
    override_freeze: bool = False


class Changing(Struct, frozen=True):
    """What a request may say if it changes hosts.

    prove: Which changed hosts must run a test job before they reopen. By default each, and for reconfig one
        of each kind.
    undo_on_failure: If a host fails or a soak finds harm, request `undo` for this run.
    """

    prove: Literal["each", "first", "none"] | None = None
    undo_on_failure: bool = False


class Option(NamedTuple):
    name: str
    type: Any
    default: Any
    help: str
    positional: bool = False

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")


def described(documented: Any) -> dict[str, str]:
    found = re.findall(r"^(\w+): (.*(?:\n +.*)*)", inspect.getdoc(documented) or "", re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in found}


def group_options(group: Struct) -> Iterator[Option]:
    types, helps = get_type_hints(type(group), include_extras=True), described(type(group))
    return (
        Option(name.rstrip("_"), types[name], value, helps.get(name, ""))
        for name, value in asdict(group).items()
    )


class Workflow:
    def __init__(
        self, function: Callable[..., None], scope: Scope, asks_first: bool, changes_hosts: bool
    ) -> None:
        self.function, self.scope, self.asks_first = function, scope, asks_first
        self.changes_hosts = changes_hosts and scope not in ("holds", "none")
        self.name = function.__name__.replace("_", "-")
        self.description = re.split(r"\n\w+: ", inspect.getdoc(function) or "")[0].strip()
        self.summary = self.description.partition("\n")[0]
        self._parameters = list(inspect.signature(function, eval_str=True).parameters.values())[1:]

    @cached_property
    def options(self) -> dict[str, Option]:
        options: list[Option] = []
        helps = described(self.function)
        for each in self._parameters:
            name, positional = each.name.rstrip("_"), each.kind != each.KEYWORD_ONLY
            if each.annotation == Hosts:
                hosts, *narrowing = group_options(Selection())
                options += [hosts._replace(positional=True), *narrowing]
            elif isinstance(each.default, Struct):
                options += group_options(each.default)
            else:
                options.append(Option(name, each.annotation, each.default, helps.get(name, ""), positional))
        changing = group_options(Changing()) if self.changes_hosts else ()
        return {option.name: option for option in [*options, *changing, *group_options(Common())]}

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Every option's value, typed."""
        for name in arguments.keys() - self.options.keys():
            raise Refused(f"{self.name} has no option {name}.{suggestion(name, self.options)}")
        values = {}
        for name, option in self.options.items():
            shown = name.upper() if option.positional else option.flag
            if name not in arguments and option.default is REQUIRED:
                raise Refused(f"{self.name} needs {shown}.")
            try:
                values[name] = convert(arguments[name], option.type) if name in arguments else option.default
            except msgspec.ValidationError as error:
                raise Refused(f"{shown}: {error}.") from None
        return values

    def write(self, planner: Planner) -> None:
        values = self.validate(planner.request.arguments)

        def argument(each: inspect.Parameter) -> Any:
            if each.annotation == Hosts:
                may_omit = each.default is not REQUIRED or values["constraint"]
                typed = values["hosts"] or (["all"] if may_omit else [])
                return planner.select_requested(excepting(typed, values["except"]), values["constraint"])
            if isinstance(each.default, Struct):
                return type(each.default)(**{name: values[name.rstrip("_")] for name in asdict(each.default)})
            return values[each.name.rstrip("_")]

        self.function(planner, **{each.name: argument(each) for each in self._parameters})


WORKFLOWS: dict[str, Workflow] = {}


def workflow(
    scope: Scope = "hosts", *, asks_first: bool = True, changes_hosts: bool = True
) -> Callable[[Callable[..., None]], Workflow]:
    def register(function: Callable[..., None]) -> Workflow:
        made = Workflow(function, scope, asks_first, changes_hosts)
        WORKFLOWS[made.name] = made
        return made

    return register
