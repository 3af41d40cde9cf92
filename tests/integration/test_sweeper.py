from poolkeeper.engine import sweeper
from poolkeeper.engine.records import Lane, Presence, Ticket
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


def test_a_retry_that_a_stepped_clock_put_an_hour_off_is_handed_out_again(site):
    run, change = site.run("offline wn001 --reason fan"), site.ledger.change()
    change.put_lanes(run.id, "work", [lane := Lane("wn001.sim.test", state="active")])
    change.put_ticket(Ticket("t", run.id, "work", 0, 0, 1, [lane.host]))
    change.commit()
    make_app(site.direct, site.redis_url).send_task(task_name("Held"), ("t", 0), countdown=3600)

    until(lambda: "t" not in site.ledger.tickets(), 60, "the sweeper")
    assert "recovered" in [event.kind for event in site.ledger.events()]
