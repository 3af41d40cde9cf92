"""Edits to config files, and the reading of what people ask `reconfig` for."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolkeeper.errors import Refused
from poolkeeper.pool.condor.edits import Edit
from poolkeeper.workflows.reconfig import checked_edit

NAMES = st.sampled_from(["A", "b", "STARTD.A"])
VALUES = st.sampled_from(["1", "", "$(A) more", "x = y"])
LINES = st.sampled_from(
    ["A = 0", "# A = 0", "b = 1 \\\n  A = 2", "if true\nA = 3\nendif", "A @=end\nb = 4\n@end", ""]
)


@pytest.mark.parametrize(
    ("old", "edit", "new"),
    [
        ("# why\na = 1\nB = 2", Edit({"A": "9"}), "# why\nA = 9\nB = 2\n"),
        ("A = 1 \\\n  2\nB = 2\n", Edit({"A": "9"}), "A = 9\nB = 2\n"),
        ("A = 1\n", Edit({"A": "$(A) 2"}), "A = 1\nA = $(A) 2\n"),
        ("if $(X)\n  A = 1\nendif\n", Edit({"A": "9"}), "if $(X)\n  A = 1\nendif\nA = 9\n"),
        ("A = 9\nif $(X)\nA = 1\nendif\n", Edit({"A": "9"}), "A = 9\nif $(X)\nA = 1\nendif\nA = 9\n"),
        ("B @=end\nA = 1\n@end\nA = 2\nAB = 3\n", Edit(unset=["a"]), "B @=end\nA = 1\n@end\nAB = 3\n"),
        ("A = 1\n", Edit({"C": "3"}, text="B = 2"), "B = 2\nC = 3\n"),
    ],
)
def test_an_edit_touches_only_its_own_settings(old, edit, new):
    assert edit.applied_to(old) == new


@settings(derandomize=True, deadline=None)
@given(st.lists(LINES).map("\n".join), st.dictionaries(NAMES, VALUES))
def test_hosts_that_share_a_file_can_each_apply_the_edit(old, values):
    edit = Edit(values)
    assert edit.applied_to(once := edit.applied_to(old)) == once
    assert edit.own_file(own := edit.own_file(old, "wn1"), "wn1") == own


def test_a_hosts_own_file_goes_with_its_last_setting():
    assert Edit(unset=["A"]).own_file(Edit({"A": "1"}).own_file("", "wn1"), "wn1") == ""


@pytest.mark.parametrize(
    "assignment",
    ["A", "=1", "A B=1", "A=1\nB=2", "A=1\\", "include : x=1", "A=" + "x" * 300_000],
    ids=range(7),
)
def test_an_assignment_is_one_setting_on_one_line(assignment):
    with pytest.raises(Refused):
        checked_edit([assignment], [], None)
