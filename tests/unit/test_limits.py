from hypothesis import given, settings
from hypothesis import strategies as st

from poolkeeper.engine.model.lane import Lane
from poolkeeper.engine.model.plan import Limit, Rolling
from poolkeeper.engine.schedule.limits import (
    LONGEST_BET,
    DrainDeadlines,
    DrainEstimate,
    due_times,
    moved_gate,
    outlooks,
    to_close,
    within_limits,
)
from poolkeeper.pool.condor.job import Job

HOUR = 3600
NOW = 1000 * HOUR
HOSTS = list("abcdefghij")
some_hosts = st.frozensets(st.sampled_from(HOSTS))
cores = st.none() | st.dictionaries(st.sampled_from(HOSTS), st.integers(1, 4))
limit = st.builds(Limit, st.just("limit"), st.integers(1, 5), st.none() | some_hosts, cores)
limits = st.lists(limit, min_size=1)
seeded = settings(derandomize=True, deadline=None, database=None)


def rolling(size, **terms):
    return Rolling([Limit("the pool", size)], drained_at=0, **terms)


def running(age, limit=None, host="a", owner="ana", **fields):
    """Times are in hours."""
    return Job("1", owner, NOW - age * HOUR, host, limit=limit and limit * HOUR, **fields)


def order(*jobs):
    hosts = sorted({job.machine for job in jobs})
    return "".join(to_close(NOW, hosts, outlooks(jobs, NOW), set(), rolling(len(hosts))))


def gap_after_move(gap, *jobs, bets=True, lane=Lane("a"), **terms):
    """In hours from now, for a host that closed an hour ago."""
    return (moved_gate(NOW, NOW + gap * HOUR, NOW - HOUR, jobs, lane, rolling(1, **terms), bets) - NOW) / HOUR


def test_an_outlook_has_unlimited_jobs_and_the_last_limit_but_not_preemptable_jobs():
    jobs = [
        Job("1", "ana", 100, "a", limit=50),
        Job("2", "ana", 100, "a", limit=20),
        Job("3", "ana", 100, "a"),
        Job("4", "ana", 100, "b", preemptable=True),
    ]
    (host, estimate), *others = outlooks(jobs, 110).items()
    assert (host, estimate.has_unlimited, estimate.last_limit, others) == ("a", True, 150, [])


def test_a_job_with_no_limit_is_judged_by_its_owners_other_jobs():
    long_runs = [running(age, host="c") for age in (10, 20, 40)]
    assert order(running(1, host="a"), running(1, host="b", owner="bea"), *long_runs) == "bca"


def test_a_job_as_old_as_any_in_the_pool_is_taken_to_be_near_its_end():
    assert order(running(20, host="a"), running(47, host="b"), running(48, host="c")) == "cba"


def test_one_long_wait_is_worse_than_several_shorter_ones():
    assert order(running(0, 10, "a"), *[running(0, 6, "b")] * 4, running(0, host="c")) == "bac"


def test_the_gate_comes_forward_when_the_longest_job_ends_early():
    assert gap_after_move(40, running(2, 5), running(0.5, 2), running(2, 40, preemptable=True)) == 3


def test_the_gate_shuts_once_its_jobs_are_all_but_over_though_only_minutes_were_left():
    assert gap_after_move(1 / 30, running(2, 2)) == 0


def test_the_gate_stays_for_a_small_change():
    assert gap_after_move(40, running(2, 39)) == 40
    assert gap_after_move(0, running(2, 2.05)) == 0


def test_a_job_with_no_limit_keeps_the_gate_ahead_by_its_age_up_to_a_bound():
    assert gap_after_move(0, running(2)) == 2
    assert gap_after_move(0, running(500)) == LONGEST_BET / HOUR


def test_no_bet_is_made_that_could_miss_a_window_or_a_deadline():
    assert gap_after_move(0, running(2), bets=False) == 0
    assert gap_after_move(0, running(2), by=NOW + HOUR) == 0


