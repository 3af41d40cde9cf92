"""What people type and save: host lists, addresses files, the config, and values."""

import os
import re
import subprocess
import sys
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
import time_machine
from hypothesis import given, settings
from hypothesis import strategies as st

from poolkeeper import config
from poolkeeper.errors import Refused
from poolkeeper.pool import addresses, selection
from poolkeeper.pool.machine import HOST_NAME, Machine, in_domains
from poolkeeper.requests import grammar
from poolkeeper.requests.handler import make_request, times_in_full, title
from poolkeeper.requests.planning import workflow_named
from poolkeeper.requests.rights import Caller
from poolkeeper.values import Duration, Share, Time, read_text

KNOWN = {
    machine.name: machine
    for machine in [
        *(Machine(f"wn{n:03}.a.org", groups=["rack"] * (n < 3)) for n in range(1, 41)),
        Machine("twin.a.org"),
        Machine("twin.b.org"),
        Machine("pilot.a.org", glidein=True),
    ]
}
MASTERS = [
    "<192.0.2.7:9618?addrs=192.0.2.7-9618&alias=wn1.a.org&noUDP&sock=master_1_ab>",
    "<[2001:db8::7]:9618?addrs=[2001-db8--7]-9618+192.0.2.8-9618&alias=wn2.a.org>",
    "<192.0.2.9:41233?CCBID=192.0.2.1:9618%3faddrs%3d192.0.2.1-9618%26sock%3dcollector#17&PrivNet=a.org>",
]


def selected(*typed):
    return [machine.name.partition(".")[0] for machine in selection.select(typed, KNOWN, ["rack", "none"])]


def saved(tmp_path, text):
    path = tmp_path / "file"
    path.write_bytes(text.encode())
    path.chmod(0o600)
    return path


@pytest.mark.parametrize(
    "text",
    [
        "wn001\nwn002\n",
        "\ufeffwn001\r\n\r\nwn002\r\n",
        "# rack 1\nWN001.A.ORG.  # top\n\twn002 \n",
        "wn001, wn002,",
        '"wn001";"wn002"',
        "wn[001, 002]",
        "wn[001-002].a.org\nwn001",
        "@rack",
        "wn001\n;wn003\n  ; wn004 is broken\nwn002",
        "wn[001-003]\n!wn003",
    ],
)
def test_a_hosts_file_reads_the_same_however_it_was_saved(tmp_path, text):
    assert selected(*selection.from_file(saved(tmp_path, text))) == ["wn001", "wn002"]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("wm001", "Did you mean wn001"),
        ("wn[1-2]", "no host named wn1"),
        ("wn[001-", "not a range"),
        ("wn[009-001]", "not a range"),
        ("wn[1-999999999]", "more than 100000"),
        ("r[1-999]n[1-999]", "more than 100000"),
        ("twin", "twin.a.org, twin.b.org"),
        ("@rak", "Did you mean @rack"),
        ("@none", "matches no host"),
        ("*", "no host named"),
        ("all!wm017", "Did you mean wn017"),
        ("all!@rak", "Did you mean @rack"),
        ("all!wn017,wn018", "wn018 comes after !wn017"),
        ("all ! wn017", "right after it"),
        ("!wn017", "no hosts to leave wn017 out of"),
    ],
)
def test_a_selection_that_is_wrong_is_refused_with_its_cause(typed, cause):
    """Scenario 17."""
    with pytest.raises(Refused, match=cause):
        selected(typed)


@pytest.mark.parametrize("typed", ["wn041", "wn[039-041]"])
def test_no_host_is_suggested_where_others_are_as_near(typed):
    with pytest.raises(Refused, match=r"no host named \w+\.$"):
        selected(typed)


def test_a_hosts_file_that_lists_none_is_refused(tmp_path):
    with pytest.raises(Refused, match="lists no hosts"):
        selection.from_file(saved(tmp_path, "# none yet\n,\n"))


