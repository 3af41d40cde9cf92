import threading

import pytest

from poolkeeper.engine.execute.fanout import fan_out


def test_results_come_without_waiting_for_a_laggard():
    released = threading.Event()
    results = fan_out(lambda name: name != "slow" or released.wait(60), ["slow", "a", "b", "c"], 2)
    seen = set()
    while seen != {"a", "b", "c"}:
        seen |= next(results).keys()

    released.set()
    assert list(results) == [{"slow": True}]


def test_an_error_in_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(fan_out(lambda number: 1 / number, [1, 0, 2], 2))
