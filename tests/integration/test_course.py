"""A run's timeline, the use of its cores, and the forecast of its end."""

import pytest

from poolkeeper.requests import course
from poolkeeper.requests.core_use import CoreSpan, averages
from poolkeeper.requests.forecast import forecast
from poolkeeper.values import Time


def test_cores_are_averaged_between_the_given_times():
    spans = [CoreSpan(-5, 15, 4), CoreSpan(12, 14, 10), CoreSpan(20, 99, 1)]
    assert averages(spans, [0, 10, 20, 30]) == pytest.approx([4, 4, 1])


def test_an_upgrade_has_every_phase_and_a_forecast_allows_for_hosts_whose_turn_has_not_come(site):
    def phases(number):
        hosts = course.of(site.ledger, site.ledger.run(number)).hosts
        return {host.name.partition(".")[0]: [span.phase for span in host.spans] for host in hosts}

    upgraded = phases(site.run("upgrade").id)
    assert upgraded["wn001"] == upgraded["cm"] == ["draining", "down", "proving", "back"]

    first, last = site.pool["wn001"].add_job(limit=3600), site.pool["wn002"].add_job(limit=7 * 86400)
    number = site.submit("reboot wn[001-002] --max-out 1")
    site.await_waiting(number, "wn001", "ana")
    found = forecast(site.direct, number)
    assert [job.id for job in found.jobs] == [first.short_id]
    assert Time.parse(found.ends) > last.ends

    site.command("cancel", number)
    site.settled(number)
    assert phases(number) == {"wn001": ["draining", "back"]}
