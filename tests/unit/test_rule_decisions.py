"""What a rule decides, on a clock that the test moves."""

import re
from itertools import count

import pytest

from poolkeeper.errors import Refused
from poolkeeper.requests.remedies import read_rules
from poolkeeper.rules.case import Observation
from poolkeeper.rules.checks import Timetable
from poolkeeper.rules.decisions import Breaker, HostFacts, RuleDecision, Terms, note
from poolkeeper.rules.outcomes import RequestState
from poolkeeper.rules.rule import Rule, read_rule
from poolkeeper.sections import Config
from poolkeeper.values import Share, convert

HEALING = {"if": "broken", "every": "1m", "offline": True, "run": ["repair remount", "reboot"]}
DAY = 86400


class World:
    """One rule, whose every request is carried out at once unless the test says otherwise."""

    def __init__(self, table, hosts=("wn1",), max_held="100%"):
        self.rule, self.max_held, self.now = convert(table, Rule), Share(max_held), 10.0 * DAY
        self.facts, self.cases, self.runs = dict.fromkeys(hosts, HostFacts()), {}, count(1)
        self.terms, self.outcomes = Terms(rolling={"reboot"}), {}

    def set(self, host="wn1", **facts):
        self.facts[host] = self.facts[host]._replace(**facts)

    def live(self, minutes, applies, hosts=None):
        """Returns the requests, in order."""
        made = []
        for _ in range(minutes):
            self.now += 60
            for host in self.facts:
                if applies != "unseen":
                    note(
                        self.rule,
                        self.cases,
                        host,
                        Observation(applies and host in (hosts or self.facts), self.now),
                    )
            taken = {host for host, case in self.cases.items() if case.counts_as_held}
            breaker = Breaker(self.max_held, len(self.facts), taken)
            self.decision = RuleDecision(self.rule, self.terms, breaker, self.now).make(
                self.cases, self.facts
            )
            for host, case in self.cases.items():
                if not case.run:
                    self.set(host, outcome=None)
            for (action, remedy), named in self.decision.requests.items():
                made.append(remedy or action)
                self.carry_out(action, remedy, named)
        return made

    def carry_out(self, action, remedy, hosts):
        run = next(self.runs)
        for host in hosts:
            case = self.cases[host]
            case.action, case.remedy, case.run = action, remedy, run
            self.set(host, outcome=self.outcomes.get(remedy or action, RequestState("done", changed=True)))
            if action in ("hold", "release"):
                self.set(host, held=action == "hold")

    @property
    def case(self):
        return self.cases["wn1"]


def test_remedies_are_tried_in_turn_and_then_a_person_is_needed():
    world = World(HEALING | {"for": "10m"})
    assert world.live(10, True) == [] and world.case.state == "suspected"
    assert world.live(60, True) == ["hold", "repair remount", "reboot"]
    assert world.case.state == "needs-a-person"
    assert "repair remount (run 2: to no effect); reboot (run 3" in world.case.why
    assert world.live(10, False) == []
    assert world.live(5, False) == ["prove", "release"]


def test_a_condition_that_comes_and_goes_within_its_for_does_nothing():
    world = World(HEALING | {"for": "10m"})
    assert [each for _ in range(20) for each in world.live(8, True) + world.live(1, False)] == []


def test_an_unknown_condition_neither_holds_a_host_nor_releases_it():
    world = World(HEALING | {"run": []})
    assert world.live(30, None) == [] and not world.case.since
    assert world.live(2, True) == ["hold"]
    assert world.live(600, None) == [] and world.case.held


