from poolkeeper.requests import grammar
from poolkeeper.requests.handler import make_request, title
from poolkeeper.requests.rights import Caller


def title_of(line):
    return title(make_request(*grammar.parse(grammar.split(line)), Caller("ada", "admin", "cli")))


def test_a_title_is_the_command_without_its_reason():
    assert title_of("reboot wn1 wn2 --reason why --max-out 2") == "reboot wn1 wn2 --max-out 2"


def test_a_long_list_of_hosts_hides_no_option_from_an_approver():
    shown = title_of(f"reboot {'wn1 ' * 500} --jobs evict --window night --override-freeze")
    assert shown.endswith("… --jobs evict --window night --override-freeze")
    assert len(shown) < 250
