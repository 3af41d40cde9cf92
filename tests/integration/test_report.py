"""`report`, over spans that no test could wait for."""

import time

import time_machine
from msgspec.structs import replace
from pytest import approx

from poolkeeper.engine.model.desired_state import Hold
from poolkeeper.requests import metering, tokens
from poolkeeper.requests.report import report
from poolkeeper.workers.watcher import Watcher
from sandbox.serving import Served
from tests.standins import Slack

HOUR, DAY = 3600, 86400


def test_a_month_counts_each_hour_out_of_service_once_with_no_worker_and_no_power(new_site):
    site, began = new_site(workers=0), time.time()
    ledger, notice = site.ledger, Hold("run 9", "power cut", began, run=9, notice=True)

    def on_day(day, edit):
        clock.move_to(began + day * DAY)
        ledger.change_desired([site.pool["wn001"].name], lambda _, desired: edit(desired))

    def idle(first, last):
        return report(site.direct, began + first * DAY, began + last * DAY).idle_core_hours_by_holder

    with time_machine.travel(began, tick=False) as clock:
        Watcher(site.direct).poll([], {})
        on_day(0, lambda desired: desired.hold(notice))
        assert report(site.direct, began - DAY, None).holds == []
        on_day(1, lambda desired: desired.hold(Hold("bo", "retired", time.time(), refuses_submissions=True)))
        on_day(10, lambda desired: desired.hold(replace(notice, notice=False)))
        for host in site.pool.hosts.values():
            host.power_off()
        on_day(11, lambda desired: desired.hold(Hold("ana", "bad disk", time.time())))
        on_day(12, lambda desired: desired.release_run(9))
        for day in (20, 25, 30):
            clock.move_to(began + day * DAY)
            metering.take_reading(site.direct)

        assert idle(0, 30) == approx({"run 9": 2 * 24 * 4, "ana": 18 * 24 * 4})
        assert idle(0, 10.5) == approx({"run 9": 12 * 4}) and idle(21, 22) == approx({"ana": 24 * 4})
        assert [hold.hours for hold in report(site.direct, began, None).holds] == approx([29 * 24, 19 * 24])
        assert ledger.redis.zcard("poolkeeper:main:idle") <= 3


def test_a_hand_over_names_what_was_lost_and_what_needs_a_person_at_every_door(site):
    hour_ago = time.time() - HOUR
    site.pool["wn001"].add_job(started=hour_ago, cpus=2)
    site.pool["wn001"].add_job(started=hour_ago, self_checkpoints=True, checkpointed=hour_ago + HOUR / 2)
    site.pool["wn001"].failing.add("reboot")
    site.run("reboot wn001 --jobs evict")
    assert site.json("report", "--from", "2h", "--to", "1h")["runs"] == []
    assert "must be earlier" in site.cli("report", "--from", "1h", "--to", "2h", status=2).stderr

    with Slack() as chat:
        site.configure(f'[people]\nvic = {{role = "viewer", slack = "VIC"}}\n{chat.config(site.folder)}')
        with Served(site.spawn("serve", "--port", "0")) as server:
            chat.poolkeeper, client = server.url, server.client(tokens.issue(site.ledger, "vic", "root"))
            found, said = client.get("/api/v1/report?from=1h").json(), chat.text(chat.say("VIC", "report"))
            kept = client.get("/api/v1/report?from=1h&max_age=300").json()
            assert client.get("/api/v1/notice").is_success
            assert "aintenance" in chat.text(chat.say("VIC", "notice"))
    assert (found["jobs_vacated"], found["jobs_evicted"]) == (1, 1)
    assert (kept["jobs_vacated"], kept["needs_a_person"]) == (1, found["needs_a_person"])
    assert found["core_hours_lost"] == approx(2.5, abs=0.05)
    assert "1 job vacated, 1 evicted" in said and "Needs a person: Run 1" in said and "wn001" in said
