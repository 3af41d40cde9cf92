from hypothesis import given, settings
from hypothesis import strategies as st

from poolkeeper.engine.model.plan import Limit, Rolling
from poolkeeper.engine.schedule.limits import (
    DrainDeadlines,
    DrainEstimate,
    due_times,
    outlooks,
    to_close,
    within_limits,
)
from poolkeeper.pool.condor.job import Job

HOSTS = list("abcdefghij")
some_hosts = st.frozensets(st.sampled_from(HOSTS))
cores = st.none() | st.dictionaries(st.sampled_from(HOSTS), st.integers(1, 4))
limit = st.builds(Limit, st.just("limit"), st.integers(1, 5), st.none() | some_hosts, cores)
limits = st.lists(limit, min_size=1)
seeded = settings(derandomize=True, deadline=None, database=None)


def rolling(size, **terms):
    return Rolling([Limit("the pool", size)], drained_at=0, **terms)


def test_an_outlook_counts_unlimited_jobs_and_the_last_limit_but_not_preemptable_jobs():
    jobs = [
        Job("1", "ana", 100, "a", limit=50),
        Job("2", "ana", 100, "a", limit=20),
        Job("3", "ana", 100, "a"),
        Job("4", "ana", 100, "b", preemptable=True),
    ]
    assert outlooks(jobs) == {"a": DrainEstimate(1, 150)}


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
    outlook = {"a": DrainEstimate(1, 0), "b": DrainEstimate(0, 900), "c": DrainEstimate(0, 300)}
    closings = to_close(0, list("abcd"), outlook, set(), rolling(3))
    assert list(closings.items()) == [
        ("d", DrainDeadlines(0)),
        ("c", DrainDeadlines(300)),
        ("b", DrainDeadlines(900)),
    ]


def test_no_job_is_let_on_that_would_then_be_evicted():
    assert to_close(100, ["a"], {"a": DrainEstimate(0, 900)}, set(), rolling(1, longest_wait=60)) == {
        "a": DrainDeadlines(160)
    }


def test_a_host_that_will_overrun_its_due_time_takes_jobs_until_it_is_empty_anyway():
    closings = to_close(
        0, ["a", "b"], {"b": DrainEstimate(0, 5000)}, set(), rolling(1, by=1100, downtime=100)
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
