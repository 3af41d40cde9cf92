"""Fixtures for tests on real pools. A machine that cannot host one fails them, and says why."""

import shutil
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack
from typing import Protocol

import pytest

from sandbox import Host, Keeper, Lab, Version

KEEPERS = pytest.StashKey[list[Keeper]]()


class NewLab(Protocol):
    def __call__(
        self,
        workers: int = 3,
        config: str = "",
        extra: Mapping[str, Host] | None = None,
        htcondor: Version | None = None,
    ) -> Lab: ...


class NewKeeper(Protocol):
    def __call__(self, lab: Lab, config: str = "", commands: Mapping[str, str] | None = None) -> Keeper: ...


@pytest.fixture
def keepers(request: pytest.FixtureRequest) -> Iterator[list[Keeper]]:
    """A keeper's processes end with its pool, which is quicker than `service stop`. Its folder goes last."""
    made = request.node.stash[KEEPERS] = []
    yield made
    for keeper in made:
        shutil.rmtree(keeper.folder, ignore_errors=True)


@pytest.fixture
def new_lab(keepers: list[Keeper]) -> Iterator[NewLab]:
    """Starts fresh pools, each with a random name so that tests can run side by side."""
    with ExitStack() as stack:

        def start(
            workers: int = 3,
            config: str = "",
            extra: Mapping[str, Host] | None = None,
            htcondor: Version | None = None,
        ) -> Lab:
            lab = Lab(workers=workers, config=config, extra=extra, htcondor=htcondor)
            stack.push(lab)  # Before it is up, so that a test that times out meanwhile leaves nothing.
            lab.up()
            return lab

        yield start


@pytest.fixture
def lab(new_lab: NewLab) -> Lab:
    return new_lab()


@pytest.fixture
def keeper(keepers: list[Keeper]) -> NewKeeper:
    """Configures poolkeeper for a pool that `new_lab` started."""

    def configure(lab: Lab, config: str = "", commands: Mapping[str, str] | None = None) -> Keeper:
        keepers.append(made := Keeper(lab, config, commands))
        return made

    return configure


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed:
        report.sections += [("worker.log", keeper.log_tail()) for keeper in item.stash.get(KEEPERS, [])]
    return report
