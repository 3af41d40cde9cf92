"""Imports everything that registers a workflow, a step or a question, the site's own included."""

import sys
import traceback
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from poolkeeper.config import refuse_if_others_can_write
from poolkeeper.engine.step import STEPS
from poolkeeper.engine.workflow import REQUIRED, WORKFLOWS
from poolkeeper.errors import Refused
from poolkeeper.sections import Config

QUESTIONS = [
    "planning",
    "status",
    "inspection",
    "doctor",
    "jobs",
    "rule_preview",
    "owners",
    "report",
    "forecast",
]
ENTRY_POINTS = "poolkeeper.workflows"


def load(config: Config) -> list[str]:
    """Returns why any of the site's workflows were left out. A broken one must not stop the rest."""
    for module in QUESTIONS:
        import_module(f"{__package__}.{module}")
    return load_workflows(config)


def load_workflows(config: Config) -> list[str]:
    import_module("poolkeeper.workflows")
    return [*filter(None, [*load_entry_points(), *load_folder(config.workflows_dir)])]


def fingerprint(config: Config) -> str:
    """Changes when the site's workflows do. Empty if it has none."""
    paths = [config.workflows_dir, *site_files(config.workflows_dir)]
    files = [f"{path} {path.stat().st_ctime_ns}" for path in paths if path and path.exists()]
    return "\n".join([*files, *(each.value for each in entry_points(group=ENTRY_POINTS))])


def site_files(folder: Path | None) -> list[Path]:
    return sorted(folder.glob("[!._]*.py")) if folder else []


@cache
def load_entry_points() -> list[str]:
    return [admit(f"entry point {each.name}", each.load) for each in entry_points(group=ENTRY_POINTS)]


@cache
def load_folder(folder: Path | None) -> list[str]:
    if folder and not folder.is_dir():
        return [f"workflows_dir is not a folder: {folder}"]
    return [admit(str(path), partial(run_file, path)) for path in site_files(folder)]


def run_file(path: Path) -> None:
    for place in (path.parent, path.resolve().parent, path):
        refuse_if_others_can_write(place)
    module = ModuleType(f"poolkeeper_site_{path.stem}")
    sys.modules[module.__name__] = module
    module.__file__ = str(path)
    # Not imported, which would trust a cached copy that was never checked.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))


def admit(source: str, run: Callable[[], object]) -> str:
    """Keep all that it registers or, with the reason why, none of it."""
    registries: list[dict[str, Any]] = [WORKFLOWS, STEPS]
    before = [dict(registry) for registry in registries]
    try:
        run()
        for registry, earlier in zip(registries, before, strict=True):
            for name in (name for name in earlier if registry[name] is not earlier[name]):
                raise Refused(f"The name {name} is taken.")
        for name in WORKFLOWS.keys() - before[0].keys():
            for option in WORKFLOWS[name].options.values():
                if option.type is REQUIRED:
                    raise Refused(f"The parameter {option.name} of {name} needs a type.")
    except (Exception, SystemExit) as error:
        for registry, earlier in zip(registries, before, strict=True):
            registry.clear()
            registry.update(earlier)
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == source
        ]
        why = error if isinstance(error, Refused) else f"{type(error).__name__}: {error}"
        return (
            f"The workflows of {source} are left out. " + (f"Line {lines[-1]}: " if lines else "") + str(why)
        )
    return ""