@pytest.mark.parametrize(
    "line",
    [
        "wn002 ;wn003",
        "wn002 np=8 gpu",
        "wn002 compute,all",
        "wn002 ansible_host=192.0.2.2",
        "[workers]",
        "wn[002:004]",
        "wn[004-002]",
        "-wn002",
        "#include racks/r2",
        "wn002 bigmem",
        "@gpu",
        "twin",
    ],
)
def test_a_line_of_another_tools_hosts_file_is_refused_by_its_number(tmp_path, line):
    path = saved(tmp_path, f"# rack 1\nwn001\n{line}\n")
    with pytest.raises(Refused, match="file, line 3: "), selection.naming_lines(path):
        selected(*selection.from_file(path))


@pytest.mark.parametrize(
    "typed", ["wn[001-004]!@rack", "wn[003-005] !wn005.a.org", "wn[002-005]!wn002,!wn005!@none"]
)
def test_hosts_can_be_left_out(typed):
    assert selected(typed) == ["wn003", "wn004"]


def test_a_host_that_was_left_out_may_have_been_removed_since():
    assert selected(*selection.without_strangers(["wn[038-040]!wn[039-041]"], KNOWN)) == ["wn038"]


def test_except_takes_every_word_up_to_the_next_option():
    _, given = grammar.parse(grammar.split("reboot all --except wn001 wn002,@rack --max-out 2 wn003"))
    assert selection.excepting(given["hosts"], given["except"]) == [
        "all",
        "wn003",
        "!wn001",
        "!wn002",
        "!@rack",
    ]
    with pytest.raises(Refused, match="--except needs the hosts"):
        selection.excepting(["all"], [""])


def test_all_leaves_glideins_out():
    assert len(selected("all")) == len(KNOWN) - 1 and "pilot" not in selected("all")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sets(st.sampled_from([name for name in KNOWN if name.startswith("wn")]), min_size=1))
def test_hosts_as_they_are_shown_can_be_typed_back(names):
    assert [machine.name for machine in selection.select([selection.folded(names)], KNOWN, [])] == sorted(
        names
    )


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sets(st.from_regex(r"[ab]([019]{1,3}([ab][019]{1,2}){0,2})?", fullmatch=True), min_size=3))
def test_names_with_several_numbers_and_mixed_padding_fold_exactly(names):
    words = selection.words([selection.folded(names)])
    assert sorted(name for word in words for name in selection.expand(word)) == sorted(names)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("wn0123[]-,@ .", max_size=14))
def test_no_stray_text_selects_the_whole_pool_or_crashes(text):
    try:
        assert len(selected(text)) < len(KNOWN) - 1
    except Refused as refusal:
        assert str(refusal)


@pytest.mark.parametrize(
    "name", ["-oProxyCommand=x.a.org", "a;b.a.org", "a b.a.org", "$(x).a.org", "a\n.a.org"]
)
def test_a_name_with_shell_or_ssh_syntax_is_no_host_name(name):
    assert not HOST_NAME.fullmatch(name)


def test_a_domain_is_matched_whole():
    assert [in_domains(name, ["a.org"]) for name in ("x.y.a.org", "xa.org", "a.org.b.org", "localhost")] == [
        True,
        False,
        False,
        False,
    ]


@pytest.mark.parametrize("layout", ["{}\n", "\ufeff{}\r\n\r\n", "  {},\n", '# masters\n"{}"  # up\n'])
@pytest.mark.parametrize("address", MASTERS)
def test_an_addresses_file_reads_the_same_however_it_was_saved(tmp_path, layout, address):
    assert [
        entry.address for entry in addresses.parse(read_text(saved(tmp_path, layout.format(address))))
    ] == [address]


def test_the_addresses_file_keeps_hosts_and_daemons(tmp_path):
    entries = [
        addresses.AddressLine(address, f"wn{n}.a.org", daemons)
        for n, (address, daemons) in enumerate(zip(MASTERS, [["SCHEDD", "STARTD"], [], None], strict=True))
    ]
    addresses.write(tmp_path / "file", entries)
    assert addresses.parse(read_text(tmp_path / "file")) == entries


