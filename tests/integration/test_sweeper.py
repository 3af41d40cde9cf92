import time

import pytest

from poolkeeper.engine.dispatch import sweeper
from poolkeeper.engine.execute import lease
from poolkeeper.engine.model.lane import Lane
from poolkeeper.engine.model.records import Presence, Ticket
from poolkeeper.fence import Superseded
from poolkeeper.workers.app import make_app, task_name
from sandbox import until


def test_a_ticket_is_not_taken_from_a_worker_whose_heartbeat_is_only_late(new_site, monkeypatch):
    monkeypatch.setattr(sweeper, "GRACE", 0)
    ledger = new_site(workers=0).ledger
    change, broom = ledger.change(), sweeper.Sweeper(ledger)
    change.put_ticket(Ticket("t", 1, "work", 0, 0, 1, [], claim="just taken"))
    change.commit()

    def survives(beats, tickets):
        ledger.announce(Presence("slow", "admin", tickets=tickets, beats=beats))
        for _ in range(3):
            broom.sweep()
        return "t" in ledger.tickets()

    assert survives(1, [])
    assert survives(5, ["t"])
    assert survives(6, [])
    assert not survives(8, [])


def test_a_ticket_is_not_taken_while_a_call_made_under_it_could_still_arrive(new_site, monkeypatch):
    monkeypatch.setattr(lease, "START_WITHIN", 1)
    monkeypatch.setattr(lease, "FRESH_FOR", 0)
    ledger = new_site(workers=0).ledger
    change, broom = ledger.change(), sweeper.Sweeper(ledger)
    change.put_ticket(ticket := Ticket("t", 1, "work", 0, 0, 1, []))
    change.commit()
    held = lease.Lease(ledger, ticket, longest_call=1)
    time.sleep(1)
    confirmed = held.confirm()

    until(lambda: broom.revoke(held.ticket) or not ledger.tickets(), 30, "the lease to end")
    assert time.monotonic() > confirmed + 1.99
    with pytest.raises(Superseded):
        held.confirm()


def test_a_retry_that_a_stepped_clock_put_an_hour_off_is_handed_out_again(site):
    run, change = site.run("offline wn001 --reason fan"), site.ledger.change()
    change.put_lanes(run.id, "work", [lane := Lane("wn001.sim.test", state="active")])
    change.put_ticket(Ticket("t", run.id, "work", 0, 0, 1, [lane.host]))
    change.commit()
    make_app(site.direct, site.redis_url).send_task(task_name("Held"), ("t", 0), countdown=3600)

    until(lambda: "t" not in site.ledger.tickets(), 60, "the sweeper")
    assert "recovered" in [event.kind for event in site.ledger.events()]