def test_the_gate_is_not_moved_past_an_eviction_or_before_the_host_is_needed():
    assert gap_after_move(0, running(9), longest_wait=3 * HOUR) == 2
    assert gap_after_move(40, running(2, 3), lane=Lane("a", due_by=NOW + 7 * HOUR)) == 7
    assert gap_after_move(40, running(2, 3), lane=Lane("a", window_opens=NOW + 8 * HOUR)) == 8


@seeded
@given(gap=st.integers(0, 50), taken=st.lists(st.tuples(st.floats(0, 0.99), st.none() | st.integers(1, 99))))
def test_jobs_that_a_draining_host_took_never_put_its_gate_off(gap, taken):
    assert gap_after_move(gap, *(running(age, limit) for age, limit in taken)) <= gap


def test_a_full_group_does_not_hold_up_the_hosts_behind_it():
    rack = Limit("rack", 1, frozenset("abc"))
    assert within_limits("bcdef", {"a"}, Rolling([Limit("the pool", 3), rack], 0)) == ["d", "e"]


@seeded
@given(candidates=some_hosts, out=some_hosts, limits=limits)
def test_no_limit_is_exceeded_and_no_place_is_wasted(candidates, out, limits):
    chosen = set(within_limits(sorted(candidates), set(out), Rolling(limits, 0)))

    def exceeds(hosts, host):
        return any(limit.cost(host) and sum(map(limit.cost, hosts)) > limit.size for limit in limits)

    assert chosen <= candidates
    assert not any(exceeds(out | chosen, host) for host in chosen)
    assert all(exceeds(out | chosen | {host}, host) for host in candidates - chosen)


def test_hosts_that_a_wider_run_has_closed_are_not_taken_all_at_once():
    assert within_limits("abc", set("abc"), rolling(2)) == []
    assert within_limits("abc", set("abc"), rolling(2), own={"b"}) == ["b"]
    assert within_limits("abc", set("ab"), rolling(2)) == ["a", "b"]


def test_only_hosts_of_one_rack_are_out_together():
    racks = {"a": "r1", "b": "r2", "c": "r1", "d": "r2"}
    assert within_limits("abcd", set(), rolling(4, racks=racks)) == ["a", "c"]
    assert within_limits("abc", {"d"}, rolling(4, racks=racks)) == ["b"]


def test_idle_hosts_go_first_then_the_soonest_empty_then_those_with_no_limit():
    outlook = outlooks(
        [Job("1", "ana", 0, host, limit=limit) for host, limit in zip("abc", (None, 900, 300), strict=True)],
        0,
    )
    closings = to_close(0, list("abcd"), outlook, set(), rolling(3))
    assert list(closings.items()) == [
        ("d", DrainDeadlines(0)),
        ("c", DrainDeadlines(300)),
        ("b", DrainDeadlines(900)),
    ]


def test_no_job_is_let_on_that_would_then_be_evicted():
    assert to_close(100, ["a"], {"a": DrainEstimate(last_limit=900)}, set(), rolling(1, longest_wait=60)) == {
        "a": DrainDeadlines(160)
    }


def test_a_host_that_will_overrun_its_due_time_takes_jobs_until_it_is_empty_anyway():
    closings = to_close(
        0, ["a", "b"], {"b": DrainEstimate(last_limit=5000)}, set(), rolling(1, by=1100, downtime=100)
    )
    assert closings == {"a": DrainDeadlines(500, 500), "b": DrainDeadlines(5000, 1000)}


@seeded
@given(hosts=st.integers(1, 10), size=st.integers(1, 5), slack=st.integers(0, 1000))
def test_due_times_leave_room_for_every_host_to_be_back_in_time(hosts, size, slack):
    by = -(-hosts // size) * 100 + slack
    due = list(due_times(0, HOSTS[:hosts], by, rolling(size, downtime=100)).values())

    assert due == sorted(due)
    back = []
    for position, moment in enumerate(due):
        back.append(max(moment, back[position - size] if position >= size else 0) + 100)
    assert back[-1] <= by + 1e-6


def test_every_host_is_due_now_once_the_deadline_has_passed():
    assert due_times(500, ["a", "b"], 100, rolling(1, downtime=60)) == {"a": 500, "b": 500}