@pytest.mark.parametrize(
    "rest", [" wn1.a.org STARTD, SCHEDD", ",WN1.a.org.,startd,schedd,", "\twn1.a.org STARTD SCHEDD # up"]
)
def test_the_parts_of_an_address_line_may_be_parted_by_commas_or_spaces(rest):
    assert addresses.parse(MASTERS[0] + rest) == [
        addresses.AddressLine(MASTERS[0], "wn1.a.org", ["STARTD", "SCHEDD"])
    ]


def test_a_bad_address_is_refused_with_its_line():
    with pytest.raises(Refused, match="Line 2"):
        addresses.parse(f"{MASTERS[0]}\nundefined\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('\nstate_dri = "/x"', "line 2.*Did you mean state_dir"),
        ('[pools.main]\ncolector = "cm"', "line 2.*Did you mean collector"),
        ('[groups.a]\nssh = { usr = "ops" }', "Did you mean user"),
        ('[timeouts]\nssh = "5 minutes"', "line 2.*not a duration"),
        ("[commands\n", "line 1"),
        ('[commands]\ninstall = "dnf\xa0upgrade"', "line 2.*no-break space"),
    ],
)
def test_a_mistake_in_the_config_is_named(tmp_path, text, cause):
    with pytest.raises(Refused, match=cause):
        config.load(saved(tmp_path, text))


def test_groups_override_commands_and_ssh(tmp_path):
    text = """\ufeffstate_dir = "state"\r
        commands = { install = "dnf", health = "true" }\r
        ssh = { user = "admin" }\r
        groups.room = "wn[1-3]"\r
        groups.debian = { constraint = "true", commands.install = "apt", ssh.sudo = true }\r
    """
    loaded = config.load(saved(tmp_path, text))
    access = loaded.access(["room", "debian"])
    assert loaded.state_dir == tmp_path / "state"
    assert (access.commands, access.ssh.user, access.ssh.sudo) == (
        {"install": "apt", "health": "true"},
        "admin",
        True,
    )


@pytest.mark.parametrize("exposed", ["file", "folder"])
def test_a_config_that_others_can_write_is_refused(tmp_path, exposed):
    path = saved(tmp_path, "")
    (path if exposed == "file" else tmp_path).chmod(0o777)
    with pytest.raises(Refused, match="Others can write"):
        config.load(path)


def test_a_config_that_belongs_to_another_user_is_refused(tmp_path, monkeypatch):
    os.chown(path := saved(tmp_path, ""), os.geteuid() or 54321, -1)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.delenv("SUDO_UID", raising=False)
    with pytest.raises(Refused, match="belongs to another user"):
        config.load(path)
    monkeypatch.setenv("SUDO_UID", str(path.stat().st_uid))
    assert config.load(path).parallel


def test_the_limit_on_hosts_holds_for_all_ranges_together():
    with pytest.raises(Refused, match="More than 100000 hosts"):
        list(selection.names(["a[1-60000]", "b[1-60000]"]))


def test_durations_and_shares():
    assert [Duration.parse(text) for text in ("90s", "1h30m", "1.5d", "0")] == [90, 5400, 129600, 0]
    assert [str(Duration(seconds)) for seconds in (0, 0.5, 600, 5400)] == ["0s", "0.5s", "10m", "90m"]
    assert [Share.parse(text).of(31) for text in ("10%", "4", "100%", "0")] == [4, 4, 31, 0]
    with pytest.raises(ValueError, match="not a duration"):
        Duration.parse("10")


@pytest.mark.parametrize("text", ["1M", "1 2h", "1m2d", "1h1h", "1,5h", "1h30"])
@pytest.mark.parametrize("kind", [Duration, Time])
def test_an_ambiguous_duration_is_refused_by_name(kind, text):
    with pytest.raises(ValueError, match=f"'{text}'"):
        kind.parse(text)


@pytest.fixture
def friday_noon():
    """In Amsterdam, two days before the clocks go forward."""
    with time_machine.travel(datetime(2027, 3, 26, 12, tzinfo=ZoneInfo("Europe/Amsterdam")), tick=False):
        yield


