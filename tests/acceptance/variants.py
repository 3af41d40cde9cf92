"""Cases that run only with --all."""

import pytest


def variant(*values, id=None):
    """A case of a parametrized test. Another of its cases must prove the same behaviour in every run."""
    return pytest.param(*values, id=id, marks=pytest.mark.variant)
