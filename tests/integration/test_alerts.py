"""Alerts and silences, with a real Alertmanager."""

import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from poolkeeper.requests import tokens
from poolkeeper.rules.alerts import known_alerts
from sandbox import until
from sandbox.alertmanager import RealAlertmanager
from sandbox.serving import Served
from tests.standins import PATIENCE

CONFIG = """
healing.max_held = "100%"
people = {prometheus = {role = "operator"}, olu = {role = "operator", hosts = "wn002"}, vic = {}}
[rules.disk]
alert = {alertname = "DiskFailing"}
offline = true
settle = "1s"
"""
HOSTILE = '$(EVIL) "; START = true\n<b>@here'


@pytest.fixture
def connect(site):
    with ExitStack() as stack:

        def start(polled=True, every="1s", **webhook):
            alertmanager = stack.enter_context(RealAlertmanager())
            url = f'alertmanager.url = "{alertmanager.url}"' if polled else ""
            site.configure(f'{url}{CONFIG}every = "{every}"')
            server = stack.enter_context(Served(site.spawn("serve", "--port", "0")))
            alertmanager.notify(server.url, tokens.issue(site.ledger, "prometheus", "test"), **webhook)
            return alertmanager, server

        yield start


def await_closed(site, *names):
    def closed():
        return sorted(host.name.partition(".")[0] for host in site.pool.execute if host.closed)

    until(lambda: closed() == list(names), PATIENCE, f"just {names} to be closed")


def test_grouped_repeated_and_resolved_notifications_hold_and_release_each_host_once(site, connect):
    alertmanager, _ = connect(polled=False, repeat="1s")
    alertmanager.fire("Other", "wn003.sim.test")
    alertmanager.fire(
        "DiskFailing", "wn001.sim.test:9100", "WN002:9100", "stranger.example.org:9100", summary=HOSTILE
    )
    await_closed(site, "wn001", "wn002")
    (hold,) = site.ledger.desired()["wn001.sim.test"].holds
    assert (hold.owner, hold.reason) == ("rule:disk", f"DiskFailing: {HOSTILE}".replace("\n", " "))

    alertmanager.resolve("DiskFailing", "WN002:9100")
    await_closed(site, "wn001")
    assert site.pool.hosts_that("tested") == ["wn002"]
    assert sorted(site.pool.hosts_that("closed")) == ["wn001", "wn002"]


def test_the_alerts_that_a_notification_leaves_out_are_asked_for_at_once(site, connect):
    alertmanager, _ = connect(every="1h", max_alerts=1)
    time.sleep(2)  # The first poll goes by.
    alertmanager.fire("DiskFailing", "wn001", "wn002", "wn003")
    await_closed(site, "wn001", "wn002", "wn003")


def test_notifications_out_of_order_and_from_the_wrong_people(site, connect):
    _, server = connect(polled=False)
    began = datetime.now(UTC)

    def post(person, status, host, minutes=0):
        starts = (began + timedelta(minutes=minutes)).strftime("%Y-%m-%dT%H:%M:%S.123456789Z")
        alert = {
            "status": status,
            "labels": {"alertname": "DiskFailing", "instance": host},
            "startsAt": starts,
        }
        client = server.client(tokens.issue(site.ledger, person, "test"))
        return client.post("/api/v1/alerts", json={"status": "firing", "alerts": [alert]})

    def firing():
        return [each.host for each in known_alerts(site.ledger).values() if not each.resolved]

    post("prometheus", "resolved", "wn001")
    post("prometheus", "firing", "wn001")
    assert firing() == []
    post("prometheus", "firing", "wn001", minutes=1)
    post("prometheus", "resolved", "wn001")
    assert post("olu", "resolved", "wn001", minutes=1).json() == {"taken": 0, "ignored": 1}
    assert post("vic", "resolved", "wn001", minutes=1).status_code == 403
    assert firing() == ["wn001.sim.test"]
    assert server.client().post("/api/v1/alerts", json={"alerts": []}).status_code == 401


def test_a_silenced_alert_still_fires_its_end_is_noticed_and_a_restart_is_no_cure(site, connect):
    alertmanager, _ = connect()
    alertmanager.fire("DiskFailing", "wn001", "wn002")
    await_closed(site, "wn001", "wn002")
    now = datetime.now(UTC)
    silence = {
        "matchers": [{"name": "alertname", "value": "DiskFailing", "isRegex": False}],
        **{"startsAt": now.isoformat(), "endsAt": (now + timedelta(hours=1)).isoformat()},
        **{"createdBy": "ana", "comment": "known"},
    }
    alertmanager.client.post("/api/v2/silences", json=silence).raise_for_status()
    time.sleep(2)  # A poll sees both.
    alertmanager.resolve("DiskFailing", "wn002")
    await_closed(site, "wn001")
    assert [each["createdBy"] for each in alertmanager.silences()] == ["ana"]

    alertmanager.crash_and_restart()
    time.sleep(5)
    assert site.pool["wn001"].closed and site.pool.hosts_that("tested") == ["wn002"]


def test_a_host_is_silenced_only_while_a_run_has_it_down(site, connect):
    alertmanager, _ = connect()
    names = {"wn001.sim.test:9100", "wn001"}
    alertmanager.fire("NodeDown", *names, "wn002.sim.test:9100", "wn001xsim.test", "wn0011.sim.test")
    host = site.pool["wn001"]
    host.seconds["boot"] = 3600
    job, run = host.add_job(), site.submit("reboot wn001")
    until(lambda: host.closed, PATIENCE, "the drain")
    time.sleep(2)
    assert not alertmanager.silences()

    host.end_job(job)
    until(lambda: alertmanager.silenced() == names, PATIENCE, "the silence")
    site.workers[0].kill()
    site.start_worker()
    site.await_leader(site.workers[-1])
    time.sleep(2)
    assert len(alertmanager.silences()) == 1

    host.boot()
    assert site.settled(run).state == "succeeded"
    until(lambda: not alertmanager.silences(), PATIENCE, "the silence to end")