@pytest.mark.parametrize(
    ("text", "ahead", "back"),
    [
        ("friday 17:00", "03-26T17:00:00+01", "03-19T17:00:00+01"),
        ("Fri 9am", "04-02T09:00:00+02", "03-26T09:00:00+01"),
        ("5:30pm on Monday", "03-29T17:30:00+02", "03-22T17:30:00+01"),
        ("tomorrow 06:00", "03-27T06:00:00+01", "03-27T06:00:00+01"),
        ("tomorrow at 06:00 UTC", "03-27T07:00:00+01", "03-27T07:00:00+01"),
        ("today 06:00 -05:00", "03-26T12:00:00+01", "03-26T12:00:00+01"),
        ("11:30", "03-27T11:30:00+01", "03-26T11:30:00+01"),
        ("12:30", "03-26T12:30:00+01", "03-25T12:30:00+01"),
        ("March 5th, 18:00", "03-05T18:00:00+01", "03-05T18:00:00+01"),
        ("7d", "04-02T13:00:00+02", "03-19T12:00:00+01"),
        ("7 days", "04-02T13:00:00+02", "03-19T12:00:00+01"),
        ("1H 30M", "03-26T13:30:00+01", "03-26T10:30:00+01"),
    ],
)
def test_times_in_words(friday_noon, text, ahead, back):
    assert (str(Time.parse(text)), str(Time.looking_back(text))) == (f"2027-{ahead}:00", f"2027-{back}:00")


@pytest.mark.parametrize(
    "text",
    [
        *("01/02", "01/02/2028 10:00", "5 mar 27 10:00", "10", "friday", "friday 17", "next friday 17:00"),
        *("tomorrow 25:00", "tomorrow 12am", "friday 17:00 IST", "30 feb 10:00", "2027-04-05+01:00"),
        "sunday 02:30",
    ],
)
def test_no_time_is_guessed(friday_noon, text):
    with pytest.raises(ValueError, match=re.escape(text)):
        Time.parse(text)


def test_the_library_for_words_is_not_loaded_for_other_times():
    code = "import sys; from poolkeeper.values import Time; Time.parse('4h'); Time.parse('2027-03-05')"
    assert subprocess.call([sys.executable, "-c", f"{code}; sys.exit('dateparser' in sys.modules)"]) == 0


def requested(line, via="cli"):
    return make_request(*grammar.parse(grammar.split(line)), Caller("ana", "admin", via))


def test_a_time_in_words_is_echoed_in_full(friday_noon):
    request = requested("reboot all --at 'tomorrow 06:00' --by 'monday 17:00'")
    assert title(request) == "reboot all --by 2027-03-29T17:00:00+02:00 --at 2027-03-27T06:00:00+01:00"
    assert times_in_full(request)[0] == "--by is Monday 2027-03-29 17:00 CEST."


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("reboot all --at 2026-03-27T06:00", "--at 2026-03-27T06:00:00.* has passed"),
        ("reboot all --by 2026-03-27T06:00", "--by .* has passed"),
        ("offline all --at 1d --until 4h", "must be later than --at"),
    ],
)
def test_a_new_request_for_a_time_that_has_passed_is_refused(friday_noon, line, cause):
    with pytest.raises(Refused, match=cause):
        requested(line)


def test_a_stored_request_and_a_rules_deadline_outlive_their_time(friday_noon):
    request = requested("reboot all --by 2026-03-27T06:00", via="rule")
    assert workflow_named("reboot").validate(request.arguments)["by"] < time.time()


@pytest.mark.parametrize("text", ["2027-03-28T02:30", "2027-10-31 02:30"])
def test_a_time_with_no_zone_is_refused_when_the_clocks_change(monkeypatch, text):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        with pytest.raises(ValueError, match="the clocks change"):
            Time.parse(text)
        assert Time.parse(f"{text}+01:00") - Time.parse(f"{text}+02:00") == 3600
    time.tzset()
