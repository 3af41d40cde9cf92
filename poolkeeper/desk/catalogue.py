"""Imports everything that registers a workflow, a step or a question."""

from importlib import import_module

from poolkeeper.config import Config

MODULES = ["poolkeeper.workflows", "poolkeeper.desk.planning", "poolkeeper.desk.status"]


def load(config: Config) -> None:
    for module in MODULES:
        import_module(module)
