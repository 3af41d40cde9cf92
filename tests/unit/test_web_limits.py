import pytest
from fastapi import HTTPException

from poolkeeper.web import limits


def admitted(throttle, caller, tries):
    for count in range(tries):
        try:
            throttle.admit(caller)
        except HTTPException as refusal:
            assert (refusal.status_code, refusal.headers) == (429, {"Retry-After": "1"})
            return count
    return tries


def test_each_caller_gets_a_burst_and_then_the_stated_rate(monkeypatch):
    throttle = limits.Throttle()
    monkeypatch.setattr(limits, "monotonic", lambda: 0.0)
    assert admitted(throttle, "ana", 10_000) == pytest.approx(limits.BURST, abs=1)
    assert admitted(throttle, "bo", 1) == 1
    monkeypatch.setattr(limits, "monotonic", lambda: 1.0)
    assert admitted(throttle, "ana", 10_000) == pytest.approx(limits.REQUESTS_A_SECOND, abs=1)
