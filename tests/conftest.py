"""Which tests run, and in what order."""

from zlib import crc32

import pytest

LEFT_OUT = pytest.StashKey[int]()


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the cases that are marked as variants")


@pytest.hookimpl(trylast=True)  # After -k and -m, so that the count is of what they chose.
def pytest_collection_modifyitems(config, items):
    variants = [] if config.getoption("--all") else [i for i in items if i.get_closest_marker("variant")]
    config.hook.pytest_deselected(items=variants)
    config.stash[LEFT_OUT] = len(variants)
    if hasattr(config, "workeroutput"):
        config.workeroutput["left_out"] = len(variants)
    # Simulated pools mostly compute and real ones often wait, so their files are mixed, to even out the load.
    items[:] = sorted((i for i in items if i not in variants), key=lambda i: crc32(i.path.name.encode()))


def pytest_testnodedown(node):
    """Under xdist only the workers collect tests. One that has crashed has no output."""
    if left_out := getattr(node, "workeroutput", {}).get("left_out"):
        node.config.stash[LEFT_OUT] = left_out


def pytest_terminal_summary(terminalreporter, config):
    if left_out := config.stash.get(LEFT_OUT, 0):
        terminalreporter.write_line(f"Variants left out: {left_out}. Add --all to run them too.")