def test_a_relapse_moves_on_to_the_next_remedy_and_waits_longer_to_reopen():
    world = World(HEALING)
    assert world.live(3, True) + world.live(4, False) == ["hold", "repair remount", "prove", "release"]
    assert world.live(7, True) == ["hold", "reboot"]
    assert world.live(2, False) == []
    assert world.live(DAY // 60 + 10, False) == ["prove", "release"]
    assert world.live(3, True) == ["hold", "repair remount"]


def test_a_host_that_keeps_coming_back_stays_held_until_it_is_rearmed():
    world = World(HEALING | {"run": []})
    made = [each for _ in range(6) for each in world.live(2, True) + world.live(70, False)]
    assert made == ["hold", "prove", "release"] * 3 + ["hold"] and "come back 3 times" in world.case.why
    world.case.rearm()
    assert world.live(5, False) == ["prove", "release"]


def test_an_alert_that_ends_with_a_reboot_is_no_cure():
    world = World({"alert": {"alertname": "Disk"}, "offline": True, "run": ["reboot", "repair remount"]})
    assert world.live(2, True) == ["hold", "reboot"]
    assert world.live(4, False) == []
    assert world.live(3, True) == ["repair remount"]
    assert world.live(9, False) == ["prove", "release"]


def test_a_host_that_a_run_is_changing_or_has_just_changed_trips_nothing():
    world = World(HEALING)
    world.set(being_changed_by=7)
    assert world.live(30, True) == [] and not world.case.counts_as_held
    world.set(being_changed_by=None, changed_at=world.now)
    assert world.live(4, True) == []
    assert world.live(1, True) == ["hold"]


@pytest.mark.parametrize(
    ("max_held", "hosts", "size"), [("10%", 6, 1), ("10%", 29, 2), ("3", 6, 3), ("0", 6, 0)]
)
def test_the_breakers_size(max_held, hosts, size):
    assert Breaker(Share(max_held), hosts, set()).size == size


def test_a_tripped_breaker_lets_mended_hosts_reopen_and_then_acts_only_on_current_faults():
    world = World(HEALING | {"run": []}, [f"wn{number}" for number in range(1, 7)], max_held="10%")
    assert world.live(3 * 1440, True) == ["hold"] and len(world.decision.held_back) == 5
    assert world.live(10, True, hosts=["wn4"]) == ["prove", "release", "hold"]
    assert [host for host, facts in world.facts.items() if facts.held] == ["wn4"]


def test_a_remedy_with_no_max_out_keeps_to_max_held_even_without_offline():
    world = World(
        {"if": "broken", "every": "1m", "run": "repair remount"}, ["wn1", "wn2", "wn3"], max_held="1"
    )
    world.outcomes["repair remount"] = RequestState("working", changed=True)
    assert world.live(30, True) == ["repair remount"] and len(world.decision.held_back) == 2


def test_a_goal_tries_again_where_its_remedy_could_not_start_and_that_takes_no_place_under_max_held():
    world = World({"constraint": "old", "run": "reboot", "within": "7d"})
    world.outcomes["reboot"] = RequestState("failed", "No route to host")
    assert world.live(2, True) == ["reboot"] and world.case.state == "waiting"
    world.set(left_closed=True)
    assert world.live(20, True) == ["reboot"] * 2 and world.case.state == "needs-a-person"
    assert not world.case.counts_as_held
    del world.outcomes["reboot"]
    assert world.live(8, True) + world.live(5, False)[:2] == ["reboot", "prove", "release"]


def test_a_failed_proof_calls_for_the_next_remedy_and_keeps_the_host_closed():
    world = World(HEALING)
    world.outcomes["prove"] = RequestState("failed", "its test job exited with status 1")
    made = world.live(3, True) + world.live(20, False)
    assert made[:5] == ["hold", "repair remount", "prove", "reboot", "prove"] and "release" not in made
    del world.outcomes["prove"]
    world.case.rearm()
    assert world.live(5, False) == ["prove", "release"]


def test_a_closed_black_hole_is_cleared_only_by_a_test_job():
    world = World({"black_hole": True, "offline": True})
    world.outcomes["prove"] = RequestState("failed", "its test job exited with status 1")
    made = world.live(1, True) + world.live(600, "unseen")
    assert set(made) == {"hold", "prove"} and len(made) < 20
    del world.outcomes["prove"]
    assert world.live(70, "unseen")[-2:] == ["prove", "release"]


def test_a_black_hole_whose_remedy_fails_is_still_proved_and_is_found_again_after_its_release():
    world = World({"black_hole": True, "offline": True, "run": "repair mend"})
    world.outcomes["repair mend"] = RequestState("failed", "no luck")
    assert world.live(1, True) + world.live(10, "unseen") == ["hold", "repair mend", "prove", "release"]
    note(world.rule, world.cases, "wn1", Observation(True, world.now - 0.5))
    world.now -= 59
    assert world.live(1, "unseen") == ["hold"]


def test_a_hold_that_a_person_releases_is_not_taken_again_until_the_condition_has_cleared():
    world = World(HEALING)
    world.outcomes["repair remount"] = RequestState("waiting")
    world.live(3, True)
    world.set(held=False)
    assert world.live(1, True) == [] and world.case.withdrawn
    world.set(outcome=RequestState("done"))
    assert world.live(100, True) == [] and not world.case.tried
    assert world.live(5, False) + world.live(1, True) == ["hold"]


def test_a_frozen_rule_requests_nothing():
    world = World(HEALING)
    world.terms = Terms(frozen="frozen by ana")
    assert world.live(30, True) == [] and world.case.why == "frozen by ana"


def test_checks_are_spread_over_their_period_and_share_their_visits():
    timetable, hosts, visits = Timetable(), [f"wn{number}" for number in range(300)], []
    for now in range(0, 7200, 5):
        due = (
            (host, timetable.take_due(host, {"quick": 300, "slow": 3600}, len(hosts), now)) for host in hosts
        )
        visits += [(now, host, rules) for host, rules in due if rules and now >= 3600]
    assert len(visits) == 12 * len(hosts) and all("quick" in rules for *_, rules in visits)
    assert sum("slow" in rules for *_, rules in visits) == pytest.approx(len(hosts), rel=0.1)
    assert max(sum(start <= now < start + 30 for now, *_ in visits) for start in range(3600, 3900, 30)) < 50


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ({"offline": True}, "exactly one of"),
        ({"if": "broken", "black_hole": True}, "exactly one of"),
        ({"if": "brokn"}, "no command named brokn.*Did you mean broken"),
        ({"if": "broken", "ofline": True}, "no key ofline.*Did you mean offline"),
        ({"if": "broken", "every": "often"}, "every: 'often' is not a duration"),
        ({"if": "broken", "run": "rebot"}, "run 'rebot'.*Did you mean reboot"),
        ({"if": "broken", "run": "reboot all"}, "Leave out hosts"),
        ({"if": "broken", "run": "upgrade"}, "must change the hosts"),
        ({"if": "broken", "run": "repair remount"}, "no command named remount"),
        ({"if": "broken", "run": "reboot", "window": "night"}, "no window named night"),
        ({"alert": {}}, "alert: .*length"),
        ("broken", "Expected `object`"),
    ],
)
def test_a_bad_rule_says_what_is_wrong_and_leaves_the_others(table, complaint):
    config = Config(commands={"broken": "false"}, rules={"bad": table, "good": {"if": "broken"}})
    rules = read_rules(config, "main")
    assert list(rules.good) == ["good"] and re.search(complaint, rules.bad["bad"])


def test_with_several_pools_a_rule_names_its_own():
    config = convert(
        {"pools": {"a": {}, "b": {}}, "rules": {"mine": {"black_hole": True, "pool": "a"}}}, Config
    )
    assert list(read_rules(config, "a").good) == ["mine"] and not any(read_rules(config, "b"))
    with pytest.raises(Refused, match="which pool"):
        read_rule(convert({"pools": {"a": {}, "b": {}}, "rules": {"x": {"black_hole": True}}}, Config), "x")
